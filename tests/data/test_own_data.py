"""`lenet train` and `lenet eval` on data that is not MNIST."""

import json
from dataclasses import replace

import pytest
import torch

import lenet
from lenet.data.retina import resized
from lenet.training.evaluation import error_rate
from lenet.training.recipes import RECIPES
from lenet.training.run import Run
from lenet.training.team import Team

pytestmark = pytest.mark.usefixtures("no_pictures", "trusted_kernels")


@pytest.fixture
def evaluate(cli):
    def call(*arguments):
        status, out, err = cli("eval", *arguments, "--json", "--device", "cpu")
        assert status == 0, err
        return json.loads(out) | {"notes": err}

    return call


def test_a_file_that_is_new_to_the_model_is_scored_whole(tmp_path, write_csv, mnist, evaluate):
    path = write_csv(tmp_path / "a.csv", mnist.test[:200])
    result = evaluate("--data", path)
    assert result["test_samples"] == 200
    assert result["test_error"] == error_rate(lenet.load(), mnist.test[:200])
    assert "scoring all of it" in result["notes"]


def test_test_files_alone_with_some_of_the_classes(tmp_path, write_pair, mnist, evaluate):
    some = mnist.test[(mnist.test.labels == 3) | (mnist.test.labels == 8)][:100]
    write_pair(tmp_path, "t10k", some.pictures[:, 0], some.labels)
    result = evaluate("--data", tmp_path)
    assert (result["test_samples"], result["test_error"] < 0.05) == (100, True)


def test_characters_are_shown_at_the_size_that_the_model_knows(
    tmp_path, write_pair, mnist, evaluate
):
    some = mnist.test[:300]
    tight = replace(some, pictures=resized(some.pictures[..., 5:23, 5:23], (16, 16)))  # as in USPS
    write_pair(tmp_path, "test", tight.pictures[:, 0], tight.labels)
    result = evaluate("--data", tmp_path)
    assert "In 300 of 300 pictures, the character was found, centred and scaled" in result["notes"]
    model = lenet.load()
    unscaled = model(lenet.present(tight.pictures, model.retina)).argmin(1) != tight.labels
    assert result["test_error"] == error_rate(model, tight) < unscaled.float().mean() / 2


def test_other_classes_are_named(tmp_path, write_pair, mnist, cli):
    some = mnist.test[100:200]
    write_pair(tmp_path / "fashion-mnist", "t10k", some.pictures[:, 0], some.labels)
    status, out, err = cli("eval", "--data", tmp_path)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert "do not include 10 of the 10" in err
    assert "'T-shirt/top'" in err


def test_own_pictures_from_trained_weights(tmp_path, draw_class, cli, evaluate):
    data, run = tmp_path / "shapes", tmp_path / "run"
    for shape in ("ring", "peak", "cup"):
        draw_class(data / shape, shape, 10)
    flags = ["--init", "bundled", "--epochs", 3, "--batch-size", 4, "--plain", "--device", "cpu"]
    status, _, err = cli("train", "--data", data, "--out", run, *flags)
    assert status == 0
    assert "6 to test (held out" in err
    assert lenet.load(run).classes == ("cup", "peak", "ring")
    result = evaluate(run)
    assert (result["test_samples"] + result["test_repeats"], result["test_error"]) == (6, 0)

    moved = data.rename(tmp_path / "moved")
    assert evaluate(run, "--data", moved)["test_samples"] == result["test_samples"]
    moved.rename(data)
    draw_class(data / "cup/more", "cup", 3)
    assert "which it was trained on" in evaluate(run)["notes"]


@pytest.mark.parametrize("classes", ["0123456789", "abcdefghij", "xy"])
def test_init_keeps_all_but_the_codes_of_other_classes(mnist, classes):
    some = mnist.test[mnist.test.labels < len(classes)][:50]
    data = replace(mnist, classes=tuple(classes), train=some, test=some)
    recipe = replace(RECIPES["default"], init="bundled")
    run = Run.start(recipe, Team(torch.device("cpu")), dataset=data)
    ours, theirs = run.model.state_dict(), lenet.load().state_dict()
    changed = {name.split(".")[0] for name in ours if not torch.equal(ours[name], theirs[name])}
    assert changed == (set() if classes.isdigit() else {"output"})


def test_init_from_another_network_is_refused(tmp_path, write_csv, mnist, cli):
    data = write_csv(tmp_path / "a.csv", mnist.test[:30])
    flags = ["--recipe", "mlp", "--init", "bundled", "--data", data, "--out", tmp_path / "run"]
    status, _, err = cli("train", *flags)
    assert (status, "--init holds a LeNet5" in err) == (1, True)


def test_training_samples_are_recognised_one_by_one(tmp_path, write_csv, mnist, cli, evaluate):
    data, run = write_csv(tmp_path / "train.csv", mnist.test[:200]), tmp_path / "run"
    cli("train", "--data", data, "--out", run, "--epochs", 2, "--validation", 0, "--device", "cpu")
    metrics = json.loads((run / "metrics.json").read_text())
    assert (metrics["train_samples"], metrics["test_samples"]) == (160, 40)
    assert evaluate(run, "--data", data)["test_error"] == metrics["test_error"]

    # Reversed, without its first row, which was trained on or held out, and with five new ones.
    copy = write_csv(tmp_path / "copy.csv", mnist.test[torch.arange(204, 0, -1)])
    result = evaluate(run, "--data", copy)
    assert (result["test_samples"], result["test_repeats"]) in [(45, 159), (44, 160)]
    assert f"Left out: {result['test_repeats']} of 204" in result["notes"]


def test_the_bundled_weights_know_their_training_digits(tmp_path, write_csv, mnist, evaluate):
    result = evaluate("--data", write_csv(tmp_path / "a.csv", mnist.train[:120]))
    assert 100 < result["test_repeats"] == 120 - result["test_samples"]


def test_a_test_split_that_repeats_training_samples(tmp_path, write_csv, mnist, cli, evaluate):
    write_csv(tmp_path / "train.csv", mnist.test[:100])
    write_csv(tmp_path / "test.csv", mnist.test[70:150])
    run = tmp_path / ".run"
    flags = ["--epochs", 1, "--validation", 0, "--device", "cpu"]
    _, out, err = cli("train", "--data", tmp_path, "--out", run, *flags)
    assert "30 test samples that repeat training samples" in err
    assert "of 50 samples" in out
    assert evaluate(run)["test_samples"] == 50
    status, _, err = cli("eval", run, "--data", tmp_path / "train.csv")
    assert (status, "trained on all 100 samples" in err) == (1, True)
