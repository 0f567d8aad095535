import json
import subprocess
import sys

import pytest
import torch

import lenet
from lenet.models import checkpoint
from lenet.wording import command

pytestmark = pytest.mark.usefixtures("no_pictures", "trusted_kernels")
FLAGS = ["--limit", "300", "--batch-size", "32", "--device", "cpu"]

STALL_IN_EPOCH_3 = """
import time

from lenet.cli import main
from lenet.models import checkpoint

def stall(folder, model, training, save=checkpoint.save):
    if len(training["history"]) == 3:
        print("stalled", flush=True)
        time.sleep(600)
    save(folder, model, training)

checkpoint.save = stall
main()
"""


def assert_same_run(a, b):
    ours, theirs = (lenet.load(folder).state_dict() for folder in (a, b))
    assert ours.keys() == theirs.keys()
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)
    errors = [json.loads((folder / "metrics.json").read_text())["test_error"] for folder in (a, b)]
    assert errors[0] == errors[1]


@pytest.mark.parametrize(
    ("flags", "stops"),
    [
        ([], [1, 3]),
        (["--plain"], [2]),
        (["--recipe", "paper-distorted"], [2]),
        (["--recipe", "best"], [2]),
        (["--recipe", "boosted", "--epochs", 2], [3, 6]),  # as net 2 begins, and within net 3
    ],
)
def test_resuming_after_ctrl_c_is_bit_equal(cli, tmp_path, interrupt, small_idx, flags, stops):
    flags = ["train", *FLAGS, "--epochs", 3, "--data", small_idx, *flags]
    assert cli(*flags, "--out", tmp_path / "whole")[0] == 0
    broken, done = tmp_path / "broken", 0
    flags += ["--out", broken]
    for stop in stops:
        interrupt(stop - done)
        status, _, message = cli(*flags)
        assert status == 130
        assert message.splitlines()[-1].endswith(command("--resume", str(broken)))
        done = len(checkpoint.read(broken)[1]["history"])
        assert done == stop - 1
        flags = ["train", "--resume", broken, "--device", "cpu"]

    assert cli(*flags)[0] == 0
    assert_same_run(tmp_path / "whole", broken)


def test_resuming_after_kill_9_is_bit_equal(cli, tmp_path, small_idx):
    flags = ["train", *FLAGS, "--epochs", "5", "--data", str(small_idx)]
    assert cli(*flags, "--out", tmp_path / "whole")[0] == 0
    folder = tmp_path / "killed"
    program = [sys.executable, "-c", STALL_IN_EPOCH_3, *flags, "--out", folder]
    with subprocess.Popen(program, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "stalled\n"
            status, _, message = cli("train", "--resume", folder, "--device", "cpu")
        finally:
            process.kill()
    assert status == 1
    assert "another run is writing" in message
    assert len(checkpoint.read(folder)[1]["history"]) == 2

    assert cli("train", "--resume", folder, "--device", "cpu")[0] == 0
    assert_same_run(tmp_path / "whole", folder)


def test_resume_refuses_other_settings_and_other_data(cli, tmp_path, small_idx):
    cli("train", *FLAGS, "--epochs", 1, "--data", small_idx, "--out", tmp_path / "run")
    resume = ["train", "--resume", tmp_path / "run", "--device", "cpu"]
    assert "keeps the run's own --epochs (1)" in cli(*resume, "--epochs", 2)[2]
    assert "keeps the run's own --seed (0)" in cli(*resume, "--seed", 1)[2]
    assert cli(*resume, "--epochs", 1, "--seed", 0)[0] == 0
    assert "is not the data" in cli(*resume, "--data", "mnist")[2]
