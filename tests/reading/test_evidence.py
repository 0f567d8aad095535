"""The bundled reader accepts only what is written."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import lenet
from lenet.pictures.marks import cropped
from lenet.pictures.typefaces import FOLDER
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


@pytest.mark.parametrize("font", ["DejaVuSerif", "STIXGeneral"])
@pytest.mark.parametrize("text", ["23 - 45", "4 + 5", "6 / 8"])
def test_a_sign_keeps_the_spaces_round_it(text, font):
    assert verdict(field(text, font)) == (text, None)


@pytest.mark.parametrize("text", ["23-45", "20:35", "4,893"])
def test_the_room_round_a_sign_in_fixed_width_type_is_no_space(text):
    assert verdict(field(text, "DejaVuSansMono")) == (text, None)


@pytest.mark.parametrize("degrees", [-10, 12])
def test_tilted_print_keeps_its_space(degrees):
    tilted = ndimage.rotate(field("25 40", "DejaVuSerif", 28), degrees, order=1)
    assert verdict(tilted) == ("25 40", None)


@pytest.mark.parametrize("text", ["7", "58"])
def test_an_underline_is_no_writing(text):
    ink = field(text, height=30)
    ink[-8:-6, 10:-10] = 1
    assert verdict(ink) == (text, None)


@pytest.mark.parametrize("text", ["2851", "615"])
def test_small_print_is_not_taken_for_letters(text):
    picture = Image.new("L", (44, 27), 255)
    font = ImageFont.truetype(FOLDER / "STIXGeneral.ttf", 14)
    ImageDraw.Draw(picture).text((22, 13), text, 0, font, "mm")
    reading = lenet.read(picture)
    assert (reading.text, reading.reason) == (text, None)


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
    ("letters", "digits", "font"),
    [("3l7", "317", "STIXGeneral"), ("5o", "50", "DejaVuSansMono"), ("9g", "99", FONTS[1])],
)
def test_a_letter_with_a_digits_shape_is_known_by_its_place(letters, digits, font):
    assert verdict(field(letters, font))[1] == "no character"
    assert verdict(field(digits, font)) == (digits, None)


@pytest.mark.parametrize(
    ("text", "kept"),
    [("853", np.s_[:, 22:]), ("578", np.s_[:, :-19]), ("36", np.s_[21:]), ("251", np.s_[:-20])],
    ids=["left", "right", "top", "bottom"],
)
def test_a_digit_that_an_edge_cuts_is_rejected(text, kept):
    assert verdict(field(text)[kept])[1] == "cut off"


def test_print_without_its_bottom_is_rejected_even_in_a_tight_crop():
    assert verdict(field("96")[9:31, 9:-9])[1] == "cut off"


@pytest.mark.parametrize(("left", "reason"), [(12, "no character"), (90, None)])
def test_zeros_down_the_side_of_a_page_are_a_binding(left, reason):
    page = Image.new("L", (400, 200), 255)
    draw = ImageDraw.Draw(page)
    draw.text((200, 65), "58", 0, font_size=36)
    for top in (10, 70, 130):
        draw.ellipse((left, top, left + 20, top + 28), outline=0, width=4)
    assert lenet.read(page).reason == reason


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
