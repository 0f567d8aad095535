"""Reading with a network that is swept along each line."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image

from lenet.models.swept import OTHER, SIGNS, Swept, is_answer
from lenet.pictures.ink import Ink, find_ink
from lenet.pictures.paper import flat_level, grey_of
from lenet.pictures.strip import strip_of
from lenet.reading.crops import Crop, as_ink, as_photographed
from lenet.reading.decoding import Text, likeliest, spelled, sweeps_of
from lenet.reading.evidence import verified
from lenet.reading.grammar import Grammar
from lenet.reading.layout import Region, bands_of, lines_of
from lenet.reading.passed_over import with_passed_over
from lenet.reading.results import (
    CANDIDATES,
    CLOSE_CALL,
    PASSED_OVER,
    UNRECOGNISED,
    Character,
    Line,
    Sweep,
    gravest,
    spaced,
)

DIRT = SIGNS + " "  # on a page, a line of only these
SCRAPS = DIRT + "1" + OTHER  # what the pieces of a frame or an edge look like
UNHEARD_OF = 0.01  # the probability assumed for a text that is not among a crop's best
LOW = 128  # rows of a field that is too small to be worth a search
WRITING = 23  # rows that the writing takes in a strip, more or less


@dataclass(frozen=True)
class Sweeper:
    network: Swept
    grammar: Grammar | None  # it only adds `fitting`, and has no say in which crop is believed

    def lines_in(self, picture: Image.Image) -> list[Line]:
        """A field goes to the network whole. On a page, the lines are found first."""
        is_low, (share, has_faint_band) = picture.height <= LOW, bands_of(picture)
        if not is_low and (picture.width <= 1.3 * picture.height or share < 0.35):
            return self.lines_on_page(picture)
        field = Crop.whole(picture)
        whole, is_crowded = _verified(self.line_in(field), field), has_faint_band or not share
        # On flat paper a search is quick, and sees what is too faint for the bands.
        if is_low and whole.text and not is_crowded and flat_level(grey_of(picture)) is None:
            return [whole]
        return self.whole_or_found(whole, self.lines_on_page(picture), is_low, is_crowded)

    def whole_or_found(
        self, whole: Line, found: list[Line], is_low: bool, is_crowded: bool
    ) -> list[Line]:
        """Choose between a field that was read whole and the lines that a search found in it."""
        # A tall field may hold only a shadow, misread.
        has_writing = whole.text if is_low else found and whole.text.strip(SCRAPS)
        if has_writing and len(found) < 2:
            return [whole if is_low else self.surer(whole, *found)]
        # A search may break up faint writing, so it needs the bands or the network on its side.
        sure = sum(not line.rejected for line in found)
        missed = any(line.reason == PASSED_OVER for line in found)
        is_backed = is_crowded or missed or sure > (0 if whole.rejected else 1)
        return found if is_backed or not has_writing else [whole]

    def lines_on_page(self, picture: Image.Image) -> list[Line]:
        if (ink := find_ink(picture, margins=True)) is None:
            return []
        if not (regions := lines_of(ink)):  # a texture
            return [Line(OTHER, 0.0, UNRECOGNISED, (0, 0, *picture.size), (), ())]
        regions = [region for region in regions if not region.is_an_edge_of(picture)]
        found = [(region, self.line_at(region, picture, ink)) for region in regions]
        usual = max((at.height for at, line in found if line.text.strip(SCRAPS)), default=0)
        kept = [
            (at, line)
            for at, line in found
            if line.text.strip(DIRT if at.height > usual / 2 else SCRAPS)
        ]
        if not kept:
            return [line for _, line in found if line.text][:1]
        regions, lines = [at for at, _ in kept], [line for _, line in kept]
        if _has_a_binding(lines, picture):
            lines = [replace(line, reason=gravest(line.reason, UNRECOGNISED)) for line in lines]
        return with_passed_over(
            lines, regions, ink, lambda at, _: self.line_in(as_photographed(picture, at))
        )

    def line_at(self, region: Region, picture: Image.Image, ink: Ink) -> Line:
        crop = as_photographed(picture, region)
        line, cleaned = self.line_in(crop), self.line_in(as_ink(ink, region))
        # Only its surroundings show that a scrap is part of a frame or an edge.
        if not line.text.strip(DIRT) and not cleaned.text.strip(SCRAPS):
            return line
        return _verified(self.surer(line, cleaned), crop, as_ink(ink, region, retrace=False))

    def surer(self, *readings: Line) -> Line:
        """Of two crops of one line. Where their likely texts differ, both crops judge each."""
        best, other = sorted(
            readings, key=lambda one: (one.rejected, not one.text, -one.confidence)
        )
        if other.unspaced == best.unspaced:  # what the ink of either crop objects to stands
            return best if other.reason in (None, CLOSE_CALL) else other
        if other.confidence < 0.5 or not other.text.strip(DIRT):
            return best
        ours, theirs = (
            one.confidence * max(dict(judge.others).get(one.unspaced, 0), UNHEARD_OF)
            for one, judge in ((best, other), (other, best))
        )
        if theirs > ours:
            best, other, ours, theirs = other, best, theirs, ours
        share = ours / (ours + theirs)
        rest = [rival for rival in best.others if rival[0] != other.unspaced]
        return replace(
            best,
            confidence=best.confidence * share,
            reason=gravest(best.reason, self.doubt(best.confidence * share)),
            others=((other.unspaced, other.confidence * (1 - share)), *rest[:1]),
        )

    def doubt(self, confidence: float) -> str | None:
        return CLOSE_CALL if confidence < self.network.threshold else None

    def line_in(self, crop: Crop) -> Line:
        classes, strip = self.network.classes, strip_of(crop.picture)
        (sweeps,) = sweeps_of(self.network, torch.from_numpy(strip)[None, None])
        texts = likeliest(sweeps)[:CANDIDATES]
        sweep = Sweep(strip, sweeps[0], classes, texts[0].places)
        line = self.line_of(texts, sweep, crop)
        if not self.grammar or self.grammar.fits(line.unspaced):
            return line
        if (fit := self.grammar.best_fit(sweeps, classes)) is None:
            return line
        others = [text for text in texts if text.spelling != fit.spelling]
        return replace(line, fitting=self.line_of([fit, *others][:CANDIDATES], sweep, crop))

    def line_of(self, texts: list[Text], sweep: Sweep, crop: Crop) -> Line:
        """The first text is the reading, and the rest are its runners-up."""
        (best, *others), classes = texts, sweep.classes
        middles = np.array(best.places) * sweep.strip.shape[1]
        characters = tuple(_characters(sweep, crop, best, middles))
        text = spaced([one.text for one in characters], np.diff(middles) / WRITING - 0.7)
        return Line(
            text,
            best.probability,
            self.doubt(best.probability) if is_answer(text) else UNRECOGNISED,
            crop.box(0, crop.picture.width),
            characters,
            tuple((spelled(other.spelling, classes), other.probability) for other in others),
            sweep=sweep,
        )


def _verified(line: Line, *crops: Crop) -> Line:
    assert line.sweep is not None
    width = crops[0].picture.width
    height = WRITING * width / line.sweep.strip.shape[1]
    return verified(line, width * np.array(line.sweep.places), height, *crops)


def _has_a_binding(lines: list[Line], picture: Image.Image) -> bool:
    """Whether lone zeros run down a side of the page, as a spiral's rings or punched holes do."""
    rows = [
        one.box[1]
        for line in lines
        for one, word in zip(line.characters[:1] + line.characters[-1:], (0, -1), strict=False)
        if line.text.split(" ")[word] == "0"
        and min(one.box[0], picture.width - one.box[2]) < 0.08 * picture.width
    ]
    return len(set(rows)) > 2 and max(rows) - min(rows) > picture.height / 2


def _characters(sweep: Sweep, crop: Crop, text: Text, middles: np.ndarray) -> Iterator[Character]:
    """The network gives no outlines. Neighbours part at the emptiest column near their middle."""
    inked, width = sweep.strip.sum(0) / 255, sweep.strip.shape[1]
    away = abs(np.arange(width) - (middles[1:, None] + middles[:-1, None]) / 2)
    halfway = np.r_[0, (inked + away / 4).argmin(1), width]
    for n, (c, place) in enumerate(zip(text.spelling, text.places, strict=True)):
        left = max(halfway[n], middles[n] - 0.8 * WRITING)
        right = max(left + 1, min(halfway[n + 1], middles[n] + 0.8 * WRITING))
        position = int(place * len(sweep.probabilities))
        penalties = -np.log(sweep.probabilities[position, :-1].clip(1e-30))
        best = np.argsort(penalties)[:CANDIDATES]
        yield Character(
            sweep.classes[c],
            tuple((sweep.classes[k], float(penalties[k])) for k in best),
            UNRECOGNISED if sweep.classes[c] == OTHER else None,
            crop.box(*(side * crop.picture.width / width for side in (left, right))),
            sweep.strip[:, int(left) : int(right)],
        )
