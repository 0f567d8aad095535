import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
import torch
from torch.nn import Sequential

import lenet
from lenet import nn
from lenet.kernels.native import launch
from lenet.kernels.native.lanes import LANES
from lenet.kernels.operations import noise
from lenet.kernels.runtime.direct import Direct
from lenet.models import LeNet5, ModernLeNet
from lenet.models.objective import Objective
from lenet.training.backends.kernels import fused_loss
from tests.functional.parity import CLASSIFIERS, pictures_for
from tests.kernels.drawn import check_network, fused


def passes(model, x, forward=None, size=1):
    """The output and every gradient, under a fixed random δ."""
    x = x.clone().requires_grad_()
    y = forward(model, x) if forward else model(x)
    δ = size * torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y)
    return [y, *torch.autograd.grad(y, [x, *model.parameters()], δ)]


def assert_matches(model, x, tolerance=2e-5, forward=fused):
    for ours, plain in zip(passes(model, x, forward), passes(model, x), strict=True):
        size = max(float(plain.detach().nan_to_num().abs().max()), 1.0)
        torch.testing.assert_close(ours, plain, rtol=0, atol=tolerance * size, equal_nan=True)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_network_shares_its_parameters_and_results(name):
    model = CLASSIFIERS[name](**{"dropout": 0} if name == "SmallAlexNet" else {})
    fast = lenet.accelerate(model)
    assert list(map(id, fast.parameters())) == list(map(id, model.parameters()))
    assert fast.state_dict().keys() == model.state_dict().keys()
    x = pictures_for(model, LANES + 3)
    rows = lenet.explain(model, x[:2]).layers
    assert all(row.fused for row in rows if "Conv2d" in row.kind)
    assert_matches(model, x, forward=lambda _, x: fast(x))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("dtype", "seeds"), [(torch.float32, 40), (torch.float64, 70)], ids=str)
def test_drawn_networks(dtype, seeds):
    for seed in range(seeds):
        check_network(seed, dtype)


@pytest.mark.parametrize("width", sorted({4, 8, 16} - {LANES}))
def test_drawn_networks_at_other_vector_widths(width, run_afresh):
    program = f"""
import os, torch
os.environ.update(NUMBA_OPT="0", NUMBA_LOOP_VECTORIZE="0")  # quick, and cached for this width alone
from lenet.kernels.native import lanes
lanes.LANES = {width}
from tests.kernels.drawn import check_network
from lenet.kernels.runtime import job
from lenet.kernels.native import tiles
assert job.LANES == tiles.LANES == {width}
for seed in range(30):
    check_network(seed, torch.float32)
"""
    run_afresh(program)


def test_a_batch_of_several_chunks_has_the_same_bits_on_any_number_of_threads(monkeypatch):
    model, x = Sequential(nn.Linear(70, 23), nn.Tanh(), nn.Linear(23, 3)), torch.randn(300, 70)
    assert_matches(model, x)
    alone = passes(model, x, fused)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert all(map(torch.equal, alone, passes(model, x, fused)))


def test_many_input_maps_long_rows_and_deep_products():
    """Sizes beyond one group of taps, one band of windows and one batch of a matrix's rows."""
    model = Sequential(
        *(nn.Conv2d(47, 5, 3, padding=1), nn.MaxPool2d((5, 9)), nn.Flatten()),
        *(nn.Linear(50, 150), nn.Tanh(), nn.Linear(150, 3)),
    ).double()
    assert_matches(model, torch.randn(9, 47, 5, 91).double(), tolerance=1e-12)


@pytest.mark.parametrize("pool", [nn.Subsample(6, 0.4), nn.AvgPool2d(2), nn.MaxPool2d(2)], ids=str)
def test_gradcheck(pool):
    table = nn.connection_table([{0}, {0, 1}, {1}], inputs=2)
    model = Sequential(
        *(nn.Conv2d(1, 2, 5), nn.Squash(), nn.SparseConv2d(table, 5), nn.Sigmoid()),
        *(nn.RepeatMaps(2), pool, nn.Flatten(), nn.Linear(18, 10), nn.ReLU()),
        nn.RBF(torch.randn(2, 10), trainable=True),
    ).double()
    fast, x = partial(fused, model), torch.randn(2, 1, 10, 14).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x, *_: fast(x), (x, *model.parameters()), fast_mode=True)


@pytest.mark.parametrize("activation", [nn.Squash(), nn.Tanh(), nn.Sigmoid(), nn.ReLU()], ids=str)
def test_activations_from_tiny_to_saturated(activation):
    model = Sequential(activation)
    z = torch.cat([torch.linspace(-20, 20, 20001), torch.logspace(-30, 38, 200)])
    z = torch.cat([z, -z, torch.tensor([torch.inf, -torch.inf, torch.nan])]).view(1, 1, 1, -1)
    for ours, plain in zip(passes(model, z, fused), passes(model, z), strict=True):
        torch.testing.assert_close(ours, plain, rtol=1e-6, atol=4e-6, equal_nan=True)


@pytest.mark.parametrize("network", [LeNet5, ModernLeNet])
def test_flat_saturating_and_nan_inputs(network):
    model, x = network(), torch.randn(19, 1, 32, 32)
    assert_matches(model, torch.full_like(x, -0.1))
    torch.testing.assert_close(lenet.accelerate(model)(1e6 * x), model(1e6 * x), rtol=1e-3, atol=1)
    x[3, 0, 9, 9] = torch.nan
    y = lenet.accelerate(model)(x)
    assert y.isnan().any(1).tolist() == [n == 3 for n in range(19)]
    torch.testing.assert_close(y, model(x), equal_nan=True)
    assert passes(lenet.accelerate(model), x)[-2].isnan().any()


@pytest.mark.parametrize("openmp", [True, False])
def test_the_bits_do_not_depend_on_the_threads(monkeypatch, openmp):
    fast, x = lenet.accelerate(LeNet5()), torch.randn(100, 1, 32, 32)
    alone = passes(fast, x)
    if not openmp:
        monkeypatch.setattr(launch, "_torch_openmp", lambda: None)
    for threads in (2, 2, 5):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        assert all(map(torch.equal, alone, passes(fast, x)))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the list of threads in /proc")
def test_launches_of_any_size_start_no_threads_beyond_torchs_team():
    """From a thread of its own, whose team ends with it."""

    def new_threads():
        torch.set_num_threads(16)
        model, seen = Sequential(nn.Linear(70, 23), nn.Tanh(), nn.Linear(23, 3)), []
        for _ in range(3):
            for blocks in (16, 2, 5, 16):
                passes(model, torch.randn(blocks * LANES, 70), fused)
            seen.append({task.name for task in Path("/proc/self/task").iterdir()})
        return seen[-1] - seen[0]

    try:
        with ThreadPoolExecutor(1) as other:
            assert not other.submit(new_threads).result()
    finally:
        torch.set_num_threads(1)


def test_odd_layouts_frozen_layers_and_overlapping_graphs():
    model = LeNet5()
    model.c3.requires_grad_(False)
    xs = torch.randn(5, 1, 32, 64)[..., ::2], torch.randn(20, 1, 32, 32).mT
    trained = [p for p in model.parameters() if p.requires_grad]
    found = []
    for network in (lenet.accelerate(model), model):
        total = sum(network(x).sum() for x in xs)
        torch.autograd.grad(total, trained, retain_graph=True)
        network(torch.randn(20, 1, 32, 32))  # must not take the memory of the graph above
        found.append(torch.autograd.grad(total, trained))
    torch.testing.assert_close(*found, rtol=1e-3, atol=2e-2)


@pytest.mark.parametrize("network", [LeNet5, ModernLeNet])
def test_neither_side_clips_large_inputs_weights_or_gradients(network):
    model = network().double()
    for weight in model.parameters():
        weight.data.normal_(std=weight[0].numel() ** -0.5).view(-1)[0] += 8
    sizes = torch.tensor([0.25, 4, 32]).view(3, 1, 1, 1)
    x = (sizes * torch.randn(3, 1, 32, 32)).double()
    for ours, plain in zip(passes(model, x, fused, 1e4), passes(model, x, None, 1e4), strict=True):
        assert (ours - plain).norm() <= 1e-9 * plain.norm()


def test_the_sigmoids_tail_is_exact_enough_for_a_logarithm():
    z = torch.linspace(-80, 80, 4001).view(1, 1, 1, -1)
    a = fused(Sequential(nn.Sigmoid()), z)
    torch.testing.assert_close(a, z.sigmoid(), rtol=1e-6, atol=0)


def test_saturation_is_exact_and_tanh_never_passes_one():
    z = torch.linspace(7, 13, 500_000).view(1, -1)
    assert fused(Sequential(nn.Tanh()), z).max() == 1
    for model in (Sequential(nn.Tanh()), Sequential(nn.Squash())):
        assert torch.equal(fused(model, 10 * z), model(10 * z))


def test_ties_and_nan_in_a_maximum_after_a_relu():
    model, x = Sequential(nn.ReLU(), nn.MaxPool2d(3, 2)), torch.randn(5, 2, 9, 9).round()
    x[0, 0, 4, 4], x[1] = torch.nan, -torch.inf
    assert_matches(model, x, tolerance=1e-6)


@pytest.mark.parametrize("loss", ["rbf_map", "rbf_mse", "softmax_cross_entropy", "squared_error"])
@pytest.mark.parametrize("batch", [1, 37])
def test_the_direct_step_equals_autograd_over_the_plain_layers(loss, batch):
    model, objective = LeNet5(output="trained_rbf").double(), Objective(loss, 16, 4)
    x = torch.randn(batch, 1, 32, 32).double()
    labels = torch.arange(batch) % 10 - int(loss == "rbf_map")
    gradients = {p: torch.empty_like(p) for p in model.parameters()}
    direct = Direct.of(model, (1, 32, 32), fused_loss(objective), gradients)
    scores = model(x)
    expected = objective(scores, labels)
    torch.testing.assert_close(direct(x, labels), (expected, scores))
    wanted = torch.autograd.grad(expected, list(gradients))
    torch.testing.assert_close(tuple(gradients.values()), wanted)
    for wrong in (10, -2):
        with pytest.raises(IndexError):
            direct(x, torch.full_like(labels, wrong))


@pytest.mark.parametrize("before", [0, 1, 623, 624])
def test_dropout_draws_torchs_own_numbers_and_leaves_its_generator_as_torch_does(before):
    found = []
    for draw in (noise.bernoulli, torch.Tensor.bernoulli_):
        torch.manual_seed(before)
        torch.rand(before)
        found.append((draw(torch.empty(7, 1001), 0.6), torch.rand(700)))
    torch.testing.assert_close(*found, rtol=0, atol=0)


def test_ties_survive_winograds_transforms():
    model = Sequential(nn.Conv2d(8, 8, 3), nn.MaxPool2d(3, 2))
    assert_matches(model, torch.randn(3, 8, 1, 1).repeat(1, 1, 19, 17))
