"""A checkpoint reloads as the network that was saved, or says why not."""

import pytest
import torch
from torch import nn

import lenet
from lenet import LenetError
from lenet.models import LeNet5, Retina, checkpoint
from lenet.models.blueprint import TORCH_LAYERS, blueprint_of, build
from lenet.models.wrapper import wrapped

ARGUMENTS = {
    **dict.fromkeys(("Conv1d", "Conv2d", "ConvTranspose2d"), (4, 6, 3, 2, 1)),
    **dict.fromkeys(("MaxPool1d", "MaxPool2d", "AvgPool1d", "AvgPool2d"), (3, 2, 1)),
    **dict.fromkeys(("AdaptiveMaxPool2d", "AdaptiveAvgPool2d", "PixelUnshuffle"), (2,)),
    **dict.fromkeys(("ZeroPad2d", "ReflectionPad2d", "ReplicationPad2d", "Softmax"), (1,)),
    **dict.fromkeys(("BatchNorm1d", "BatchNorm2d", "InstanceNorm2d"), (4, 0.1, 0.3, False)),
    **dict.fromkeys(("Dropout", "Dropout1d", "Dropout2d", "AlphaDropout", "LeakyReLU"), (0.2,)),
    **dict.fromkeys(("LayerNorm", "RMSNorm", "LocalResponseNorm", "PReLU"), (4,)),
    **dict.fromkeys(("GroupNorm", "LPPool2d"), (2, 4)),
    "Linear": (3, 4, False),
    "Unflatten": (1, (2, 2)),
    "Upsample": (None, 2, "bilinear"),
    "ConstantPad2d": (1, 0.5),
    "Hardtanh": (-2, 3),
    "GELU": ("tanh",),
}


class Leaky(nn.Module):
    def __init__(self, slope=0.25):
        super().__init__()
        self.slope = slope

    def forward(self, z):
        return nn.functional.leaky_relu(z, self.slope)


def edited(layer):
    model = LeNet5()
    model.c1[-1] = layer
    return model


def assert_same(found, model):
    x = torch.randn(3, 1, 32, 32)
    assert repr(found) == repr(model)
    assert torch.equal(found(x), model.eval()(x))


@pytest.mark.parametrize("name", TORCH_LAYERS.split())
def test_torchs_layers_are_plain_data(name):
    layer = getattr(nn, name)(*ARGUMENTS.get(name, ()))
    again = build(blueprint_of(layer))
    assert (repr(again), again.state_dict().keys()) == (repr(layer), layer.state_dict().keys())


@pytest.mark.parametrize("layer", [lenet.nn.ReLU(), nn.LeakyReLU(0.3), nn.BatchNorm2d(6)], ids=str)
def test_an_edited_network_needs_no_code(tmp_path, layer):
    model = edited(layer)
    model.c3[0] = lenet.nn.SparseConv2d(torch.rand(16, 6) < 0.8, 5)
    model.output = nn.Sequential(nn.Linear(84, 10), nn.Dropout(0.1))
    checkpoint.save(tmp_path, model, {})
    assert_same(lenet.load(tmp_path), model)
    assert not lenet.load(str(tmp_path)).smallest_wins


def test_an_own_layer_is_asked_for_and_checked(tmp_path):
    checkpoint.save(tmp_path, model := edited(Leaky()), {})
    with pytest.raises(LenetError, match="needs your code for Leaky; supply it as model="):
        lenet.load(tmp_path)
    fresh = edited(Leaky())
    assert lenet.load(tmp_path, model=fresh) is fresh
    assert_same(fresh, model)
    for wrong, cause in (
        (LeNet5(), r"c1.1 was Leaky\(\), and is Squash\(\)"),
        (edited(Leaky(0.5)), "other outputs"),
        (lenet.models.LeNet4(), r"was LeNet5\(\), and is LeNet4\(\)"),
    ):
        with pytest.raises(LenetError, match=cause):
            lenet.load(tmp_path, model=wrong)


def hooked(model):
    model[2].register_forward_hook(lambda _, x, y: -y)


def patched(model):
    model[2].forward = torch.tanh


def tied(model):
    model[3].weight = model[2].weight


@pytest.mark.parametrize("edit", [hooked, patched, tied])
def test_what_plain_data_cannot_hold_is_never_dropped_in_silence(tmp_path, edit):
    def make():
        model = nn.Sequential(nn.Flatten(), nn.Linear(1024, 2), nn.Linear(2, 2), nn.Linear(2, 2))
        edit(model)
        return model

    network = wrapped(model := make())
    network.classes, network.retina = ("a", "b"), Retina()
    checkpoint.save(tmp_path, network, {})
    with pytest.raises(LenetError, match="needs your code"):
        lenet.load(tmp_path)
    assert_same(lenet.load(tmp_path, make()), model)


def test_a_checkpoint_cannot_name_a_file_to_run(tmp_path):
    checkpoint.save(tmp_path, LeNet5(), {})
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    saved = torch.load(tmp_path / "checkpoint.pt")
    saved["model"]["layers"]["type"] = f"{tmp_path / 'trap.py'}:Net"
    torch.save(saved, tmp_path / "checkpoint.pt")
    with pytest.raises(LenetError):
        lenet.load(tmp_path)
    assert not (tmp_path / "ran").exists()
