"""The search for texts and what is made of them, on outputs that are written here."""

import re
from itertools import count, product
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image

import lenet
from lenet.errors import LenetError
from lenet.functional import forward_penalty
from lenet.models.swept import LINE_CLASSES, Swept
from lenet.reading.decoding import likeliest
from lenet.reading.grammar import Grammar
from tests.reading.pages import CONDITIONS, writing

FIELD = CONDITIONS["scan"](writing("123", (120, 40), 30))
BLANK = "_"


class Scripted(Swept):
    """Whatever it is shown, it gives the next script: at each position a class, or some chances."""

    def __init__(self, *scripts):
        super().__init__(LINE_CLASSES)
        self.scripts = list(scripts)
        self.thresholds = {"confidence": 0.8}

    def forward(self, x):
        return torch.cat([self.next_sweep(x) for _ in x])

    def next_sweep(self, x):
        script = self.scripts.pop(0) if len(self.scripts) > 1 else self.scripts[0]
        script = [*script, *BLANK * (x.shape[3] // self.stride - len(script))]
        chances = [{place: 1} if isinstance(place, str) else place for place in script]
        rows = [[place.get(name, 1e-7) for name in (*self.classes, BLANK)] for place in chances]
        return -torch.tensor([rows]).log()


@pytest.fixture(autouse=True)
def scripts_need_not_match_the_ink(monkeypatch):
    monkeypatch.setattr("lenet.reading.sweeping.verified", lambda line, *_: line)


def read(script, **options):
    return lenet.read(FIELD, Scripted(script), **options)


@pytest.mark.parametrize("pattern", [None, "a+", "(ab|b)a?", "[ab]{2}"])
def test_the_search_agrees_with_the_forward_penalty_of_every_text(pattern):
    every = [text for length in range(4) for text in product((0, 1), repeat=length)]
    allowed = [t for t in every if re.fullmatch(pattern or ".*", "".join("ab"[c] for c in t))]
    for y in torch.randn(10, 3, 3, dtype=torch.float64):
        penalties = -(-y).log_softmax(1).expand(len(allowed), -1, -1)
        chances, sweeps = (-forward_penalty(penalties, allowed)).exp(), [(-y).softmax(1).numpy()]
        best = Grammar(pattern).best_fit(sweeps, "ab") if pattern else likeliest(sweeps)[0]
        assert best.spelling == allowed[chances.argmax()]
        assert best.probability == pytest.approx(chances.max().item())


def test_a_character_that_wins_no_single_position_is_read():
    best = likeliest([np.array([[0.4, 0.6]] * 3)])[0]
    assert best[:2] == ((0,), pytest.approx(1 - 0.6**3 - 0.4 * 0.6 * 0.4))


def test_a_texts_probability_is_its_mean_over_the_stretches():
    network = Scripted([{"1": 0.6, "7": 0.4}], "7")
    network.stretches, network.thresholds = (1, 1.5), {"confidence": 0.5}
    reading = lenet.read(FIELD, network)
    assert (reading.text, reading.confidence) == ("7", pytest.approx(0.7, abs=1e-3))


def test_repeats_are_merged_unless_a_blank_parts_them():
    reading = read("--_11_1.55")
    assert (reading.text, reading.rejected) == ("-11.5", False)
    assert [character.text for character in reading.characters] == list("-11.5")


@pytest.mark.parametrize(("chance", "reason"), [(0.85, None), (0.75, "close call")])
def test_confidence_is_the_texts_probability_and_decides(chance, reason):
    reading = read(["4", {"7": chance, "1": 1 - chance}])
    assert (reading.text, reading.reason, reading.runners_up[0]) == ("47", reason, "41")
    assert reading.confidence == pytest.approx(chance, abs=1e-3)


@pytest.mark.parametrize("script", ["1?2", "-", "="])
def test_a_letter_is_not_dropped_and_a_sign_is_no_number(script):
    reading = read(script)
    assert (reading.text, reading.reason) == (script, "no character")


def test_a_wide_gap_is_a_space():
    assert read("1___2___3______________4___5").text == "123 45"
    assert read("1___________2___________3").text == "123"


DOUBTFUL = ["1", {".": 0.9, BLANK: 0.1}, "2"]


@pytest.mark.parametrize(
    ("pattern", "text", "confidence", "reason"),
    [
        (r"^\d\.\d$", "1.2", 0.9, None),
        (r"\d+", "12", 0.1, "pattern"),  # offered, but no surer for fitting
        (r"\d{5}", "1.2", 0.9, "pattern"),
        (r"\d", "1.2", 0.9, "pattern"),
        (r"\d*1\d{60}", "1.2", 0.9, "pattern"),  # as an automaton it has 2⁶¹ states
    ],
)
def test_a_pattern_never_forces_a_fit(pattern, text, confidence, reason):
    reading = read(DOUBTFUL, pattern=pattern)
    assert (reading.text, reading.reason) == (text, reason)
    assert reading.confidence == pytest.approx(confidence, abs=1e-3)


def test_single_asks_a_swept_network_for_one_character():
    assert not read("7", single=True).rejected
    assert read("71", single=True).reason == "no character"


def test_a_pattern_does_not_choose_between_two_crops():
    page, signed = CONDITIONS["scan"](writing("12", (200, 300), 40)), {"-": 0.99, BLANK: 0.01}
    for pattern in (None, r"\d+"):
        assert lenet.read(page, Scripted([signed, "1", "2"], "12"), pattern=pattern).rejected


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [(r"\d+", "pattern"), (r"\d{5}", "pattern"), (r"[\d ]+", None), (r"(\d ?){5}", None)],
)
def test_a_pattern_never_joins_two_numbers(pattern, reason):
    reading = read("1___2___3______________4___5", pattern=pattern)
    assert (reading.text, reading.reason) == ("123 45", reason)


def test_digits_that_are_evenly_far_apart_match_without_spaces():
    assert not read("1___________2___________3", pattern=r"\d{3}").rejected


def test_counts_side_by_side_are_not_multiplied():
    assert not read("12", pattern="|".join(rf"\d{{{n}}}" for n in range(2, 20))).rejected


def test_slow_matches_add_up(monkeypatch):
    monkeypatch.setattr("lenet.reading.grammar.time", Mock(process_time=count(0, 0.2).__next__))
    grammar = Grammar("1")
    grammar.expression = Mock(wraps=grammar.expression)
    assert all(grammar.fits("1") for _ in range(4))
    allowed = [call.kwargs["timeout"] for call in grammar.expression.fullmatch.call_args_list]
    assert allowed == pytest.approx([0.5, 0.3, 0.1, 0.001])


@pytest.mark.parametrize(("first", "text"), [(BLANK, "5"), (".", ".5")])
def test_lenet5_settles_a_lone_digit_but_drops_no_point(monkeypatch, first, text):
    script = [{first: 0.7} | ({BLANK: 0.3} if first != BLANK else {}), {"5": 0.75, "3": 0.25}]
    networks = {"": lenet.load(), "lines": Scripted(script)}
    monkeypatch.setattr("lenet.reading.reader._bundled", networks.get)
    reading = lenet.read(CONDITIONS["scan"](writing("5", (120, 60), 44)))
    assert (reading.text, reading.rejected) == (text, text != "5")


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(", "no regular expression"),
        (r"(\d{9999}){9999}", "too often"),
        (re.compile("1"), "no string"),
    ],
)
def test_a_bad_pattern_is_explained(pattern, cause):
    with pytest.raises(LenetError, match=cause):
        lenet.read(Image.new("L", (9, 9)), pattern=pattern)


def test_a_page_of_too_many_marks_is_not_called_blank(monkeypatch):
    monkeypatch.setattr("lenet.reading.layout.MOST_MARKS", 3)
    assert lenet.read(writing("12\n34", (150, 200), 50), Scripted("1")).reason == "no character"


def test_one_bad_line_does_not_hide_a_good_one():
    page = CONDITIONS["scan"](writing("12\n34", (150, 200), 50))
    doubtful = ["3", {"4": 0.6, "9": 0.4}]
    reading = lenet.read(page, Scripted("12", "12", doubtful))
    assert (reading.text, reading.reason) == ("12\n34", "close call")
    assert [line["rejected"] for line in reading.as_dict()["lines"]] == [False, True]
    assert reading.runners_up[0] == "12\n39"
    assert np.less(reading.lines[0].box[3], reading.lines[1].box[1])


def test_crops_that_are_surely_read_in_two_ways_are_rejected():
    page = CONDITIONS["scan"](writing("12", (200, 300), 40))
    assert not lenet.read(page, Scripted("12", "12")).rejected
    assert lenet.read(page, Scripted("12", "-12")).rejected
    assert lenet.read(page, Scripted("1?2", "12")).rejected
