"""Telling whether the definitions are as shipped."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from lenet import nn, shipped
from lenet.functional import convolution
from lenet.functional.linear import Linear
from lenet.training.optimizers import AdamW, Optimizer

SQUASH = sys.modules["lenet.functional.squash"]


def test_the_digests_are_current():
    recorded = json.loads(shipped.DIGESTS.read_bytes())
    assert shipped.digests() == recorded, (
        "A definition has changed, so the kernels are off. Once its fast version is right too, "
        "renew the digests: python -m lenet.shipped"
    )
    assert shipped.edited(whole_step=True) == ""


def other(*_):
    pass


@pytest.mark.parametrize(
    ("owner", "name", "value", "named"),
    [
        (Linear, "backward", staticmethod(other), "Linear.backward"),
        (Linear, "apply", other, "Linear.apply"),
        (Linear.backward, "__code__", other.__code__, "Linear.backward"),
        (convolution, "rot180", torch.clone, "rot180"),
        (convolution, "Conv2d", type("Conv2d", (convolution.Conv2d,), {}), "Conv2d"),
        (SQUASH, "A", 1.7, "A in"),
        (SQUASH, "S", torch.ones(2), "S in"),
        (nn.Squash, "forward", other, "Squash.forward"),
        (AdamW, "ε", 1e-3, "AdamW.ε"),
        (Optimizer, "step", torch.no_grad()(other), "Optimizer.step"),
    ],
)
def test_a_patch_is_named_until_it_is_undone(monkeypatch, owner, name, value, named):
    assert shipped.edited(whole_step=True) == ""
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, value)
        assert shipped.edited(whole_step=True).startswith(named)
    assert shipped.edited(whole_step=True) == ""


def test_putting_a_function_back_by_hand_undoes_a_patch():
    kept, rule = vars(Linear)["backward"], Linear.backward
    try:
        Linear.backward = other
        assert shipped.edited()
        Linear.backward = rule  # no longer a staticmethod
        assert not shipped.edited()
    finally:
        Linear.backward = kept


NOTEBOOK = """
import sys
from importlib import reload
from pathlib import Path

import lenet.nn
from lenet import shipped

def rewrite(name, old, new):
    module = sys.modules[f"lenet.functional.{name}"]
    file = Path(module.__file__)
    file.write_bytes(file.read_bytes().replace(old, new))
    reload(module)
    print(repr(shipped.edited()))

print(repr(shipped.edited()))
rewrite("relu", b"# harmless", b"")
rewrite("linear", b"sum(0)", b"mean(0)")
rewrite("linear", b"mean(0)", b"sum(0)")
sys.modules["lenet.functional.linear"].Linear.backward = print
print(repr(shipped.edited()))
"""


def test_an_edited_file_counts_at_import_and_on_reload_but_line_endings_do_not(tmp_path):
    unneeded = shutil.ignore_patterns("__pycache__", "data", "weights", "static")
    shutil.copytree(shipped.PACKAGE, tmp_path / "lenet", ignore=unneeded)
    folder = tmp_path / "lenet" / "functional"
    for file in folder.glob("*.py"):
        file.write_bytes(b"\r\n".join(file.read_bytes().splitlines()) + b"\r\n")
    (folder / "relu.py").write_bytes((folder / "relu.py").read_bytes() + b"# harmless")
    Path(tmp_path / "notebook.py").write_text(NOTEBOOK)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [sys.executable, "notebook.py"], cwd=tmp_path, env=environment, capture_output=True
    )
    assert done.stdout.decode().splitlines() == [
        "'lenet/functional/relu.py is edited'",
        "''",
        "'lenet/functional/linear.py is edited'",
        "''",
        "'Linear.backward in lenet/functional/linear.py is edited'",
    ], done.stderr
