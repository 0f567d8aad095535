import gc
import os
import struct
from dataclasses import replace
from functools import cache

import pytest
import torch
from hypothesis import HealthCheck, settings

import lenet
from lenet.cli import main
from lenet.data import sources
from lenet.data.sources import open_dataset
from lenet.training.callbacks import dashboard
from lenet.training.tasks import Tally

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

dashboard.SNAPSHOTS = 1  # drawing would take most of a short run
os.fsync = lambda _: None  # no test cuts the power, and every checkpoint would wait for the disk
unpacked = cache(sources._bytes_of)  # MNIST is opened hundreds of times
sources._bytes_of = lambda *given, **named: unpacked(*given, **named).clone()


def pytest_collection_modifyitems(items):
    """Those that start several programs come first, so that no worker is left alone with one."""
    items.sort(key=lambda item: item.path.stem not in ("test_devices", "test_torchrun"))
    gc.freeze()  # all that has been imported stays, so no collection need walk it


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def on_the_cpu_unless_named(request, monkeypatch):
    """So that a test, an example of the manual or a program that they start is alike everywhere."""
    if "cuda" not in request.node.nodeid:
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")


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


@pytest.fixture(scope="session")
def small_idx(tmp_path_factory, mnist):
    """A folder of IDX files with some of MNIST's samples, to keep whole runs quick."""
    folder = tmp_path_factory.mktemp("digits")
    for part, samples in (("train", mnist.train[1000:1600]), ("test", mnist.test[:300])):
        for kind, tensor in (
            ("images-idx3", samples.pictures[:, 0]),
            ("labels-idx1", samples.labels),
        ):
            header = struct.pack(f">HBB{tensor.dim()}I", 0, 8, tensor.dim(), *tensor.shape)
            (folder / f"{part}-{kind}-ubyte").write_bytes(header + tensor.byte().numpy().tobytes())
    return folder


@pytest.fixture(scope="session")
def few(mnist):
    return replace(mnist, train=mnist.train[:600], test=mnist.test[:500])


@pytest.fixture
def train(few, tmp_path, monkeypatch):
    """`lenet.train` for one epoch of a few digits on the CPU, unless told otherwise."""
    monkeypatch.chdir(tmp_path)

    def call(model=None, data=few, **settings):
        return lenet.train(model, data, **{"epochs": 1, "device": "cpu", **settings})

    return call


@pytest.fixture
def interrupt(monkeypatch):
    """Ctrl-C, once, after the epoch of this number has already changed the weights."""
    totals = Tally.totals

    def at(number):
        reached = []

        def interrupted(*arguments):
            reached.append(None)
            if len(reached) == number:
                raise KeyboardInterrupt
            return totals(*arguments)

        monkeypatch.setattr(Tally, "totals", interrupted)

    return at
