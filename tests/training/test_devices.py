import subprocess
import sys
from pathlib import Path

import pytest
import torch

from lenet.errors import LenetError
from lenet.training.team import choose_device

HERE = Path(__file__).parent


def test_training_on_a_second_device():
    """A process can have one kind of accelerator, and must add it before any backward pass."""
    checks = HERE / "second_device" / "checks.py"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-n0", "-p", "no:cacheprovider", checks],
        cwd=HERE.parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_gpu_that_reports_itself_but_cannot_run(monkeypatch, capsys):
    def ones(*_, device):
        raise RuntimeError("CUDA error: no kernel image is available\nfor execution")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)
    assert choose_device(None).type == "cpu"
    (line,) = capsys.readouterr().err.splitlines()
    assert "no kernel image" in line
    with pytest.raises(LenetError, match="no kernel image"):
        choose_device("cuda")
