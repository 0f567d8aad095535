import subprocess
import sys
from pathlib import Path

import pytest
import torch

import lenet
from lenet.training import checkpoint
from lenet.training.team import Team


def test_two_ranks_train_as_one_process_does(cli, small_idx, tmp_path):
    # Batches of 33 split unevenly, and the last batch, of one sample, leaves a rank with nothing.
    # The paper's optimiser passes a wrong scale of the gradient on, where Adam would hide it.
    flags = ["--recipe", "paper-distorted", "--data", str(small_idx), "--limit", "199"]
    flags += ["--batch-size", "33", "--epochs", "2", "--device", "cpu"]
    assert cli("train", *flags, "--out", tmp_path / "one")[0] == 0
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    torchrun += ["--local-addr", "127.0.0.1", Path(__file__).parents[2] / "train.py"]
    done = subprocess.run([*torchrun, *flags], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    (two,) = (tmp_path / "runs").iterdir()
    assert done.stdout.count("Test error") == len(list(two.glob("events.*"))) == 1
    weights = [lenet.load(folder).state_dict() for folder in (tmp_path / "one", two)]
    torch.testing.assert_close(*weights, rtol=1e-4, atol=2e-6)
    histories = [checkpoint.read(folder)[1]["history"] for folder in (tmp_path / "one", two)]
    for alone, together in zip(*histories, strict=True):
        assert together["loss"] == pytest.approx(alone["loss"], rel=1e-4)
        assert together["train_error"] == pytest.approx(alone["train_error"], abs=0.011)


@pytest.mark.parametrize("size", [2, 3, 8])
@pytest.mark.parametrize("batch", [1, 2, 7, 128])
def test_the_shares_of_a_team_average_to_the_mean(batch, size):
    values = torch.randn(batch, dtype=torch.float64)
    shares = [Team(torch.device("cpu"), rank, size).share(batch) for rank in range(size)]
    average = sum(weight * values[part].mean() for part, weight in shares) / size
    torch.testing.assert_close(average, values.mean())
