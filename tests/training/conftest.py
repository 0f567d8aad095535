import struct
from dataclasses import replace

import pytest

import lenet
from lenet.training.tasks import Tally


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
