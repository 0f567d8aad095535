from string import punctuation

import numpy as np
import pytest
from scipy import ndimage

from lenet.models import LINE_CLASSES
from lenet.reading.line_sets import made_up
from lenet.reading.synthetic import forms, glyphs
from lenet.reading.synthetic.hand import Hand, Machine
from lenet.reading.synthetic.lines import any_line, composed, lettered
from lenet.reading.synthetic.texts import BY_HAND, IN_PRINT, any_text, label_of


def test_the_seed_decides_the_lines():
    (strips, texts), (again, same), (_, others) = (
        zip(*made_up(any_line, 30, part), strict=True) for part in (0, 0, 1)
    )
    assert texts == same != others
    assert all(map(np.array_equal, strips, again))
    assert {(strip.dtype.name, len(strip)) for strip in strips} == {("uint8", 32)}


def test_the_texts_have_every_class_and_no_other_and_some_are_empty():
    rng = np.random.default_rng(0)
    labels = [label_of(any_text(rng, printed=False, others=0.1)) for _ in range(1000)]
    assert set("".join(labels)) == set(LINE_CLASSES)
    assert "" in labels


def test_every_symbol_of_the_keyboard_is_learnt_unless_it_is_like_a_frame():
    assert set(punctuation) - {*LINE_CLASSES, *BY_HAND, *IN_PRINT} == {"|"}


def test_lettered_lines_follow_the_labels_of_the_data():
    rng = np.random.default_rng(0)
    seen = "".join(lettered("0123456789e-", rng)[1] for _ in range(200))
    assert {"?", "e"} <= set(seen) <= set("0123456789e-?")


@pytest.mark.parametrize(
    ("text", "label"), [("12 500,-", "12500,-"), ("No 7", "?7"), ("$3.5kg", "?3.5?"), ("~", "?")]
)
def test_what_is_no_digit_or_sign_is_labelled_and_not_dropped(text, label):
    assert label_of(text) == label


@pytest.mark.parametrize("kind", ["hand", "type", "dots", "segments"])
def test_every_character_can_be_written_on_the_line(kind):
    rng = np.random.default_rng(0)
    for character in dict.fromkeys(
        [*forms.DIGITS, *forms.SIGNS, *forms.SMALL_LETTERS, *BY_HAND, *IN_PRINT]
    ):
        rows = (Hand(rng) if kind == "hand" else Machine(rng, kind)).write(character).points[:, 1]
        assert rows.min() > -1 and rows.max() < 2


@pytest.mark.parametrize("font", dict.fromkeys(glyphs.FONTS), ids=str)
def test_a_printed_digit_spans_the_line_and_a_point_lies_at_its_foot(font):
    digit, point = (glyphs.printed(character, font)[:, 1] for character in "8.")
    assert (digit.min(), digit.max()) == pytest.approx((0, 1), abs=0.08)
    assert point.mean() == pytest.approx(0.9, abs=0.07)


def test_composed_lines_show_their_texts_in_order():
    """Each character is a diamond, so neighbours can touch only at their tips."""
    diamond = abs(np.indices((28, 28)) - 14).sum(0) <= 11
    pictures, rng = np.uint8([255 * diamond, 128 * diamond]), np.random.default_rng(0)
    for picture, chosen in (composed(pictures, rng) for _ in range(20)):
        ink = 255 - np.asarray(picture)
        cores, count = ndimage.label(ndimage.minimum_filter(ink, 7) > 60)
        found = sorted((np.nonzero(cores == n + 1)[1].mean(), n + 1) for n in range(count))
        assert [ink[cores == n].mean() < 190 for _, n in found] == chosen.tolist()
