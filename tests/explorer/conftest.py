import inspect
import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from lenet.explorer.app import create_app
from lenet.explorer.subject import open_subject
from lenet.functional import convolution
from lenet.models import checkpoint
from lenet.training.recipes import default


@pytest.fixture(scope="session")
def app():
    """The page of the bundled weights."""
    return create_app(open_subject(None))


@pytest.fixture
def saved(tmp_path):
    """Writes the checkpoint of a network, with these changes to the default recipe."""

    def save(network, **settings):
        checkpoint.save(tmp_path, network, {"recipe": replace(default, **settings).as_dict()})
        return tmp_path

    return save


@pytest.fixture(scope="session")
def unpack():
    """Reads a response in the layout of `_packed` in app.py."""

    def read(response):
        assert response.status_code == 200, response.text
        end = 4 + int.from_bytes(response.data[:4], "little")
        numbers = torch.tensor(np.frombuffer(response.data[end:], "<f4"))

        def revive(found):
            if "float32" not in found:
                return found
            return numbers[found["float32"] :][: math.prod(found["shape"])].view(found["shape"])

        return json.loads(response.data[4:end], object_hook=revive)

    return read


@pytest.fixture
def edit(monkeypatch):
    """Makes the layers run convolution.py with pieces of its text replaced: old, new, old, …"""

    def replace_in_source(*texts):
        source, names = inspect.getsource(convolution), {}
        for old, new in zip(texts[::2], texts[1::2], strict=True):
            assert source.count(old) == 1
            source = source.replace(old, new)
        exec(compile(source, convolution.__file__, "exec"), names)
        monkeypatch.setattr(convolution, "Conv2d", names["Conv2d"])

    return replace_in_source
