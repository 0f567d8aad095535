import gc
import os

import pytest
import torch
from hypothesis import HealthCheck, settings

from lenet.cli import main
from lenet.data.sources import open_dataset
from lenet.training.callbacks import dashboard

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

# The workers already fill the cores. The variable reaches the programs that tests start.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
gc.set_threshold(100_000)  # each full collection walks all of torch, and by default there are many
dashboard.SNAPSHOTS = 1  # drawing would take most of a short run


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def mnist():
    return open_dataset("mnist")


@pytest.fixture
def few_lessons(monkeypatch):
    """They would take most of a short run of the neocognitron."""
    monkeypatch.setattr("lenet.models.neocognitron.LESSONS", 1000)


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing the dashboard takes a fifth of a short run."""
    monkeypatch.setattr(dashboard.Dashboard, "snapshot", lambda *_: None)


@pytest.fixture
def trusted_kernels(monkeypatch):
    """Comparing them with the Functions takes a third of a short run, and has tests of its own."""
    monkeypatch.setattr("lenet.kernels.runtime.runs.find_difference", lambda *_: None)


@pytest.fixture
def cli(capsys):
    """Runs `lenet ...` in this process, and returns (exit status, stdout, stderr)."""

    def call(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory):
    """The folder of a short run of the default recipe. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("runs") / "short"
    flags = ["--limit", "4096", "--epochs", "2", "--batch-size", "32", "--device", "cpu"]
    assert main(["train", *flags, "--out", str(folder)]) == 0
    return folder
