"""The check of a GPU, with the CPU standing in for one in the check's second pass."""

import copy
from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from lenet import RECIPES, LenetError
from lenet.functional.losses.rbf_map import RBFMAPLoss
from lenet.functional.rbf import RBF
from lenet.functional.subsample import Subsample
from lenet.training.backends import device_check
from lenet.training.run import Run
from lenet.training.team import Team

aten = torch.ops.aten


class TF32(TorchDispatchMode):
    """Products take their factors with a mantissa of 10 bits."""

    def __torch_dispatch__(self, op, _, args=(), kwargs=None):
        if op.overloadpacket in (aten.convolution, aten.convolution_backward, aten.mm, aten.addmm):
            args = [rounded(x) if torch.is_tensor(x) and x.dim() > 1 else x for x in args]
        return op(*args, **kwargs or {})


def rounded(x):
    return ((x.contiguous().view(torch.int32) + 2**12) & -(2**13)).view(torch.float32)


class Functional(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Conv2d(1, 8, 5), nn.BatchNorm2d(8)
        self.kernels, self.last = nn.Parameter(torch.randn(2, 8, 8, 3, 3) / 8), nn.Linear(128, 10)

    def forward(self, x):
        x = F.max_pool2d(self.norm(self.first(x)).relu_(), 2)
        x = F.max_pool2d(F.conv2d(F.conv2d(x, self.kernels[0]).relu(), self.kernels[1]).relu(), 2)
        return self.last(F.dropout(x.flatten(1), 0.5, self.training))


@pytest.fixture
def check(few, monkeypatch):
    def call(name="default", model=None, device=TF32):
        passes, both_passes = iter([nullcontext, device]), device_check.both_passes

        def on_either(*arguments):
            with next(passes)():
                both_passes(*arguments)

        recipe = replace(RECIPES[name], limit=16)
        run = Run.start(recipe, Team(torch.device("cpu")), plain=True, dataset=few, model=model)
        step, batch = run.next_step(), next(run.batches())
        before = copy.deepcopy(run.network.state_dict())
        monkeypatch.setattr(device_check, "both_passes", on_either)
        notes = device_check.check_device(step, batch)
        assert_close(run.network.state_dict(), before, rtol=0, atol=0)
        assert all(layer.training for layer in run.network.modules())
        return notes

    return call


@pytest.mark.parametrize("name", ["default", "paper", "modern", "alexnet", "neocognitron"])
def test_tf32_passes(few_lessons, check, name):
    assert check(name) == []


def test_tf32_passes_in_a_forward_of_functions(check):
    assert check(model=Functional()) == []


@pytest.mark.parametrize(
    ("function", "method", "part", "named"),
    [
        (RBF, "forward", None, r"output of output.0 \(RBF\)"),
        (Subsample, "backward", 0, r"gradient of s4.0 \(Subsample\)"),
        (Subsample, "backward", 1, r"gradient of s2.0 \(Subsample\)"),
        (RBFMAPLoss, "backward", 0, "gradient of the loss"),
    ],
)
def test_a_layer_that_differs_is_named(check, monkeypatch, function, method, part, named):
    right = getattr(function, method)

    def wrong(*arguments):
        found = right(*arguments)
        return 1.05 * found if part is None else (*found[:part], -found[part], *found[part + 1 :])

    def faulty():
        monkeypatch.setattr(function, method, staticmethod(wrong))
        return nullcontext()

    with pytest.raises(LenetError, match=f"{named} differs from the CPU's.*device='cpu'"):
        check(device=faulty)
