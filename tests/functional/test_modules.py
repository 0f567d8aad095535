"""Our Modules against torch's of the same name, and rebuilt from their own attributes."""
# ruff: noqa: C408

import inspect

import pytest
import torch
from torch.testing import assert_close

from benchmarks.twin import stock_twin
from lenet import nn
from lenet.checking.cases import TABLE
from tests.functional.parity import both_passes, every_network

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")

MAPS = (4, 3, 7, 8)

# The class, its arguments and the shape of an input.
LIKE_TORCHS = [
    (nn.Conv2d, dict(in_channels=3, out_channels=2, kernel_size=(3, 2), stride=2, padding=1), MAPS),
    (nn.Conv2d, dict(in_channels=3, out_channels=2, kernel_size=(4, 3), padding="same"), MAPS),
    (nn.Conv2d, dict(in_channels=3, out_channels=1, kernel_size=2, padding="valid", bias=0), MAPS),
    (nn.Linear, dict(in_features=8, out_features=3, bias=False), MAPS),
    (nn.MaxPool2d, dict(kernel_size=(3, 3), stride=(2, 1), padding=(1, 0)), MAPS),
    (nn.AvgPool2d, dict(kernel_size=(2, 3), stride=(3, 2), padding=(0, 1)), MAPS),
    (nn.LocalResponseNorm, dict(size=2, alpha=0.7, beta=0.5, k=2.0), MAPS),
    (nn.Tanh, {}, MAPS),
    (nn.Sigmoid, {}, MAPS),
    (nn.ReLU, dict(inplace=True), MAPS),
    (nn.Flatten, dict(start_dim=2), MAPS),
    *[(nn.Dropout, dict(p=p, inplace=p == 0.3), MAPS) for p in (0, 0.3, 0.5, 1)],
    (nn.BatchNorm1d, dict(num_features=3), (5, 3)),
    (nn.BatchNorm1d, dict(num_features=3, momentum=None, affine=False), (2, 3, 4)),
    (nn.BatchNorm2d, dict(num_features=3, eps=0.1, momentum=0.4), MAPS),
    (nn.BatchNorm2d, dict(num_features=3, track_running_stats=False), MAPS),
]
OURS_ALONE = [
    (nn.SparseConv2d, dict(table=TABLE, kernel_size=(3, 2), stride=2, padding=1, bias=False), MAPS),
    (nn.SparseConv2d, dict(table=TABLE, kernel_size=2, padding="same"), MAPS),
    (nn.Subsample, dict(maps=3, coefficient=0.4), MAPS),
    (nn.RepeatMaps, dict(copies=2), MAPS),
    (nn.Pad2d, dict(padding=2, value=-1.0), MAPS),
    (nn.UnitBias, dict(shape=MAPS[1:]), MAPS),
    (nn.Squash, {}, MAPS),
    (nn.Positions, {}, MAPS),
    (nn.SweptRBF, dict(centers=TABLE.float(), trainable=True, temperature=4), (2, 5, 3)),
    *[(nn.RBF, dict(centers=TABLE.float(), trainable=t), (5, 3)) for t in (False, True)],
]


def every(layers):
    return pytest.mark.parametrize(("kind", "arguments", "shape"), layers)


def behaviour(layer, shape):
    """Outputs, gradients and state after three batches in training and one in evaluation."""
    torch.manual_seed(1)
    seen = []
    for training in (True, True, True, False):
        x = (3 * torch.randn(shape, dtype=torch.float64) + 1).requires_grad_()
        layer.double().train(training)
        seen += both_passes(lambda x, *_: layer(x.clone()), [x, *layer.parameters()])
    return seen, [*layer.state_dict().values()], torch.rand(1)


def read_arguments(layer):
    read = {name: getattr(layer, name) for name in inspect.signature(type(layer)).parameters}
    return read | {"bias": layer.bias is not None} if "bias" in read else read


def test_every_layer_is_listed():
    classes = {kind for name in nn.__all__ if inspect.isclass(kind := getattr(nn, name))}
    layers = {kind for kind in classes if kind.__module__ != "lenet.nn.losses"}
    assert layers == {kind for kind, _, _ in LIKE_TORCHS + OURS_ALONE}


@every(LIKE_TORCHS)
def test_a_module_behaves_like_torchs_with_the_same_seed(kind, arguments, shape):
    ours, theirs = kind(**arguments), getattr(torch.nn, kind.__name__)(**arguments)
    for parameter in theirs.parameters():
        parameter.data.normal_()
    ours.load_state_dict(theirs.state_dict())
    assert_close(behaviour(ours, shape), behaviour(theirs, shape), rtol=1e-11, atol=1e-11)
    for name in arguments.keys() - {"bias"}:
        assert getattr(ours, name) == getattr(theirs, name)


@pytest.mark.parametrize("kind", dict.fromkeys(kind for kind, _, _ in LIKE_TORCHS))
def test_arguments_have_torchs_order_and_defaults(kind):
    ours, theirs = (
        [(p.name, p.default) for p in inspect.signature(k).parameters.values()]
        for k in (kind, getattr(torch.nn, kind.__name__))
    )
    assert ours == theirs[: len(ours)]


@every(LIKE_TORCHS + OURS_ALONE)
def test_a_layer_is_rebuilt_from_its_attributes(kind, arguments, shape):
    torch.manual_seed(0)
    layer = kind(**arguments)
    torch.manual_seed(0)
    rebuilt = kind(**read_arguments(layer))
    assert repr(rebuilt) == repr(layer)
    assert_close(behaviour(rebuilt, shape), behaviour(layer, shape), rtol=0, atol=0)


@every(LIKE_TORCHS + OURS_ALONE)
def test_a_stock_twin_behaves_like_its_layer(kind, arguments, shape):
    layer = kind(**arguments)
    assert_close(
        behaviour(stock_twin(layer), shape), behaviour(layer, shape), rtol=1e-11, atol=1e-11
    )


@every(LIKE_TORCHS + OURS_ALONE)
def test_a_layer_prints_in_ascii(kind, arguments, shape):
    assert repr(kind(**arguments)).isascii()


@every_network
def test_a_network_prints_in_ascii(network):
    assert repr(network()).isascii()


def test_a_layer_prints_the_arguments_that_matter():
    assert repr(nn.Conv2d(1, 6, 5, padding="same", bias=False)) == (
        "Conv2d(in_channels=1, out_channels=6, kernel_size=(5, 5), padding='same', bias=False)"
    )
    assert repr(nn.RBF(torch.ones(10, 84))) == "RBF(centers=10x84)"


@pytest.mark.parametrize(
    ("kind", "sizes", "name", "value"),
    [
        (nn.Conv2d, (2, 2, 3), "dilation", 2),
        (nn.Conv2d, (2, 2, 3), "groups", 2),
        (nn.Conv2d, (2, 2, 3), "padding_mode", "reflect"),
        (nn.MaxPool2d, (2,), "dilation", (1, 2)),
        (nn.MaxPool2d, (2,), "return_indices", True),
        (nn.MaxPool2d, (2,), "ceil_mode", True),
        (nn.AvgPool2d, (2,), "ceil_mode", True),
        (nn.AvgPool2d, (2,), "count_include_pad", False),
        (nn.AvgPool2d, (2,), "divisor_override", 1),
    ],
)
def test_an_argument_that_we_lack_is_refused(kind, sizes, name, value):
    with pytest.raises(ValueError, match=f"^{kind.__name__}: {name}=.* is not implemented"):
        kind(*sizes, **{name: value})
