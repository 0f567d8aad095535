"""What the tests of the layers share."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from lenet.checking.calls import differentiable
from lenet.checking.cases import CASES
from lenet.models import NETWORKS

# The rest have tests of their own: they read lines, are too large, or have layers that no δ passes.
APART = ("SweptLeNet5", "LineReader", "AlexNet", "Neocognitron", "HMAX")
CLASSIFIERS = {name: network for name, network in NETWORKS.items() if name not in APART}

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
# Torch says this once, and mends it, if the first GPU work of autograd's thread is a product.
no_context_yet = pytest.mark.filterwarnings(
    "ignore:.*there was no current CUDA context:UserWarning"
)
every_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[needs_cuda, no_context_yet])]
)
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
every_network = pytest.mark.parametrize("network", CLASSIFIERS.values(), ids=CLASSIFIERS)


def both_passes(function, arguments, δ=None):
    """The output and every gradient, under a δ that is random but depends only on the shape."""
    y = function(*arguments)
    if δ is None:
        δ = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y)
    return y, *torch.autograd.grad(y, differentiable(arguments), δ)


def assert_parity(ours, stock, arguments, δ=None):
    found, expected = both_passes(ours, arguments, δ), both_passes(stock, arguments, δ)
    assert_close(found, expected, rtol=1e-11, atol=1e-11)


def pictures_for(model, samples=3, **how):
    return torch.randn(samples, *model.retina.shape, **how)


def nodes(y):
    """Every node of the graph behind y."""
    found = [y.grad_fn]
    for node in found:
        found += [parent for parent, _ in node.next_functions if parent and parent not in found]
    return found


class Operations(TorchDispatchMode):
    """Records the name of every kernel that torch is asked to run."""

    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.add(operation.overloadpacket.__name__)
        if operation is torch.ops.aten.convolution.default and args[6]:
            self.names.add("transposed convolution, which is convolution's backward")
        return operation(*args, **(kwargs or {}))
