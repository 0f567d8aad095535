"""What LeNet-5 supports as a whole, through the plain layers and through `lenet.accelerate`."""

import os
import shutil

import pytest
import torch
import torch.distributed as dist
from torch.func import functional_call, grad, stack_module_state, vmap
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import lenet
from benchmarks.twin import stock_twin
from lenet import functional as LF
from lenet.functional import convolution
from lenet.models import LeNet5
from lenet.training.team import import_before_the_group
from tests.functional.parity import every_device, nodes, pictures_for

LABELS = torch.tensor([3, 1, 4])

plain_and_accelerated = pytest.mark.parametrize(
    "prepare", [lambda model: model, lenet.accelerate], ids=["plain", "accelerated"]
)


@pytest.fixture
def model():
    return LeNet5()


@pytest.fixture
def x(model):
    return pictures_for(model)


def gradients(net, x, labels=LABELS, **options):
    return torch.autograd.grad(LF.rbf_map_loss(net(x), labels), [*net.parameters()], **options)


def assert_same(found, expected):
    assert_close([*found], [*expected], rtol=1e-3, atol=1e-4)


def is_fused(y):
    return any("Fused" in node.name() for node in nodes(y))


def test_second_derivatives(model, x):
    def hessian_times_gradient(net):
        first = gradients(net, x.double(), create_graph=True)
        return torch.autograd.grad(sum(g.square().sum() for g in first), [*net.parameters()])

    model.double()
    assert_close(hessian_times_gradient(model), hessian_times_gradient(stock_twin(model)))


def test_the_kernels_refuse_second_derivatives(model, x):
    with pytest.raises(RuntimeError, match=r"no second derivative.*use the model itself"):
        gradients(lenet.accelerate(model), x, create_graph=True)


@plain_and_accelerated
def test_per_sample_gradients(prepare, model, x):
    net = prepare(model)

    def loss(weights, picture, label):
        return LF.rbf_map_loss(functional_call(net, weights, picture[None]), label[None])

    found = vmap(grad(loss), (None, 0, 0))(dict(net.named_parameters()), x, LABELS)
    for n in range(len(x)):
        expected = gradients(stock_twin(model), x[n, None], LABELS[n, None])
        assert_same((g[n] for g in found.values()), expected)


@plain_and_accelerated
def test_vmap_over_an_ensemble(prepare, model, x):
    members, net = [LeNet5(), LeNet5()], prepare(model)
    found = vmap(lambda state: functional_call(net, state, x))(stack_module_state(members))
    assert_same(found, (member(x) for member in members))


@every_device
@plain_and_accelerated
def test_autocast_of_the_whole(prepare, model, x, device):
    net, x, labels = prepare(model.to(device)), x.to(device), LABELS.to(device)
    with torch.autocast(device, torch.bfloat16):
        assert model.c1(x).dtype == torch.bfloat16
        distances = net(x)
        loss = LF.rbf_map_loss(distances, labels)
    assert distances.dtype == loss.dtype == torch.float32
    assert not is_fused(loss)
    found = torch.autograd.grad(loss, [*net.parameters()])
    for low, full in zip(found, gradients(model, x, labels), strict=True):
        assert (low - full).norm() < 0.1 * full.norm()


def check_compiled(net, x, backend, monkeypatch):
    """With db planted at twice its value, to show that the graph holds our backward."""
    expected = {
        name: 2 * g if name in ("c1.0.bias", "c3.0.bias", "c5.0.bias") else g
        for (name, _), g in zip(net.named_parameters(), gradients(stock_twin(net), x), strict=True)
    }
    monkeypatch.setattr(convolution, "bias_gradient", lambda δ: 2 * δ.sum((0, 2, 3)))
    torch.compiler.reset()
    compiled = torch.compile(net, fullgraph=True, backend=backend)
    assert_same(gradients(compiled, x), expected.values())


@plain_and_accelerated
def test_compile(prepare, model, x, monkeypatch):
    check_compiled(prepare(model), x, "aot_eager", monkeypatch)


@pytest.mark.skipif("LENET_SLOW" not in os.environ, reason="takes a minute; set LENET_SLOW=1")
@pytest.mark.skipif(not shutil.which(os.environ.get("CXX", "g++")), reason="needs a C++ compiler")
def test_compile_with_the_default_backend(model, x, monkeypatch):
    check_compiled(model, x, "inductor", monkeypatch)


@plain_and_accelerated
def test_export_with_any_batch_size(prepare, model, x):
    batch = ({0: torch.export.Dim("batch")},)
    exported = torch.export.export(prepare(model), (x,), dynamic_shapes=batch).module()
    more = pictures_for(model, 5)
    assert_close(exported(more), model(more))


@pytest.fixture
def one_rank(tmp_path):
    import_before_the_group()
    dist.init_process_group("gloo", f"file://{tmp_path / 'store'}", rank=0, world_size=1)
    yield
    dist.destroy_process_group()


@pytest.mark.skipif(not dist.is_available(), reason="needs torch.distributed")
@pytest.mark.filterwarnings("error:Grad strides")
@plain_and_accelerated
def test_ddp_reduces_every_gradient(prepare, model, x, one_rank):
    def as_if_a_second_rank_had_zeros(_, bucket):
        reduced = torch.futures.Future()
        reduced.set_result(bucket.buffer() / 2)
        return reduced

    expected = [g / 2 for g in gradients(stock_twin(model), x)]
    parallel = DistributedDataParallel(prepare(model))
    parallel.register_comm_hook(None, as_if_a_second_rank_had_zeros)
    for _ in range(2):  # it is the second step that complains of a gradient never reduced
        parallel.zero_grad()
        distances = parallel(x)
        assert is_fused(distances) == (prepare is lenet.accelerate)
        LF.rbf_map_loss(distances, LABELS).backward()
        assert_same((p.grad for p in model.parameters()), expected)
