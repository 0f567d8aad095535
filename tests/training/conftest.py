import struct

import pytest


@pytest.fixture(scope="session")
def small_idx(tmp_path_factory, mnist):
    """A folder of IDX files with some of MNIST's samples, to keep whole runs quick."""
    folder = tmp_path_factory.mktemp("digits")
    for part, samples in (("train", mnist.train[1000:1600]), ("test", mnist.test[:300])):
        for kind, tensor in (("images-idx3", samples.pictures), ("labels-idx1", samples.labels)):
            header = struct.pack(f">HBB{tensor.dim()}I", 0, 8, tensor.dim(), *tensor.shape)
            (folder / f"{part}-{kind}-ubyte").write_bytes(header + tensor.byte().numpy().tobytes())
    return folder
