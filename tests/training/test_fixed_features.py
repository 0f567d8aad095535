"""Runs of the networks whose features are organised without labels."""

from dataclasses import replace

import onnxruntime
import pytest
import torch
from torch.testing import assert_close

import lenet
from lenet.data.dataset import Samples
from lenet.models.neocognitron import CCells, SCells
from lenet.scoring import best_and_gap, penalties_of

SMALL = {"neocognitron": {"planes": 8}, "hmax": {"prototypes": 100}}


@pytest.fixture(params=SMALL)
def small(request, train, few_lessons):
    settings = {"recipe": request.param, "options": SMALL[request.param], "limit": 200}
    return lambda **changes: train(**settings | changes)


def features(run):
    return dict(run.model.named_buffers())


def test_the_features_depend_on_the_seed_and_on_no_label_or_test_picture(small, few):
    usual = features(small())
    relabelled = Samples(few.train.pictures, (few.train.labels + 1) % 10)
    assert_close(features(small(data=replace(few, train=relabelled, test=few.test[:9]))), usual)
    with pytest.raises(AssertionError):
        assert_close(features(small(seed=1)), usual)


def test_a_run_resumes_loads_starts_another_and_exports(small, interrupt, few, tmp_path):
    whole = small(epochs=2)
    interrupt(1)
    with pytest.raises(KeyboardInterrupt):
        small(epochs=2, out="cut")
    resumed = lenet.train(data=few, resume="cut", device="cpu")
    assert_close(lenet.load(resumed).state_dict(), whole.model.state_dict(), rtol=0, atol=0)
    assert_close(features(small(init=whole, seed=1)), features(whole))

    lenet.export_onnx(lenet.load(whole), tmp_path / "a.onnx")
    x = lenet.present(few.test.pictures[:30], whole.model.retina)
    (scores,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"input": x.numpy()})
    assert_close(torch.from_numpy(scores), whole.model(x).detach(), rtol=0, atol=1e-3)
    assert scores.std() > 0.01


def test_starting_from_another_run_names_its_features_and_refuses_other_pooling(train, capsys):
    settings = {"recipe": "hmax", "options": {"prototypes": 20}, "limit": 30}
    first = train(**settings | {"limit": 20})
    train(**settings, init=first)
    assert "on 20 pictures before this run; a fresh network would get 30" in capsys.readouterr().err
    with pytest.raises(lenet.LenetError, match="pooling='average'"):
        train(**settings, **{"options.pooling": "average"}, init=first)


def test_few_good_digits_are_rejected_though_the_training_samples_are_fitted(small, few):
    model = small(epochs=4).model
    best, gap = best_and_gap(penalties_of(model, few.test.pictures))
    rejected = (best > model.thresholds["distance"]) | (gap < model.thresholds["gap"])
    assert rejected.float().mean() < 0.04


def test_the_cells_organise_in_a_network_of_ones_own(train):
    layers = SCells(1, 8), CCells(), torch.nn.Flatten(), torch.nn.Linear(8 * 12 * 12, 10)
    run = train(torch.nn.Sequential(*layers), epochs=4, batch_size=16)
    assert run.metrics["test_error"] < 0.25
    assert_close(lenet.load(run).state_dict(), run.model.state_dict())
