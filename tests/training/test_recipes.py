from dataclasses import replace

import pytest
import torch

import lenet
from lenet.data.augment import Inputs
from lenet.data.dataset import Dataset, Samples
from lenet.data.distortion import Distortion
from lenet.data.retina import present
from lenet.models import BoostedLeNet4
from lenet.training import boosting
from lenet.training.recipes import RECIPES, default, paper, perceptron
from lenet.training.run import Run
from lenet.training.team import Team

pytestmark = pytest.mark.usefixtures("trusted_kernels")

CPU = Team(torch.device("cpu"))
SHORTER = {  # for the networks whose epochs are slow
    "neocognitron": {"epochs": 1},
    "hmax": {"epochs": 1},
    "alexnet": {"epochs": 2, "options": {"dropout": 0}},
}


def train(recipe, dataset, folder, **changes):
    return Run.start(replace(recipe, **changes), CPU, folder, dataset=dataset).train(quiet=True)


@pytest.mark.parametrize("name", [n for n, r in RECIPES.items() if r.loss != "string"])
def test_every_recipe_learns(few, tmp_path, request, name):
    if name == "neocognitron":
        request.getfixturevalue("few_lessons")
    recipe = RECIPES[name]
    if recipe.schedule == "paper":  # on so few samples it would die down before learning began
        recipe = replace(recipe, schedule="constant")
    metrics = train(recipe, few, tmp_path, batch_size=16, **SHORTER.get(name, {"epochs": 6}))
    assert metrics["test_error"] < 0.35  # chance is 0.9


def test_photographs_are_mirrored_and_writing_only_on_request(few):
    alexnet = RECIPES["alexnet"]

    def mirror(dataset, **chosen):
        run = Run.start(replace(alexnet, **chosen), CPU, dataset=dataset)
        assert ("mirrored" in run.notes[-1]) == bool(run.recipe.distortion.mirror)
        return run.recipe.distortion.mirror

    photos = replace(few, characters=False)
    assert [mirror(photos), mirror(few), mirror(few, distortion=alexnet.distortion)] == [
        0.5,
        0,
        0.5,
    ]


def test_the_papers_recipe_works_one_sample_at_a_time(few, tmp_path):
    metrics = train(paper, few, tmp_path, epochs=4, batch_size=1, schedule="constant")
    assert metrics["test_error"] < 0.35


def test_the_default_recipe_reaches_its_error(mnist, tmp_path):
    metrics = train(default, mnist, tmp_path, epochs=2, limit=20_000)
    assert metrics["test_error"] < 0.029  # seeds give 2.4% to 2.8%


def test_the_initial_weights_have_the_recipes_range(few):
    def start(**changes):
        return Run.start(replace(default, **changes), CPU, dataset=few).model

    limits = {"fan_in": 0.05, "wide": (3 / 400) ** 0.5, "he": (6 / 400) ** 0.5, "small": 0.05}
    for weights, limit in limits.items():
        assert 0.99 * limit < start(weights=weights).c5[0].weight.abs().max() <= limit
    model = start(weights="paper")
    c3 = model.c3[0].weight
    for weight, fan_in in ((c3[:18], 75), (c3[-6:], 150), (model.c5[0].weight, 400)):
        assert 0.9 * 2.4 / fan_in < weight.abs().max() <= 2.4 / fan_in


def logic_gate(outputs):
    pictures = torch.zeros(4, 1, 28, 28, dtype=torch.uint8)
    pictures[[2, 3], 0, 5, 5] = pictures[[1, 3], 0, 20, 20] = 255
    samples = Samples(pictures, torch.tensor(outputs))
    return Dataset("gate", ("0", "1"), samples, samples)


def test_the_perceptron_stops_on_separable_data(tmp_path):
    gate = logic_gate([0, 0, 0, 1])
    metrics = train(perceptron, gate, tmp_path, epochs=200, lr=2, schedule="constant")
    assert metrics["epochs"] < 200
    assert metrics["outcome"] == "every sample is beyond the margin"
    model = lenet.load(tmp_path)
    fired = model(present(gate.test.pictures, model.retina)) > 0
    assert fired.tolist() == [[True, False]] * 3 + [[False, True]]


def test_the_perceptron_says_that_it_cannot_do_xor(tmp_path):
    metrics = train(perceptron, logic_gate([0, 1, 1, 0]), tmp_path, epochs=30, lr=2)
    assert metrics["epochs"] == 30
    assert metrics["test_error"] >= 0.25
    assert "may not be separable" in metrics["outcome"]


def test_filtering_gives_half_wrong_and_then_only_disagreements(few, trained_run):
    first, second = lenet.load(trained_run), lenet.load()
    inputs, labels = Inputs(few.train.pictures, first.retina), few.train.labels
    recipe = replace(RECIPES["boosted"], batch_size=16)

    def guesses(nets):
        batches = list(boosting.filtered(nets, recipe, inputs, labels, epoch=0))
        x = torch.cat([inputs(batch.indices, batch.warps) for batch in batches])
        assert len(x) == len(labels)
        return torch.cat([batch.labels for batch in batches]), *(net(x).argmin(1) for net in nets)

    truth, guess = guesses([first])
    assert int((truth != guess).sum()) == len(labels) // 2
    _, guess, other = guesses([first, second])
    assert (guess != other).all()


def test_boosting_stops_cleanly_when_patterns_run_short(few, tmp_path):
    easy = replace(few, train=few.train[:30])
    changes = {"distortion": Distortion(), "epochs": 25, "batch_size": 10}
    metrics = train(RECIPES["boosted"], easy, tmp_path, **changes)
    assert "patterns ran short for net 2" in metrics["outcome"]
    model, x = lenet.load(tmp_path), torch.randn(2, 1, 32, 32)
    assert torch.equal(model(x), model.net1(x))


def test_eval_says_that_boosting_was_cut_short(cli, few, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(boosting, "filtered", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(RECIPES["boosted"], few, tmp_path, epochs=2)
    assert "unfinished, at epoch 2 of 6" in cli("eval", tmp_path)[2]


def test_the_shortcut_asks_the_other_nets_only_when_unsure():
    model, x = BoostedLeNet4(), torch.randn(10, 1, 32, 32)
    with torch.no_grad():
        leads = -model.net1(x).topk(2).values.diff()[:, 0]
        sure = leads >= leads.sort().values[3]
        scores, cost = model.shortcut(x, confident=float(leads.sort().values[3]))
        torch.testing.assert_close(scores, torch.where(sure[:, None], model.net1(x), model(x)))
    assert cost == pytest.approx(1 + 2 * 0.3)
