"""Every setting has an effect, or is refused."""

from dataclasses import fields, replace

import numpy as np
import pytest
import torch

import lenet
from lenet import Distortion, LenetError, Recipe
from lenet.training.evaluation import evaluation_set
from lenet.training.run import Run
from lenet.training.team import Team

pytestmark = pytest.mark.usefixtures("no_pictures", "trusted_kernels")
BASE = {"epochs": 2, "limit": 64, "batch_size": 16, "validation": 0.1, "schedule": "constant"}
CHANGES = [
    ("model", "LeNet4"),
    ("options", {"pooling": "average"}),
    ("weights", "fan_in"),
    ("init", "bundled"),
    ("pictures", "whole"),
    ("limit", 40),
    ("distortion", None),
    *((f"distortion.{limit.name}", 0.5) for limit in fields(Distortion)),
    ("fade", 0),
    ("non_characters", 0.5),
    ("shuffle", False),
    ("loss", "rbf_mse"),
    ("temperature", 8),
    ("rubbish", 1),
    ("l2", 0.1),
    ("optimizer", "sgd"),
    ("schedule", "one_cycle"),
    ("lr", 0.005),
    ("momentum", 0.5),
    ("weight_decay", 1),
    ("batch_size", 12),
    ("epochs", 3),
    ("seed", 1),
]
TESTED_BELOW = {"name", "about", "data", "label_column", "validation", "lines", "compose"}


@pytest.fixture
def weights(train, few, monkeypatch):
    """Of a short run. Its chunks are small, since the distortion fades from one to the next."""
    monkeypatch.setattr("lenet.training.batches.CHUNK", 8)
    data = replace(few, test=few.test[:10])

    def call(**changes):
        model = train(data=data, **{**BASE, **changes}).model
        return torch.nn.utils.parameters_to_vector(model.parameters())

    return call


def differ(a, b):
    return a.shape != b.shape or (a - b).abs().max() > 1e-3  # more than another back end's rounding


def test_every_field_is_tested():
    tested = {name.partition(".")[0] for name, _ in CHANGES} | TESTED_BELOW
    assert tested == {field.name for field in fields(Recipe)}


def test_each_setting_changes_the_weights(weights):
    usual = weights()
    assert torch.equal(weights(), usual)
    assert [name for name, value in CHANGES if not differ(weights(**{name: value}), usual)] == []


@pytest.mark.parametrize("recipe", ["mlp", "paper"])
def test_every_optimiser_decays_the_weights(weights, recipe):
    assert weights(recipe=recipe, weight_decay=1).norm() < 0.999 * weights(recipe=recipe).norm()


def test_the_settings_that_leave_the_weights_alone(train, small_idx):
    recipe = replace(lenet.RECIPES["default"], data=str(small_idx))
    run = train(data=None, recipe=recipe, name="mine", about="my own", validation=0.5)
    assert run.folder.name.startswith("mine-")
    assert run.metrics["recipe"]["about"] == "my own"
    assert (run.metrics["train_samples"], run.metrics["test_samples"]) == (300, 300)


def test_the_number_of_lines_is_obeyed_up_to_the_limit(few, monkeypatch):
    monkeypatch.setattr("lenet.reading.line_sets.TEST_LINES", 5)
    for limit, count in ((None, 30), (20, 20)):
        recipe = replace(lenet.RECIPES["lines"], lines=30, limit=limit, validation=0.1)
        splits = Run.start(recipe, Team(torch.device("cpu")), dataset=few).splits
        assert (len(splits.train), len(splits.validation)) == (count, count // 10)


def test_compose_overrules_the_judgement_and_is_remembered(train, few, monkeypatch):
    monkeypatch.setattr("lenet.reading.line_sets.TEST_LINES", 5)
    np.savez("a.npz", x=few.train.pictures[:50, 0], y=few.train.labels[:50])
    for compose, count in ((None, 5), (False, 10)):
        run = train(data="a.npz", recipe="swept", compose=compose, limit=8, plain=True)
        assert (
            run.metrics["test_samples"]
            == len(evaluation_set(lenet.load(run.folder)).samples)
            == count
        )


def test_the_label_column_is_obeyed_and_remembered(train, few, tmp_path):
    header = ",".join(["parity", "digit", *(f"pixel{i}" for i in range(784))])
    some = few.train[:60]
    table = np.column_stack([some.labels % 2, some.labels, some.pictures.flatten(1)])
    np.savetxt(tmp_path / "a.csv", table, "%d", ",", header=header, comments="")
    run = train(data="a.csv", label_column="parity")
    assert run.model.classes == ("0", "1")
    assert lenet.evaluate(run.folder) == run.metrics["test_error"]


@pytest.mark.parametrize(
    "settings", [{"options": {"output": "one_of_n"}}, {"model": "ModernLeNet"}], ids=str
)
def test_the_loss_follows_the_output(few, tmp_path, settings):
    recipe = replace(lenet.RECIPES["default"], epochs=6, batch_size=16, **settings)
    metrics = Run.start(recipe, Team(torch.device("cpu")), tmp_path, dataset=few).train()
    assert metrics["recipe"]["loss"] == "softmax_cross_entropy"
    assert metrics["test_error"] < 0.2


def test_an_rbf_network_on_a_recipe_for_logits(train):
    metrics = train("LeNet5", recipe="lenet4", epochs=6, batch_size=16).metrics
    assert (metrics["recipe"]["loss"], metrics["test_error"] < 0.2) == ("rbf_map", True)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"weights": "wdie"}, "did you mean wide?"),
        ({"recipe": "lenet6"}, "no recipe 'lenet6'"),
        ({"learning_rate": 0.1}, "no setting 'learning_rate'"),
        ({"epochs": 1.5}, "a whole number"),
        ({"epochs": True}, "a whole number"),
        ({"lr": -1}, "a positive number"),
        ({"l2": float("nan")}, "a number from 0"),
        ({"shuffle": "no"}, "True or False"),
        ({"name": "../up"}, "name a folder"),
        ({"distortion": Distortion(shift=-1)}, "shift is -1"),
        ({"distortion": Distortion(mirror=2)}, "a share from 0 to 1"),
        ({"recipe": "swept", "distortion.mirror": 0.5}, "a mirrored line"),
        ({"recipe": "hmax", "options": {"pooling": "mean"}}, "max or average, not 'mean'"),
        ({"recipe": "hmax", "options": {"prototypes": 0}}, "at least one feature"),
        ({"options": {"polling": "max"}}, "'polling'"),
        ({"options": {"pooling": torch.nn.ReLU}}, "only numbers and text"),
        ({"loss": "softmax_cross_entropy"}, "gives distances"),
        ({"model": "ModernLeNet", "loss": "rbf_map"}, "gives logits"),
        ({"model": "ModernLeNet", "recipe": "paper"}, "Levenberg-Marquardt needs"),
        ({"model": "ModernLeNet", "recipe": "reader"}, "no class for non-characters"),
        ({"model": "ModernLeNet", "rubbish": 4}, "rubbish=... would be ignored"),
        ({"recipe": "lenet4", "temperature": 2}, "temperature=... would be ignored"),
        ({"recipe": "paper", "fade": 1}, "fade=... would be ignored"),
        ({"recipe": "paper", "momentum": 0.5}, "momentum=... would be ignored"),
        ({"momentum": 1}, "less than 1"),
        ({"init": "bundled", "weights": "small"}, "weights=... would be ignored"),
        (
            {"model": lenet.models.LeNet5(), "options": {"sparse": 0}},
            "options=... would be ignored",
        ),
        ({"model": lenet.models.LeNet5("ab")}, "has 2 outputs"),
        ({"model": lenet.models.LeNet5}, "an instance"),
        ({"model": lenet.models.LeNet5().requires_grad_(False)}, "no parameter to train"),
        ({"lines": 100}, "lines=... would be ignored"),
        ({"recipe": "lines", "lines": 0}, "a whole number from 1"),
        ({"compose": True}, "compose=... would be ignored"),
        ({"recipe": "lines", "compose": False}, "have classes, not texts"),
        ({"loss": "string"}, "swept along a line"),
        ({"model": "LineReader"}, "recipe='lines'"),
        ({"recipe": "lines", "data": None, "label_column": "a"}, "would be ignored"),
        ({"recipe": "lines", "model": lenet.models.LineReader("ab")}, "no class for '0'"),
        ({"device": "abacus"}, "device='cpu'"),
    ],
)
def test_what_cannot_work_is_refused_in_pythons_terms(train, tmp_path, settings, cause):
    with pytest.raises(LenetError) as refusal:
        train(**settings)
    assert cause in str(refusal.value)
    assert "--" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_a_share_is_refused_where_the_data_have_their_own_validation_split(train, few):
    data = replace(few, train=few.train[:100], validation=few.train[100:130])
    assert len(train(data=data).splits.validation) == 30
    with pytest.raises(LenetError, match="would be ignored"):
        train(data=data, validation=0.2)
