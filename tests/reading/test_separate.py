"""Networks of single characters, and the synthetic samples and thresholds that they reject by."""

import numpy as np
import pytest
import torch

import lenet
from lenet.functional import NO_CHARACTER
from lenet.models import checkpoint
from lenet.reading.reader import read_samples
from lenet.reading.synthetic.non_characters import synthesise
from lenet.scoring import calibrate
from tests.reading.pages import writing


@pytest.fixture(scope="module")
def lenet5():
    return lenet.load()


def test_separated_characters_are_read_line_by_line(lenet5):
    reading = lenet.read(writing("204     68\n953", height=60), lenet5)
    assert (reading.text, reading.rejected) == ("204 68\n953", False)
    assert 0.5 < reading.confidence < reading.lines[0].confidence <= 1


@pytest.mark.parametrize("gap", [np.s_[178:182], np.s_[:, 238:242]], ids=["across", "down"])
def test_a_broken_character_is_read_whole(gap, lenet5):
    ink = writing("8")
    ink[gap] = 0
    assert lenet.read(ink, lenet5).text == "8"


@pytest.mark.parametrize(("text", "signs"), [("3.2", 1), ("-20,5", 2), (".5", 1)])
def test_a_sign_that_the_network_lacks_rejects_the_line(text, signs, lenet5):
    reading = lenet.read(writing(text), lenet5)
    assert reading.text == "".join(filter(str.isdigit, text))
    assert (reading.reason, len(reading.punctuation)) == ("punctuation", signs)


@pytest.mark.parametrize(("shade", "at"), [(0.14, 0.2), (1, 0)], ids=["pale", "cut"])
def test_a_line_that_is_passed_over_rejects_the_reading(shade, at, lenet5):
    page = writing("204", height=60) + shade * writing("953", height=60, at=(0.5, at))
    reading = lenet.read(1 - page, lenet5)
    assert (reading.lines[1].text, reading.lines[0].reason) == ("204", "passed over")


def test_a_printed_space_is_kept(lenet5):
    assert lenet.read(writing("27 39", height=60), lenet5).text == "27 39"


def test_a_pattern_checks_the_line(lenet5):
    reasons = [lenet.read(writing("20"), lenet5, pattern=p).reason for p in (r"\d\d", r"\d")]
    assert reasons == [None, "pattern"]


def test_the_bundled_weights_accept_digits_and_reject_their_pieces(mnist):
    model, made = lenet.load(), synthesise(mnist.test[:1000], mnist.classes, 200, seed=1)
    wrong = made[made.labels == NO_CHARACTER]
    assert len(wrong) == 200
    assert np.mean([r.rejected for r in read_samples(wrong, model)]) > 0.8
    assert np.mean([r.rejected for r in read_samples(mnist.test[-1000:], model)]) < 0.02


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
