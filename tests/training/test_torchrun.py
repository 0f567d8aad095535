import subprocess
import sys
from pathlib import Path

import pytest
import torch

import lenet
from lenet.training import checkpoint
from lenet.training.team import Team

TRAIN_THEN_LIST_THREADS = """
import gc
import os
import sys
from pathlib import Path

from lenet.cli import main

gc.disable()  # so that no lucky collection hides a leak
status = main(["train", *sys.argv[1:]])
names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
Path(f"rank{os.environ['RANK']}").write_text(f"{status}\\n" + "".join(names))
"""

INTERRUPT_THE_FIRST_EPOCH = """
import sys

from lenet.cli import main
from lenet.training.loop import Learner

def interrupt(*_):
    raise KeyboardInterrupt

Learner.epoch = interrupt
assert main(["train", *sys.argv[1:]]) == 130
"""


def on_two_ranks(script, flags, folder):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    torchrun += ["--local-addr", "127.0.0.1", script, *flags]
    done = subprocess.run(torchrun, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_two_ranks_train_as_one_process_does(cli, small_idx, tmp_path):
    # Batches of 33 split unevenly, and the last batch, of one sample, leaves a rank with nothing.
    # The paper's optimiser passes a wrong scale of the gradient on, where Adam would hide it.
    flags = ["--recipe", "paper-distorted", "--data", str(small_idx), "--limit", "199"]
    flags += ["--batch-size", "33", "--epochs", "2", "--device", "cpu"]
    assert cli("train", *flags, "--out", tmp_path / "one")[0] == 0
    done = on_two_ranks(Path(__file__).parents[2] / "train.py", flags, tmp_path)
    assert "FutureWarning" not in done.stderr

    (two,) = (tmp_path / "runs").iterdir()
    assert done.stdout.count("Test error") == len(list(two.glob("events.*"))) == 1
    weights = [lenet.load(folder).state_dict() for folder in (tmp_path / "one", two)]
    torch.testing.assert_close(*weights, rtol=1e-4, atol=2e-6)
    histories = [checkpoint.read(folder)[1]["history"] for folder in (tmp_path / "one", two)]
    for alone, together in zip(*histories, strict=True):
        assert together["loss"] == pytest.approx(alone["loss"], rel=1e-4)
        assert together["train_error"] == pytest.approx(alone["train_error"], abs=0.011)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("rate", "status"), [("0.001", "0"), ("1e38", "1")])
def test_no_thread_of_gloo_outlives_a_run(small_idx, tmp_path, rate, status):
    # One that does aborts the process, now and then, as Python shuts down.
    script = tmp_path / "script.py"
    script.write_text(TRAIN_THEN_LIST_THREADS)
    flags = ["--data", str(small_idx), "--epochs", "1", "--lr", rate, "--device", "cpu"]
    on_two_ranks(script, flags, tmp_path)
    for rank in range(2):
        ended_with, *threads = (tmp_path / f"rank{rank}").read_text().splitlines()
        assert ended_with == status
        assert threads
        assert [name for name in threads if "gloo" in name] == []


def test_only_the_leader_says_how_to_resume(small_idx, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(INTERRUPT_THE_FIRST_EPOCH)
    done = on_two_ranks(script, ["--data", str(small_idx), "--device", "cpu"], tmp_path)
    (run,) = (tmp_path / "runs").iterdir()
    (hint,) = (line for line in done.stderr.splitlines() if "--resume" in line)
    assert hint.endswith(f"torchrun command, with --resume runs/{run.name}")


@pytest.mark.parametrize("size", [2, 3, 8])
@pytest.mark.parametrize("batch", [1, 2, 7, 128])
def test_the_shares_of_a_team_average_to_the_mean(batch, size):
    values = torch.randn(batch, dtype=torch.float64)
    shares = [Team(torch.device("cpu"), rank, size).share(batch) for rank in range(size)]
    average = sum(weight * values[part].mean() for part, weight in shares) / size
    torch.testing.assert_close(average, values.mean())
