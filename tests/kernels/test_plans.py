"""What a plan takes, and what it leaves to the layers themselves."""

from dataclasses import replace

import pytest
import torch
from torch import nn as stock
from torch.nn import Sequential
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune
from torch.testing import assert_close

import lenet
from benchmarks.speed.networks import NETWORKS, keras
from lenet import nn
from lenet.kernels.native.lanes import LANES
from lenet.kernels.operations.losses import CROSS_ENTROPY
from lenet.kernels.planning.fitting import settings
from lenet.kernels.planning.plan import make_plan, why_not
from lenet.kernels.runtime.direct import Direct, Loss
from lenet.kernels.runtime.function import Fused
from lenet.kernels.runtime.program import Mismatch, Purpose, program_for
from lenet.models import LeNet5
from tests.kernels.drawn import fused


class Doubled(stock.Conv2d):
    def forward(self, x):
        return 2 * super().forward(x)


def conv(**options):
    return stock.Conv2d(4, 4, 3, **options)


MAPS = (4, 9, 9)
LEFT = {
    "subclass": (Doubled(4, 4, 3), MAPS, "no kernel"),
    "lazy": (stock.LazyConv2d(4, 3), MAPS, "hook"),
    "parametrised": (parametrizations.weight_norm(conv()), MAPS, "no kernel"),
    "pruned": (prune.identity(conv(), "weight"), MAPS, "hook"),
    "other groups": (conv(groups=2), (3, 9, 9), "groups"),
    "other axes": (stock.BatchNorm1d(4), MAPS, "axes"),
    "other features": (stock.BatchNorm2d(3, affine=False), MAPS, "does not fit"),
    "uneven windows": (stock.AdaptiveAvgPool2d(2), MAPS, "differ in size"),
    "approximated": (stock.GELU("tanh"), MAPS, "approximated"),
    "reflecting": (conv(padding=1, padding_mode="reflect"), MAPS, "other than zeros"),
    "channels-last": (conv().to(memory_format=torch.channels_last), MAPS, "channels-last"),
    "other maps": (conv(), (3, 9, 9), "does not fit"),
    "small maps": (conv(), (4, 9, 2), "empty"),
    "no batch": (conv(), (9, 9), "not a batch"),
    "large maps": (conv(), (4, 1000, 1000), "too large"),
    "wide convolution": (stock.Conv2d(256, 256, 3), (256, 9, 9), "faster"),
    "wide matrix": (stock.Linear(2048, 1025), (2048,), "faster"),
    "matrix on rows": (stock.Linear(9, 9), MAPS, "not flat"),
    "wide padding": (stock.MaxPool2d(3, 2, 2), MAPS, "too wide"),
    "padded mean": (stock.AvgPool2d(3, 2, 1, count_include_pad=False), MAPS, "divisor"),
    "ceiling": (stock.MaxPool2d(2, ceil_mode=True), MAPS, "ceil_mode"),
    "indices": (stock.MaxPool2d(2, return_indices=True), MAPS, "indices"),
    "divisor": (stock.AvgPool2d(2, divisor_override=1), MAPS, "divisor"),
    "cropping": (stock.ZeroPad2d(-1), MAPS, "negative"),
    "partly flat": (stock.Flatten(2), MAPS, "whole"),
    "in place": (stock.ReLU(inplace=True), MAPS, "overwrites"),
    "odd side": (nn.Subsample(4), MAPS, "odd"),
    "idle": (stock.Identity(), MAPS, "nothing"),
}


@pytest.mark.parametrize("name", LEFT)
def test_a_layer_is_left_alone_with_a_reason(name):
    layer, shape, reason = LEFT[name]
    assert make_plan([layer], shape) is None
    assert reason in why_not([layer], shape)


def test_options_that_change_nothing_are_fused():
    model = Sequential(
        *(conv(padding="valid", padding_mode="circular"), stock.ReLU(inplace=True)),
        *(stock.AvgPool2d(2, 1, ceil_mode=True, count_include_pad=False), stock.Flatten(1, 3)),
    )
    x = torch.randn(3, *MAPS)
    assert_close(fused(model, x), model(x))


@pytest.mark.parametrize(
    ("layer", "name", "value"),
    [
        *((conv(), "dilation", (2, 2)), (conv(), "padding_mode", "reflect")),
        *((conv(), "bias", None), (stock.MaxPool2d(2), "kernel_size", 3)),
        *((stock.AvgPool2d(2), "ceil_mode", True), (nn.Pad2d(1, 0.0), "value", 1.0)),
        *((nn.Dropout(), "training", False), (stock.Dropout(0), "p", 0.5)),
        *((stock.BatchNorm2d(2), "training", False), (stock.BatchNorm2d(2), "weight", None)),
        *((stock.BatchNorm2d(2), "eps", 1.0), (stock.LeakyReLU(), "negative_slope", 0.5)),
    ],
    ids=str,
)
def test_an_edit_shows_in_the_settings(layer, name, value):
    before = settings(layer)
    assert settings(layer) == before
    setattr(layer, name, value)
    assert settings(layer) != before


@pytest.mark.parametrize("family", [stock, nn])
@pytest.mark.parametrize("name", NETWORKS)
def test_well_known_networks_are_fused_whole(name, family):
    build, shape = NETWORKS[name]
    model, x = build(family), torch.randn(32, *shape)
    plan = make_plan(list(model), shape)
    assert plan.length == len(model)
    outputs = []
    for network in (lenet.accelerate(model), model):
        torch.manual_seed(0)
        outputs.append(network(x))
    assert "Fused" in type(outputs[0].grad_fn).__name__
    assert_close(*outputs)


def test_torch_keeps_what_it_does_faster():
    assert make_plan(nn.steps(LeNet5()), (1, 32, 32)).smallest_batch == 1
    assert 1 < make_plan(list(keras(stock)), (1, 28, 28)).smallest_batch <= 32
    assert make_plan([stock.ReLU()], (64, 32, 32)).smallest_batch is None
    assert make_plan([stock.Linear(784, 300), stock.ReLU()], (784,)).smallest_batch is None


def test_a_small_batch_goes_to_torch_and_explain_says_how_small():
    model = keras(stock)
    report = lenet.kernels.explain(model, torch.randn(1, 1, 28, 28))
    smallest = report.layers[0].smallest_batch
    assert str(report).count(f"yes, from batch {smallest}") == len(model)
    fast = lenet.accelerate(model)
    outputs = [fast(torch.randn(batch, 1, 28, 28)) for batch in (smallest - 1, smallest)]
    assert ["Fused" in type(y.grad_fn).__name__ for y in outputs] == [False, True]


def test_a_long_run_is_cut_before_a_block_grows_too_large():
    layers = [stock.Conv2d(16, 16, 3, padding=1) for _ in range(40)]
    plan = make_plan(layers, (16, 64, 64))
    assert 1 < plan.length < len(layers)
    regions = program_for(plan, Purpose(torch.float32, forward=True)).regions
    assert sum(region.bytes_for(blocks=1, threads=1) for region in regions) < 4 * LANES << 22


@pytest.mark.parametrize("fault", ["output", "input", "between stages", "weight"])
def test_no_kernel_runs_on_a_buffer_of_the_wrong_size(fault):
    layers, x = [stock.Conv2d(4, 8, 1), stock.Conv2d(8, 8, 1)], torch.randn(2, *MAPS)
    plan = make_plan(layers, MAPS)
    tensors = plan.tensors_of(layers)
    match fault:
        case "output":
            plan = replace(plan, out_shape=MAPS)
        case "input":
            plan, x = replace(plan, in_shape=(4, 9, 8)), x[..., :8]
        case "between stages":
            plan.stages[0].out_shape = MAPS
        case "weight":
            tensors[0] = tensors[0][:4]
    with pytest.raises(Mismatch):
        Fused.apply(plan, layers, x, *tensors)


def test_dropout_after_a_channels_last_input_drops_the_same_units():
    model = Sequential(stock.Conv2d(1, 4, 3), stock.Dropout(), stock.MaxPool2d(2))
    x, outputs = torch.randn(16, 9, 9, 1).permute(0, 3, 1, 2), []
    for network in (lenet.accelerate(model), model):
        torch.manual_seed(0)
        outputs.append(network(x))
    assert_close(*outputs)


def direct_for(model, shape):
    gradients = {p: torch.empty_like(p) for p in model.parameters() if p.requires_grad}
    return Direct.of(model, shape, Loss(CROSS_ENTROPY), gradients), gradients


def test_the_direct_step_takes_stock_layers_dropout_batch_statistics_and_frozen_layers():
    model, x, labels = keras(stock).double(), torch.randn(9, 1, 28, 28).double(), torch.arange(9)
    model[0].requires_grad_(False)
    model.insert(4, stock.BatchNorm2d(64).double())
    direct, gradients = direct_for(model, (1, 28, 28))
    for seed in (1, 2):
        torch.manual_seed(seed)
        found = direct(x, labels)[0], *gradients.values()
        torch.manual_seed(seed)
        loss = F.cross_entropy(model(x), labels)
        assert_close(found, (loss, *torch.autograd.grad(loss, list(gradients))))


def test_there_is_no_direct_step_that_would_miss_a_gradient_or_a_hook():
    layer = stock.Linear(16, 16)
    model = Sequential(layer, stock.Tanh())
    assert direct_for(model, (16,))[0]
    assert not direct_for(Sequential(layer, layer), (16,))[0]
    with model.register_forward_hook(lambda *_: None):
        assert not direct_for(model, (16,))[0]
    model.unused = stock.Parameter(torch.zeros(1))
    assert not direct_for(model, (16,))[0]
