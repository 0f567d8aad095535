from typing import get_args

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from benchmarks.twin import stock_twin
from lenet import functional as LF
from lenet import models, nn
from lenet.data.dataset import Samples
from lenet.data.retina import present
from lenet.explorer.passes import LOSSES, describe, passes
from lenet.explorer.subject import Subject, open_subject
from lenet.functional.convolution import Conv2d
from lenet.functional.losses.rbf_map import RBFMAPLoss
from lenet.functional.rbf import RBF
from lenet.functional.squash import Squash
from lenet.models import checkpoint
from lenet.models.codes import codes_for
from lenet.models.lenet5 import C3_READS
from lenet.models.objective import Objective
from lenet.models.wrapper import Wrapper
from lenet.reading.reader import read_samples
from lenet.training.recipe import Loss
from lenet.training.recipes import default, reader

CHARACTERS = [chr(code) for code in range(48, 48 + 62)]
NETWORKS = {
    "LeNet5": (models.LeNet5, "rbf_map"),
    "62 classes": (lambda: models.LeNet5(CHARACTERS), "rbf_mse"),
    "dense, max": (lambda: models.LeNet5(sparse=False, pooling="max"), "rbf_map"),
    "trained RBF": (lambda: models.LeNet5(pooling="average", output="trained_rbf"), "rbf_map"),
    "one of N": (lambda: models.LeNet5(output="one_of_n"), "sigmoid_cross_entropy"),
    "ModernLeNet": (models.ModernLeNet, "softmax_cross_entropy"),
    "LeNet1": (models.LeNet1, "squared_error"),
    "LeNet4": (models.LeNet4, "margin"),
    "LeCun89": (models.LeCun89, "squared_error"),
    "MLP": (models.MLP, "sigmoid_cross_entropy"),
    "BoostedLeNet4": (models.BoostedLeNet4, "squared_error"),
}


@pytest.fixture
def picture():
    return torch.randint(256, (28, 28), dtype=torch.uint8)


@pytest.mark.parametrize(("build", "loss"), NETWORKS.values(), ids=NETWORKS)
def test_every_number_is_torchs_under_the_runs_own_loss(build, loss, saved, picture):
    subject = open_subject(saved(build(), loss=loss, temperature=7))
    shown, description = passes(subject, picture, target=4), describe(subject)
    layers = description["layers"]
    assert (description["wrong"], shown["error"]) == ([], "")

    twins = [stock_twin(layer) for layer in subject.network]
    outputs = [present(picture[None], subject.network.retina).requires_grad_()]
    for twin in twins:
        outputs.append(twin(outputs[-1]))
        outputs[-1].retain_grad()
    expected = Objective(loss, 7, default.rubbish)(outputs[-1], torch.tensor([4]))
    expected.backward()

    assert shown["loss"].item() == pytest.approx(expected.item(), rel=1e-5)
    assert shown["ranking"][0] == subject.network.penalties(outputs[-1]).argmin()
    for found, output, layer in zip(shown["layers"], outputs, layers, strict=True):
        assert found["a"].shape == layer["shape"]
        assert_close(found["a"], output[0])
        assert_close(found["δ"], output.grad[0])
    for found, twin, layer in zip(shown["layers"][1:], twins, layers[1:], strict=True):
        kinds = nn.Conv2d | nn.SparseConv2d
        convolution = next((step.layer for step in twin if isinstance(step.layer, kinds)), None)
        assert ("dw" in found) == (convolution is not None)
        if convolution:
            connected = torch.cat([found["dw"][o, maps] for o, maps in enumerate(layer["reads"])])
            assert_close(connected, convolution.weight.grad.view(connected.shape))
            z = found["z"].detach().requires_grad_()
            assert_close(twin[-1](z), found["a"])
            assert_close(torch.autograd.grad(twin[-1](z), z, found["δ"])[0], found["δz"])
    assert all(p.grad is None for p in subject.network.parameters())


def test_δ_comes_from_the_hand_written_backward(monkeypatch, picture):
    subject = open_subject(None)
    right = passes(subject, picture, target=4)["layers"]
    backward = Squash.backward
    monkeypatch.setattr(Squash, "backward", lambda ctx, δ: 2 * backward(ctx, δ))
    wrong = passes(subject, picture, target=4)["layers"]
    squashes = sum(isinstance(step, nn.Squash) for step in nn.steps(subject.network))
    assert right[0]["δ"].any()
    assert torch.equal(wrong[0]["δ"], 2**squashes * right[0]["δ"])


@pytest.mark.parametrize("function", [Squash, Conv2d, RBF, RBFMAPLoss])
def test_a_backward_that_overwrites_its_δ_is_shown_the_δ_that_it_got(
    monkeypatch, picture, function
):
    subject, backward = open_subject(None), function.backward
    right = passes(subject, picture, target=4)["layers"]

    def overwriting(ctx, δ):
        gradients = backward(ctx, δ)
        δ.data.fill_(7)
        return gradients

    monkeypatch.setattr(function, "backward", overwriting)
    assert_close(passes(subject, picture, target=4)["layers"], right, rtol=1e-4, atol=1e-5)
    assert describe(subject)["wrong"] == []


@pytest.mark.parametrize("mistake", ["w", "torch.zeros(w.shape).copy_(w)"])
def test_a_wrong_gradient_is_named_with_its_layer(edit, monkeypatch, mistake):
    edit("rotated = rot180(w)", f"rotated = {mistake}")
    backward = RBFMAPLoss.backward
    monkeypatch.setattr(RBFMAPLoss, "backward", lambda ctx, δ: backward(ctx, -δ))
    assert describe(open_subject(None))["wrong"] == ["dx of Conv2d in C1", "δ of the loss"]


@pytest.mark.parametrize(
    ("mistake", "cause"), [("full[..., 1:]", "invalid gradient"), ("ful", "NameError")]
)
def test_δ_is_shown_as_far_as_it_gets(edit, picture, mistake, cause):
    edit("return crop(full, padding)", f"return {mistake}")
    shown = passes(open_subject(None), picture)
    assert shown["error"].startswith("δ stops at C1: ")
    assert cause in shown["error"]
    assert [bool(layer["δ"].isnan().all()) for layer in shown["layers"]] == [True] + 7 * [False]


def test_a_gradient_that_was_never_computed_is_not_shown_as_zero(monkeypatch, picture):
    monkeypatch.setattr(Conv2d, "backward", lambda ctx, δ: (None,) * 5)
    layers = passes(open_subject(None), picture)["layers"]
    assert [bool(layer["δ"].isnan().all()) for layer in layers] == 5 * [True] + 3 * [False]
    assert all(layer["dw"].isnan().all() for layer in layers if "dw" in layer)


def test_the_doubts_are_those_of_predict(mnist):
    subject = open_subject(None)
    pairs = mnist.test.pictures[:40].view(2, 20, 1, 28, 28)
    pictures = torch.cat([pairs[0, :3], pairs.amax(0)])  # digits, and two in one place
    subject.network.thresholds["gap"] = 60
    reasons = [
        reading.reason
        for reading in read_samples(Samples(pictures, torch.zeros(len(pictures))), subject.network)
    ]
    assert [passes(subject, picture)["doubt"] for picture in pictures] == reasons
    assert set(reasons) == {None, "no character", "close call"}


def test_lenet5_shows_the_papers_table_and_codes():
    shown = describe(open_subject(None))
    layers = {layer["name"]: layer for layer in shown["layers"]}
    assert list(layers) == ["Input", "C1", "S2", "C3", "S4", "C5", "F6", "Output"]
    assert [set(maps) for maps in layers["C3"]["reads"]] == list(C3_READS)
    assert torch.equal(shown["codes"], codes_for(models.DIGITS).view(10, 12, 7))


def test_a_boosted_run_shows_its_first_net_and_says_so(saved):
    boosted = models.BoostedLeNet4()
    boosted.extent = 1.0
    subject = open_subject(saved(boosted))
    assert torch.equal(subject.network.c1[0].weight, boosted.net1.c1[0].weight)
    assert subject.network.extent == 1.0
    assert "net 1" in subject.note


def test_weights_with_no_training_record_get_a_loss_that_suits_them(tmp_path):
    assert open_subject(None).objective == Objective.of(vars(reader))
    checkpoint.save(tmp_path, models.ModernLeNet(), {})
    assert open_subject(tmp_path).objective.loss == "softmax_cross_entropy"


def test_every_loss_has_a_name():
    assert set(LOSSES) == set(get_args(Loss)) - {"string"}  # networks for lines are refused


class Own(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.relu = torch.nn.Conv2d(1, 3, 3), torch.nn.ReLU(inplace=True)
        self.block, self.short = torch.nn.Conv2d(3, 16, 3, 2, 1), torch.nn.Conv2d(3, 16, 1, 2)
        self.head = torch.nn.Linear(576, 10)

    def forward(self, x):
        x = self.relu(self.stem(x))
        y = self.block(x)
        y += self.short(x)
        return self.head(F.max_pool2d(y.relu_(), 2).flatten(1)).log_softmax(1)


def subject_of(model):
    network = Wrapper(model)
    network.retina = models.Retina(28, 28, 0.0, 1.0)
    network(network.example(1))  # which sizes any lazy layer
    return Subject(network, False, Objective("softmax_cross_entropy"), "mine")


def outline(subject):
    layers = describe(subject)["layers"]
    return [(layer["name"], layer["kind"], layer["sources"]) for layer in layers[1:]]


def test_an_own_class_is_shown_with_what_its_forward_does(picture):
    subject = subject_of(model := Own())
    assert outline(subject) == [
        ("stem", "convolution, ReLU", [0]),
        ("block", "convolution", [1]),
        ("short", "convolution", [1]),
        ("add", "add, relu", [2, 3]),
        ("max_pool2d", "max_pool2d", [4]),
        ("head", "linear", [5]),
        ("log_softmax", "log_softmax", [6]),
    ]
    x = (picture[None, None] / 255).requires_grad_()
    stem = model.stem(x).relu()
    outputs = [x, stem, block := model.block(stem), short := model.short(stem)]
    outputs += [total := (block + short).relu(), pooled := F.max_pool2d(total, 2)]
    outputs += [scores := model.head(pooled.flatten(1)), scores.log_softmax(1)]
    *δs, dw = torch.autograd.grad(
        F.cross_entropy(outputs[-1], torch.tensor([4])), [*outputs, model.short.weight]
    )
    shown = passes(subject, picture, target=4)["layers"]
    assert_close([layer["a"] for layer in shown], [a[0] for a in outputs])
    assert_close([layer["δ"] for layer in shown], [δ[0] for δ in δs])
    assert_close((shown[3]["x"], shown[3]["dw"]), (stem[0], dw))


def test_a_grouped_convolution_reads_its_own_group(picture):
    layers = torch.nn.Conv2d(1, 4, 7, 7), torch.nn.Conv2d(4, 6, 3, groups=2)
    subject = subject_of(torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(24, 10)))
    about, shown = describe(subject)["layers"][2], passes(subject, picture)["layers"][2]
    assert about["reads"] == 3 * [[0, 1]] + 3 * [[2, 3]]
    assert_close(F.conv2d(shown["x"], about["w"], layers[1].bias), shown["z"])
    assert_close(shown["dw"][5, 3], F.conv2d(shown["x"][3:], shown["δz"][None, 5:])[0])


def test_δ_reaches_the_classifier_of_fixed_features(saved, picture):
    shown = passes(open_subject(saved(models.Neocognitron(), loss="margin")), picture)
    assert [bool(layer["δ"].isnan().all()) for layer in shown["layers"]] == 5 * [True] + [False]


class Anything(torch.nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.middle, self.conv, self.same = middle, nn.Conv2d(1, 2, 5), torch.nn.Identity()
        self.again, self.head = torch.nn.Conv2d(2, 2, 1), torch.nn.LazyLinear(10)
        self.script = torch.jit.trace(torch.nn.Sequential(torch.nn.Tanh()), torch.ones(1))

    def forward(self, x):
        return self.head(self.middle(self, self.conv(x)).reshape(1, -1))


# What lies between the first and the last layer, and its columns.
MIDDLES = {
    "a layer twice": (
        lambda m, x: m.again(m.again(x)),
        [("again", "convolution", [1]), ("again #2", "convolution", [2])],
    ),
    "an Identity that is added to": (
        lambda m, x: m.same(x).add_(m.again(x.clone())),
        [("clone", "clone", [1]), ("again", "convolution", [2]), ("add", "add", [1, 3])],
    ),
    "Functions": (
        lambda m, x: LF.squash(LF.avg_pool2d(x, 2)),
        [("AvgPool2d", "AvgPool2d, Squash", [1])],
    ),
    "branches": (
        lambda m, x: torch.cat([x, m.script(x)], 1),
        [("script", "Sequential", [1]), ("cat", "cat", [1, 2])],
    ),
    "functions of torch's C++": (
        lambda m, x: F.gelu(F.avg_pool2d(x, 2)),
        [("avg_pool2d", "avg_pool2d, gelu", [1])],
    ),
    "three axes, and two results": (lambda m, x: x.max(1).values.mT, [("max", "max", [1])]),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(("middle", "columns"), MIDDLES.values(), ids=MIDDLES)
def test_each_column_reads_what_its_code_reads(picture, middle, columns):
    subject = subject_of(Anything(middle))
    assert outline(subject)[1:] == [*columns, ("head", "linear", [len(columns) + 1])]
    assert all(layer["δ"].abs().sum() > 0 for layer in passes(subject, picture)["layers"])
