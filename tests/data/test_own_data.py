"""`lenet train` and `lenet eval` on data that is not MNIST."""

import json
from dataclasses import replace

import pytest
import torch

import lenet
from lenet.data.matching import zoomed
from lenet.data.retina import resized
from lenet.training.evaluation import error_rate
from lenet.training.initialisation import initial_model
from lenet.training.recipes import RECIPES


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
    write_pair(tmp_path, "t10k", some.pictures, some.labels)
    result = evaluate("--data", tmp_path)
    assert (result["test_samples"], result["test_error"] < 0.05) == (100, True)


def test_characters_are_shown_at_the_size_that_the_model_knows(
    tmp_path, write_pair, mnist, evaluate
):
    some = mnist.test[:300]
    tight = replace(some, pictures=resized(some.pictures[:, 5:23, 5:23], 16))  # as in USPS
    write_pair(tmp_path, "test", tight.pictures, tight.labels)
    result = evaluate("--data", tmp_path)
    assert "Scaling the characters by 0.71" in result["notes"]
    assert result["test_error"] < error_rate(lenet.load(), tight) / 2


def test_zooming_in_crops_the_margin(mnist):
    pictures = mnist.test.pictures[:5]
    assert torch.equal(zoomed(pictures, 28 / 20, 20), pictures[:, 4:24, 4:24])


def test_other_classes_are_named(tmp_path, write_pair, mnist, cli):
    some = mnist.test[100:200]
    write_pair(tmp_path / "fashion-mnist", "t10k", some.pictures, some.labels)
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
    assert "6 of its 30 samples are held out" in err
    assert lenet.load(run).classes == ("cup", "peak", "ring")
    result = evaluate(run)
    assert (result["test_samples"], result["test_error"]) == (6, 0)

    moved = data.rename(tmp_path / "moved")
    assert evaluate(run, "--data", moved)["test_samples"] == 6
    moved.rename(data)
    draw_class(data / "cup/more", "cup", 3)
    status, _, err = cli("eval", run)
    assert (status, "has changed since" in err) == (1, True)


@pytest.mark.parametrize("classes", ["0123456789", "abcdefghij", "xy"])
def test_init_keeps_all_but_the_codes_of_other_classes(classes):
    recipe = replace(RECIPES["default"], init=str(lenet.training.checkpoint.BUNDLED))
    ours, theirs = initial_model(recipe, tuple(classes)).state_dict(), lenet.load().state_dict()
    changed = {name.split(".")[0] for name in ours if not torch.equal(ours[name], theirs[name])}
    assert changed == (set() if classes.isdigit() else {"output"})


def test_init_from_another_network_is_refused(tmp_path, write_csv, mnist, cli):
    data = write_csv(tmp_path / "a.csv", mnist.test[:30])
    flags = ["--recipe", "mlp", "--init", "bundled", "--data", data, "--out", tmp_path / "run"]
    status, _, err = cli("train", *flags)
    assert (status, "--init holds a LeNet5" in err) == (1, True)
