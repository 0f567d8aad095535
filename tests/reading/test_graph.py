"""Cutting and joining, and the synthetic samples and thresholds that make them work."""

import numpy as np
import pytest
import torch
from scipy import ndimage

import lenet
from benchmarks.reading import compose
from lenet.data.non_characters import synthesise
from lenet.data.offcuts import side_by_side
from lenet.functional import NO_CHARACTER
from lenet.models import checkpoint
from lenet.pictures.marks import EIGHT_WAYS, cropped
from lenet.reading.graph import Graph
from lenet.reading.lines import lines_of
from lenet.reading.reader import read_samples
from lenet.scoring import calibrate
from tests.reading.pages import writing


def marks(ink):
    return ndimage.label(ink > 0.5, EIGHT_WAYS)[1]


def joined(text):
    inks = [cropped(writing(digit, height=60)) for digit in text]
    return np.pad(side_by_side(inks, [-2] * (len(text) - 1), [0] * len(text)).max(0), 20)


@pytest.mark.parametrize("text", ["00", "358", "2604"])
def test_touching_digits_are_cut_apart(text):
    assert marks(joined(text)) == 1
    assert lenet.read(joined(text)).text == text


@pytest.mark.parametrize("gap", [np.s_[178:182], np.s_[:, 238:242]], ids=["across", "down"])
@pytest.mark.parametrize("digit", "08")
def test_broken_strokes_are_joined(digit, gap):
    ink = writing(digit)
    ink[gap] = 0
    assert marks(ink) > 1
    assert lenet.read(ink).text == digit


def test_strings_of_handwritten_digits(mnist):
    rng = np.random.default_rng(1)
    made = [compose(mnist.test, 5, 1 / 3, rng) for _ in range(30)]
    assert sum(lenet.read(picture).text == text for picture, text in made) >= 26


def test_a_search_that_runs_out_of_effort_still_ends_in_a_reading():
    (line,) = lines_of(joined("2604"))
    lazy, keen = Graph(line, lenet.load()), Graph(line, lenet.load())
    assert len(lazy.reading(effort=0)) < len(keen.reading(effort=10_000)) == 4
    assert lazy.scored < keen.scored / 4


def test_the_bundled_weights_accept_digits_and_reject_their_pieces(mnist):
    model, made = lenet.load(), synthesise(mnist.test[:1000], mnist.classes, 200, seed=1)
    wrong = made.pictures[made.labels == NO_CHARACTER].numpy()
    assert len(wrong) == 200
    assert np.mean([r.rejected for r in read_samples(wrong, model)]) > 0.8
    assert np.mean([r.rejected for r in read_samples(mnist.test.pictures.numpy(), model)]) < 0.02


def test_the_seed_fixes_what_is_synthesised(mnist):
    first, again, other = (synthesise(mnist.train[:50], mnist.classes, 10, s) for s in (0, 0, 1))
    assert torch.equal(first.pictures, again.pictures)
    assert not torch.equal(first.pictures, other.pictures)


def test_the_bundled_checkpoint_has_thresholds_and_no_training_record():
    model, training = checkpoint.read(None)
    assert not training
    assert 0 < model.thresholds["typical"] < model.thresholds["distance"]


def test_each_threshold_rejects_for_its_own_reason(mnist):
    model, picture = lenet.load(), mnist.test.pictures[0]
    (character,) = lenet.read(picture, model, single=True).characters
    (_, best), (_, second), _ = character.candidates
    for distance, gap, reason in [
        (best + 1, second - best - 1, None),
        (best - 1, 0, "no character"),
        (best + 1, second - best + 1, "close call"),
    ]:
        model.thresholds = {"distance": distance, "gap": gap}
        reading = lenet.read(picture, model, single=True)
        assert (reading.text, reading.reason) == ("7", reason)


def test_thresholds_reject_few_and_are_lenient_when_samples_are_few():
    penalties = torch.rand(5000, 10)
    limits, best = calibrate(penalties), penalties.amin(1)
    assert int((best > limits["distance"]).sum()) == 40
    assert calibrate(penalties[:10])["distance"] > best[:10].max()
