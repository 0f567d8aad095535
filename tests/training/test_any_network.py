"""Training a user's own network."""

import json
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.testing import assert_close

import lenet
from lenet import LenetError
from lenet.data.dataset import Dataset, Samples

pytestmark = pytest.mark.usefixtures("trusted_kernels")

SOURCE = """
from torch import nn

class Net(nn.Module):
    def __init__(self, maps=4):
        super().__init__()
        self.conv, self.head = nn.Conv2d(1, maps, 5, stride=2), nn.Linear(maps * 144, 10)

    def forward(self, x):
        return self.head(self.conv(x).relu().flatten(1))
"""


class Net(nn.Module):
    """With a layer that it never calls, and attributes that a Network has too."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(1, 4, 5), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
        self.head = nn.Sequential(nn.Linear(144, 32), nn.BatchNorm1d(32), nn.Dropout(0.3))
        self.last, self.unused, self.classes = nn.Linear(32, 10), nn.Linear(2, 2), 10

    def forward(self, x):
        x = F.max_pool2d(self.features(x), 4).flatten(1)
        return self.last(F.dropout(self.head(x), 0.1, self.training))


def ours():
    L = lenet.nn
    features = L.Conv2d(1, 4, 4, padding="same"), L.BatchNorm2d(4), L.Tanh(), L.MaxPool2d(5, 4)
    return nn.Sequential(*features, L.Flatten(), L.Dropout(0.3), L.Linear(144, 10))


def fused():
    features = nn.Conv2d(1, 4, 5), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*features, nn.Flatten(), nn.Dropout(0.3), nn.Linear(576, 10))


def linear(*ending, inputs=784, outputs=10):
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, outputs), *ending)


def error_by_hand(model, samples):
    with torch.no_grad():
        return float(
            (model.eval()(samples.pictures / 255).argmax(1) != samples.labels).double().mean()
        )


@pytest.mark.parametrize("make", [Net, ours, fused])
def test_it_trains_in_place_and_is_scored_in_eval_mode(train, few, make):
    model = make().eval()
    run = train(model, epochs=4, batch_size=9)  # which leaves a last batch of one
    assert run.model is model
    assert run.metrics == json.loads((run.folder / "metrics.json").read_text())
    assert run.metrics["test_error"] == pytest.approx(error_by_hand(model, few.test), abs=0.003)
    assert run.metrics["test_error"] < 0.4
    assert lenet.evaluate(model.train()) == pytest.approx(lenet.evaluate(model.eval()), abs=0)
    assert all(p.grad is None for p in model.parameters())
    assert len({p.untyped_storage().data_ptr() for p in model.parameters()}) == len(
        [*model.parameters()]
    )


def test_batch_norm_learns_from_training_batches_alone_and_the_dashboard_shows_it_all(train):
    run = train(Net(), epochs=2, batch_size=50)
    assert run.model.features[1].num_batches_tracked == 2 * 550 // 50
    assert run.model.classes == 10
    tags = EventAccumulator(str(run.folder)).Reload().Tags()
    assert {"weights/features.0.weight", "weights/features.1.weight"} <= set(tags["histograms"])
    assert {"feature_maps/features.2", "layers/first_kernels"} <= set(tags["images"])


@pytest.mark.parametrize("make", [Net, ours, fused])
def test_the_seed_governs_dropout_and_a_resumed_run_is_bit_equal(train, few, interrupt, make):
    def fresh(later):
        torch.manual_seed(0)
        model = make()
        torch.manual_seed(later)
        return model

    model, settings = fresh(1), {"epochs": 3, "limit": 96, "batch_size": 32}
    before = torch.get_rng_state()
    train(model, **settings)
    assert torch.equal(torch.get_rng_state(), before)
    interrupt(2)
    with pytest.raises(KeyboardInterrupt):
        train(fresh(2), out="broken", **settings)
    resumed = lenet.train(Net() if make is Net else None, few, resume="broken", device="cpu")
    assert_close(resumed.model.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_frozen_parameters_stay_as_they_are_through_a_resume(train, few, interrupt, recipe):
    model = lenet.models.LeNet5()
    model.c3.requires_grad_(False)
    before = {name: p.clone() for name, p in model.named_parameters()}
    interrupt(2)
    with pytest.raises(KeyboardInterrupt):
        train(model, recipe=recipe, out="run", epochs=2, limit=64)
    after = lenet.train(data=few, resume="run", device="cpu").model.state_dict()
    same = {name for name in before if torch.equal(before[name], after[name])}
    assert same == {"c3.0.weight", "c3.0.bias"}


class Distances(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.centers = linear(outputs=20), nn.Parameter(torch.randn(10, 20))

    def forward(self, x):
        return lenet.functional.rbf(self.body(x), self.centers)


@pytest.mark.parametrize(
    ("make", "loss"),
    [
        (lambda: linear(nn.LogSoftmax(1)), "softmax_cross_entropy"),
        (lambda: linear(nn.Softmax(1)), "log_likelihood"),
        (lambda: linear().double(), "softmax_cross_entropy"),
        (lambda: nn.Sequential(nn.Flatten(), nn.LazyLinear(10)), "softmax_cross_entropy"),
        (lambda: linear(inputs=32 * 32), "softmax_cross_entropy"),
        (lambda: lenet.accelerate(linear()), "softmax_cross_entropy"),
        (Distances, "rbf_map"),
    ],
)
def test_any_kind_of_output_and_input(train, few, make, loss):
    run = train(make(), epochs=3, batch_size=8)
    assert (run.metrics["recipe"]["loss"], run.metrics["test_error"] < 0.35) == (loss, True)
    again = lenet.load(run.folder, Distances() if make is Distances else None)
    assert lenet.evaluate(again, few) == pytest.approx(run.metrics["test_error"], abs=0.003)


def test_a_network_that_fits_no_size_is_told_the_datas(train):
    with pytest.raises(LenetError, match=r"cannot take pictures of \(1, 28, 28\).*shapes"):
        train(linear(inputs=100))
    model = linear(inputs=100)
    model.retina = lenet.models.Retina(plane=10, box=10)
    assert train(model).metrics["epochs"] == 1


class Ending(nn.Module):
    """Counts its training passes, and ends in the given function of its scores and its mode."""

    def __init__(self, ending):
        super().__init__()
        self.body, self.ending, self.passes = linear(nn.BatchNorm1d(10)), ending, 0

    def forward(self, x):
        self.passes += self.training
        return self.ending(self.body(x), self.training)


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (lambda y, training: (y, y) if training else y, "returns a tuple in train mode; return"),
        (lambda y, _: y.squeeze(), r"returns \(10,\) for a batch of 1; keep the batch axis"),
        (lambda y, _: y.squeeze().log_softmax(1), "fails on a batch of 1: IndexError.*; keep"),
    ],
)
def test_a_forward_that_would_fail_later_is_refused_first(train, tmp_path, ending, message):
    model, random = Ending(ending).eval(), torch.get_rng_state()
    with pytest.raises(LenetError, match=f"^Ending {message}"):
        train(model)
    assert not list(tmp_path.iterdir())
    assert (model.passes, model.training, model.body[2].num_batches_tracked) == (0, False, 0)
    assert torch.equal(torch.get_rng_state(), random)


def test_a_squeezing_module_from_elsewhere_is_scored_until_a_batch_of_one(few):
    model = Ending(lambda y, _: y.squeeze())
    assert lenet.evaluate(model, few) == pytest.approx(error_by_hand(model, few.test), abs=0.003)
    with pytest.raises(LenetError, match="for a batch of 1"):
        lenet.evaluate(model, replace(few, test=few.test[:1]))


@pytest.mark.parametrize("make", [linear, lenet.models.LeNet4, lambda: "LeNet5"])
def test_boosting_refuses_a_single_net(train, make):
    with pytest.raises(LenetError, match=r"boosted trains three nets.*recipe='lenet4'"):
        train(make(), recipe="boosted")


def test_a_torch_dataset_reaches_the_model_with_its_own_values(train, few):
    x = (few.train.pictures / 255 - 0.13) / 0.31
    data, seen = torch.utils.data.TensorDataset(x, few.train.labels), []
    model = linear()
    model.register_forward_pre_hook(lambda m, xs: seen.append(xs[0]) if len(xs[0]) == 7 else None)
    run = train(model, data, batch_size=7, distortion=None)
    assert torch.cdist(seen[0].flatten(1).double(), x.flatten(1).double()).amin(1).max() < 1e-3
    assert lenet.evaluate(run) == pytest.approx(lenet.evaluate(model, data), abs=0)
    with pytest.raises(LenetError, match="give data="):
        lenet.evaluate(model)


def test_colour_and_oblong_pictures(train, capsys, tmp_path):
    """The classes differ in hue alone."""
    labels = torch.arange(90) % 3
    pictures = torch.randint(100, (90, 3, 20, 30), dtype=torch.uint8)
    pictures[torch.arange(90), labels] += 120
    samples = Samples(pictures, labels)
    data = Dataset("hues", ("red", "green", "blue"), samples[:60], samples[60:], characters=False)
    run = train(linear(inputs=1800, outputs=3), data, epochs=4, batch_size=5)
    assert run.metrics["test_error"] == 0
    assert "converted to grey" not in capsys.readouterr().err
    assert lenet.read(Image.new("RGB", (300, 200), (50, 50, 170)), run.folder).text == "blue"
    assert lenet.export_onnx(run.model, tmp_path / "hues.onnx") < 1e-4
    train(data=data)
    assert "converted to grey" in capsys.readouterr().err


def test_photographs_reach_a_colour_network_as_they_are(train, tmp_path):
    pictures = torch.randint(256, (12, 3, 12, 12), dtype=torch.uint8)
    for number, picture in enumerate(pictures):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture.permute(1, 2, 0).numpy()).save(folder / f"{number}.png")
    run = train(nn.Sequential(nn.Conv2d(3, 2, 12), nn.Flatten()), "photos")
    shown = lenet.present(run.splits.train.pictures, run.network.retina)
    assert all((x - pictures / 255).abs().amax((1, 2, 3)).min() < 1e-6 for x in shown)
    assert lenet.evaluate(run.folder) == run.metrics["test_error"]


def test_tuning_on_some_of_its_classes_keeps_their_outputs(train, few):
    some = few.test[few.test.labels >= 8]
    some = replace(some, labels=some.labels - 8)
    run = train(lenet.load(), Dataset("high", ("8", "9"), some[:60], some[60:]), lr=1e-4)
    assert (len(run.model.classes), run.metrics["test_error"] < 0.1) == (10, True)


def test_a_class_in_a_file_works_with_every_command(cli, small_idx, tmp_path, interrupt):
    (tmp_path / "net.py").write_text(SOURCE)
    model, run = ["--model", f"{tmp_path / 'net.py'}:Net"], tmp_path / "run"
    flags = ["--data", small_idx, "--epochs", 3, "--batch-size", 8, "--set", "options.maps=3"]
    interrupt(2)
    assert "--model" in cli("train", *model, *flags, "--out", run)[2].splitlines()[-1]
    picture = Image.new("L", (60, 90), 255)
    picture.paste(0, (27, 10, 34, 80))
    picture.save(tmp_path / "one.png")
    for command, expected in (
        (["train", "--resume", run], "Test error"),
        (["eval", run], "of 300 samples"),
        (["predict", tmp_path / "one.png", "--json", "--run", run], '"text": "1"'),
        (["export", run, "--onnx", tmp_path / "net.onnx"], "(batch, 1, 28, 28)"),
    ):
        status, _, message = cli(*command)
        assert (status, message.count("\n")) == (1, 1)
        assert "needs your code for Net; supply it as --model" in message
        assert expected in cli(*command, *model)[1]


def test_a_mistake_in_the_file_is_given_its_line(cli, tmp_path):
    (tmp_path / "net.py").write_text(SOURCE.replace("nn.Linear", "nn.Dense"))
    status, _, message = cli("train", "--model", f"{tmp_path / 'net.py'}:Net")
    assert (status, message.count("\n")) == (1, 1)
    assert "net.py, line 7: AttributeError" in message


def test_a_module_that_learnt_characters_is_scored_on_the_ink_of_pictures(train, few, tmp_path):
    run, some = train(linear(), epochs=3, batch_size=8), few.test[:40]
    for number, (picture, label) in enumerate(zip(some.pictures, some.labels, strict=True)):
        (folder := tmp_path / "scans" / str(int(label))).mkdir(parents=True, exist_ok=True)
        Image.fromarray(255 - picture[0].numpy()).resize((56, 56)).save(folder / f"{number}.png")
    assert lenet.evaluate(run.folder, "scans") < 0.4
