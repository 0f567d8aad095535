"""A sign that the digits' network cannot read rejects the number. Dirt does not."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

import lenet
from lenet.data import pen
from lenet.pictures.marks import cropped
from lenet.reading.annotation import annotated
from tests.reading.pages import CONDITIONS, on_paper, photo, writing

scan = CONDITIONS["scan"]


def by_hand(digits, *signs, heights=(80, 80, 80), slant=0.0):
    """Digits 100 pixels apart, standing on row 160. A sign is the points of one more stroke."""
    page = Image.new("L", (420, 240))
    strokes = [np.reshape(sign, (-1, 2)) for sign in signs]
    for i, (digit, height) in enumerate(zip(digits, heights, strict=False)):
        form = {"1": "50 59", "5": "20 14, 14 84 98 49 08"}.get(digit, pen.FORMS[digit][0])
        for stroke in form.split(","):
            x, y = pen.smoothed(np.array([list(map(int, p)) for p in stroke.split()])).T / 9
            up = height * (1 - y)
            strokes.append(np.c_[100 + 100 * i + 50 * x + slant * up, 160 - up])
    draw = ImageDraw.Draw(page)
    for stroke in strokes:
        draw.line(stroke.ravel().tolist(), 255, 5)
        for x, y in stroke.tolist():
            draw.ellipse((x - 2, y - 2, x + 2, y + 2), 255)
    return np.asarray(page) / np.float32(255)


@pytest.mark.parametrize("font", ["DejaVuSans", "DejaVuSans-Bold"])
@pytest.mark.parametrize("text", ["3.14", "-25", "1,5", "12:30", ".5", "7.5", "12-34", "3/12"])
def test_print(text, font):
    assert lenet.read(scan(writing(text, (300, 140), 60, font))).reason == "punctuation"


SIGNS = {
    "point": (175, 158, 175, 158),
    "raised point": (175, 122, 176, 122),
    "comma": (178, 152, 170, 176),
    "long comma": (182, 146, 168, 188),
    "minus": (45, 123, 80, 119),
    "tall slash": (186, 58, 164, 182),
}


@pytest.mark.parametrize("sign", SIGNS)
@pytest.mark.parametrize("condition", ["scan", "faint pencil"])
def test_handwriting(sign, condition):
    reading = lenet.read(CONDITIONS[condition](by_hand("327", SIGNS[sign])))
    ((left, top, right, bottom),) = reading.punctuation
    x, y = np.reshape(SIGNS[sign], (2, 2)).mean(0)
    assert reading.reason == "punctuation"
    assert left < x < right
    assert top < y < bottom


@pytest.mark.parametrize("condition", ["ruled", "squared", "sheet on a desk", "dust", "chalk"])
def test_a_point_on_other_paper(condition):
    assert lenet.read(CONDITIONS[condition](writing("3.04"))).reason == "punctuation"


@pytest.mark.parametrize("text", ["3.14", "-25"])
def test_a_sign_at_the_edge_or_on_a_slope(text):
    assert lenet.read(scan(cropped(writing(text)))).reason == "punctuation"
    askew = ndimage.rotate(writing(text + "06", height=70), -20, order=1)
    assert lenet.read(scan(askew)).reason == "punctuation"


def test_a_column_of_prices_is_not_dust():
    reading = lenet.read(scan(writing("3.2.4.6.8\n" * 3 + "7.5.0.2.3", height=50)))
    assert len(reading.punctuation) == 16


def dusty(ink):
    for x in range(30, 400, 45):
        ink[25:30, x : x + 5] = ink[215:220, x : x + 5] = 1
    return ink


HARMLESS = {
    "the loose bar of a 5": ("357", by_hand("357", (224, 82, 268, 78))),
    "a full stop": ("327", by_hand("327", (365, 158, 365, 158))),
    "a speck above the line": ("327", by_hand("327", (175, 62, 175, 62))),
    "dust all over": ("327", dusty(by_hand("327", SIGNS["point"]))),
    "a 1 in a slanted hand": ("317", by_hand("317", slant=0.4)),
    "a tall 1": ("317", by_hand("317", heights=(80, 98, 76), slant=0.2)),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_what_is_no_sign(name):
    text, ink = HARMLESS[name]
    reading = lenet.read(scan(ink))
    assert (reading.text, reading.reason) == (text, None)


@pytest.mark.parametrize(("side", "colour"), [(2, 20), (6, 190)], ids=["fine", "pale"])
def test_a_speck_in_a_points_place_is_not_in_the_same_pen(side, colour):
    page = on_paper(by_hand("327"))
    page[155 : 155 + side, 172 : 172 + side] = colour
    assert not lenet.read(photo(page)).rejected


def test_the_command_gives_the_reason_and_the_place(cli, tmp_path):
    picture = scan(writing("3.14"))
    picture.save(tmp_path / "pi.png")
    assert "rejected, punctuation  (best: 314" in cli("predict", tmp_path / "pi.png")[1]
    reading = lenet.read(picture)
    assert reading.as_dict()["punctuation"] == [list(reading.punctuation[0])]
    unmarked = type(reading).of(reading.text, reading.characters)
    assert annotated(picture, reading) != annotated(picture, unmarked)
