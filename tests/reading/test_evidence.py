"""The bundled reader accepts only what is written."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import lenet
from lenet.pictures.marks import cropped
from tests.reading.pages import CONDITIONS, writing

scan = CONDITIONS["scan"]
FONTS = ["DejaVuSansMono-Bold", "DejaVuSerif-Italic", "cmr10"]  # it compares with none of these


def field(text, font="DejaVuSans", height=40):
    return np.pad(cropped(writing(text, (500, 100), height, font)), 12)


def by_hand(mnist, gaps):
    """The first test digits, 72104, with so many columns of paper between them."""
    digits = [picture[0].numpy() / 255 for picture in mnist.test.pictures[: len(gaps) + 1]]
    parts = [
        np.pad(digit[:, digit.max(0) > 0.2], [(0, 0), (0, gap)])
        for digit, gap in zip(digits, [*gaps, 0], strict=True)
    ]
    return np.pad(np.hstack(parts), 8)


def verdict(ink):
    reading = lenet.read(scan(ink))
    return reading.text, reading.reason


@pytest.mark.parametrize("font", FONTS)
@pytest.mark.parametrize("text", ["17 19.55", "2 4", "35 -6", "11.10", "9081"])
def test_print_has_a_space_where_one_was_typed_and_nowhere_else(text, font):
    assert verdict(field(text, font)) == (text, None)


def test_a_space_on_ruled_paper():
    page = CONDITIONS["pencil on ruled"](writing("17 49.5", (400, 300), 70))
    assert lenet.read(page).text == "17 49.5"


@pytest.mark.parametrize(
    ("gaps", "text", "reason"),
    [
        ((3, 3, 19, 3), "721 04", None),
        ((3, 3, 13, 3), "72104", "spacing"),
        ((12, 14, 12, 15), "72104", None),
    ],
    ids=["wide", "doubtful", "all loose"],
)
def test_gaps_in_handwriting(mnist, gaps, text, reason):
    assert verdict(by_hand(mnist, gaps)) == (text, reason)


@pytest.mark.parametrize("margin", [0, 50, 150], ids=["field", "tall field", "page"])
@pytest.mark.parametrize("text", ["1O5", "2l7", "3o4", "|", "("])
def test_a_printed_lookalike_is_no_digit(text, margin):
    assert verdict(np.pad(field(text), margin))[1] is not None


@pytest.mark.parametrize(
    ("text", "kept"),
    [("853", np.s_[:, 22:]), ("578", np.s_[:, :-19]), ("36", np.s_[21:]), ("251", np.s_[:-20])],
    ids=["left", "right", "top", "bottom"],
)
def test_a_digit_that_an_edge_cuts_is_rejected(text, kept):
    assert verdict(field(text)[kept])[1] == "cut off"


def test_writing_that_only_touches_the_edges_is_accepted():
    assert verdict(cropped(field("8530"))) == ("8530", None)


def test_small_writing_beside_a_number_in_a_field_is_not_dropped():
    ink = writing("93", (150, 100), 60, at=(0.5, 0.35)) + writing(
        "6", (150, 100), 22, at=(0.5, 0.72)
    )
    text, reason = verdict(ink)
    assert reason or "6" in text


def margin_of_a_book(bed):
    page = Image.new("L", (120, 200), 250)
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, bed + 4, 200), 140)
    draw.rectangle((0, 0, bed, 200), 5)
    draw.line((116, 0, 115, 200), 70, 2)
    return page


@pytest.mark.parametrize("bed", [30, 52])
def test_the_edge_of_a_book_is_no_1_and_hides_no_number(bed):
    page = margin_of_a_book(bed)
    assert lenet.read(page).rejected
    ImageDraw.Draw(page).text((bed + 18, 70), "64", 60, font_size=26)
    reading = lenet.read(page)
    assert (reading.text, reading.reason) == ("64", None)


@pytest.mark.parametrize("height", [60, 200])
def test_a_stroke_that_runs_through_the_picture_is_no_1(height):
    ink = np.zeros((height, height))
    ink[:, height * 9 // 20 : height * 11 // 20] = 1
    assert verdict(ink)[1] is not None
