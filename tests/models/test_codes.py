"""The RBF codes."""

import torch

from lenet.models import LeNet5
from lenet.models.codes import codes_for, glyphs

FIGURE_3 = """
.#####. ...##.. .#####. ####### .#####. .#####. ..####. ####### .#####. .#####.
....... ..###.. ....... .....## ....... ....... .##.... .....## ##...## ##..###
..###.. .####.. .#####. ....##. ....... ####### ##..... .....## ##...## ##...##
.##.##. ...##.. ##...## ...##.. .##..## ##..... ##..... ....##. ##...## ##...##
##...## ...##.. #....## ..####. .##..## ##..... ######. ...##.. .#####. ##..###
##...## ...##.. ....##. .....## ###..## .####.. ###..## ...##.. ##...## .######
##...## ...##.. ..###.. .....## ##...## ..####. ##...## ..##... ##...## .....##
##...## ...##.. .##.... .....## ##...## .....## ##...## ..##... ##...## .....##
.##.##. ...##.. ##..... ##...## ##..### ##...## ###..## ..##... ##...## ....##.
..###.. .###### ####### .#####. .###### .#####. .#####. ..##... .#####. .####..
....... ....... ....... ....... .....## ....... ....... ....... ....... .......
....... ....... ....... ....... .....## ....... ....... ....... ....... .......
"""
PRINTABLE = [chr(code) for code in range(32, 127)]


def test_the_digits_centres_are_the_papers_figure():
    rows = [line.split() for line in FIGURE_3.strip().splitlines()]
    expected = [
        [1 if pixel == "#" else -1 for row in rows for pixel in row[digit]] for digit in range(10)
    ]
    assert LeNet5().output[0].centers.tolist() == expected


def test_all_95_printable_characters_have_distinct_codes():
    assert sorted(glyphs()) == PRINTABLE
    codes = codes_for(PRINTABLE)
    assert codes.shape == (95, 84)
    assert codes.unique().tolist() == [-1, 1]
    assert len(codes.unique(dim=0)) == 95


def test_look_alikes_are_closer_than_most_pairs():
    typical = torch.pdist(codes_for(PRINTABLE)).median()
    for group in ("0Oo", "1lI"):
        assert torch.pdist(codes_for(group)).max() < typical


def test_classes_without_a_shape_get_the_same_distant_codes_every_time():
    classes = [f"class {number}" for number in range(100)]
    codes = codes_for(classes)
    assert torch.equal(codes, codes_for(classes))
    assert torch.pdist(codes, p=0).min() >= 20


def test_training_the_centres_leaves_the_codes_alone():
    before = codes_for("0123456789").clone()
    LeNet5(output="trained_rbf").output[0].centers.data.zero_()
    assert torch.equal(codes_for("0123456789"), before)
