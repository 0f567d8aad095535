import csv
import shutil
from dataclasses import replace

import pytest
import torch

from lenet.experiments import CLAIMS, TABLE, measures, runs
from lenet.training.recipes import RECIPES
from lenet.training.run import Run

pytestmark = pytest.mark.usefixtures("no_pictures")
FEWER_FEATURES = {"Neocognitron": {"planes": 8}, "HMAX": {"prototypes": 40}}


@pytest.fixture(autouse=True)
def quick_starts(monkeypatch):
    """A run of one step would spend its time on compiling kernels and on whitening features."""
    start = Run.start

    def quickly(recipe, *arguments, **settings):
        options = recipe.options | FEWER_FEATURES.get(recipe.model, {})
        return start(replace(recipe, options=options), *arguments, plain=True, **settings)

    monkeypatch.setattr(Run, "start", quickly)


def as_csv(path, samples, names):
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["label", *(f"pixel{i}" for i in range(784))])
        for picture, label in zip(samples.pictures, samples.labels, strict=True):
            rows.writerow([names[label], *picture.flatten().tolist()])
    return path


def test_everything_is_reported_and_nothing_is_trained_twice(cli, mnist, tmp_path, monkeypatch):
    monkeypatch.setattr("lenet.reading.line_sets.TEST_LINES", 10)
    digits = as_csv(tmp_path / "digits.csv", mnist.train[:120], "0123456789")
    letters = as_csv(tmp_path / "letters.csv", mnist.train[:120], "0Oo1lIabcd")
    flags = ["--seeds", 1, "--epochs", 1, "--limit", 80, "--out", tmp_path / "out"]
    flags += [f"--data=emnist={letters}"]
    flags += [f"--data={name}={digits}" for name in ("mnist", "usps", "fashion-mnist", "cifar10")]
    status, text, _ = cli("reproduce", *flags)
    assert status == 0
    saved = tmp_path / "out" / "results-epochs1-limit80-seeds1.md"  # never the full report's name
    assert text == saved.read_text("utf-8")
    assert all(f"\n| {size} | " in text for size in (5, 10, 20, 40, 80))
    assert all(f"| `{name}` |" in text for name in [*TABLE, "O", "l"])
    assert text.count("\n## ") == 1 + len(CLAIMS)
    assert "not the full recipes: epochs = 1" in text
    assert len(list((tmp_path / "out" / "images-epochs1-limit80-seeds1").glob("*.png"))) == 4

    monkeypatch.setattr(Run, "train", lambda *_, **__: pytest.fail("trained again"))
    status, again, _ = cli("reproduce", "lenet1", "pooling", *flags)
    assert status == 0
    assert set(again.splitlines()) <= set(text.splitlines())
    assert text == saved.read_text("utf-8")


def test_absent_data_costs_only_the_results_that_need_it(cli, mnist, tmp_path):
    digits = as_csv(tmp_path / "digits.csv", mnist.train[:60], "0123456789")
    flags = ["--epochs", 1, "--out", tmp_path, f"--data=mnist={digits}", "--data=usps=nowhere"]
    status, text, message = cli("reproduce", "lecun89", "lenet1", *flags)
    assert status == 1
    assert "`lenet1`" in text
    assert "over 3 seeds" in text
    assert [path.name for path in tmp_path.glob("*.md")] == [
        "results-lecun89-lenet1-epochs1-partial.md"
    ]
    assert "lecun89 is left out" in message.splitlines()[-1]


def test_the_table_has_every_recipe_but_the_readers():
    assert set(RECIPES) - set(TABLE) == {"reader", "lines"}


def test_rejection_takes_the_closest_calls_first():
    penalties = torch.tensor([[0, 9.0], [0, 1], [0, 2], [0, 5], [0, 7]])
    labels = torch.tensor([0, 0, 1, 0, 0])
    curve = measures.error_against_rejection(penalties, labels)
    assert curve.tolist() == [1 / 5, 1 / 4, 0, 0, 0]
    assert measures.rejection_to_reach(0.005, penalties, labels) == 2 / 5


def test_auroc_counts_a_tie_as_half():
    assert measures.auroc(torch.tensor([1.0, 2]), torch.tensor([2.0, 3])) == 3.5 / 4


def test_a_share_above_a_quantile_leaves_out_a_tie():
    low, high = torch.tensor([1.0, 2, 3]), torch.tensor([0.0, 2, 2.5, 9])
    assert measures.share_above(0.5, low, high) == 2 / 4


def test_the_steps_to_a_goal_are_read_where_the_curve_first_crosses_it():
    steps = [10, 30, 50, 70]
    assert measures.first_below(0.25, steps, [0.9, 0.5, 0.0, 0.5]) == 40
    assert measures.first_below(0.25, steps, [0.1, 0.5, 0.0, 0.5]) == 10
    assert measures.first_below(0.25, steps, [0.9, 0.5, 0.3, 0.3]) is None


def test_a_learning_curve_has_each_epochs_error_at_its_middle(trained_run, mnist):
    steps, errors = runs.Result(trained_run, mnist).learning_curve
    assert steps == [64, 192]  # 4,096 samples in batches of 32
    assert 0.5 > errors[0] > errors[1] > 0


def test_a_rival_is_never_the_samples_own_class():
    penalties = torch.tensor([[0.0, 1, 2], [0, 2, 1], [1, 0, 2], [5, 0, 9]])
    assert measures.rival_among([0, 1], 0, penalties, torch.tensor([0, 0, 0, 1])) == 2 / 3


def test_runs_made_by_other_code_or_on_other_data_are_not_reused(cli, mnist, tmp_path, monkeypatch):
    digits = as_csv(tmp_path / "digits.csv", mnist.train[:60], "0123456789")
    flags = ["lenet1", "--epochs", 1, "--seeds", 1, "--out", tmp_path, f"--data=mnist={digits}"]
    package = tmp_path / "lenet"
    shutil.copytree(runs.PACKAGE / "functional", package / "functional")
    monkeypatch.setattr(runs, "PACKAGE", package)
    monkeypatch.setattr(runs, "code_digest", runs.code_digest.__wrapped__)

    def trains():
        return "Training" in cli("reproduce", *flags)[2]

    assert [trains(), trains()] == [True, False]
    with (package / "functional" / "squash.py").open("a") as file:
        file.write("A = 2")
    assert trains()
    as_csv(digits, mnist.train[1:61], "0123456789")
    assert trains()
