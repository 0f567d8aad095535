"""Reading with a network that is swept along each line."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image

from lenet.data.retina import brighten
from lenet.models import Network
from lenet.models.network import evaluating
from lenet.models.swept import OTHER
from lenet.pictures.ink import Ink, find_ink
from lenet.pictures.paper import flat_level, grey_of
from lenet.pictures.strip import strip_of
from lenet.reading.crops import Crop, as_ink, as_photographed
from lenet.reading.layout import Region, filled_share, lines_of
from lenet.reading.results import (
    CANDIDATES,
    CLOSE_CALL,
    UNRECOGNISED,
    Character,
    Line,
    Sweep,
    gravest,
    spaced,
)
from lenet.reading.search import Grammar, Text, best_fit, spelled, texts_of

SIGNS = ".,-/:+= "  # a line of only these is no number, and on a page is dirt
SCRAPS = SIGNS + "1" + OTHER  # what the pieces of a frame or an edge look like
UNHEARD_OF = 0.01  # the probability assumed for a text that is not among a crop's best
UNMEASURED = 0.85  # the threshold of a network whose training has set none
LOW = 128  # rows of a field that is too small to be worth a search
STRETCH = 1.3  # how much wider each strip is on its second reading
WRITING = 23  # rows that the writing takes in a strip, more or less


@dataclass(frozen=True)
class Sweeper:
    network: Network
    grammar: Grammar | None  # it only adds `fitting`, and has no say in which crop is believed

    def lines_in(self, picture: Image.Image) -> list[Line]:
        """A field goes to the network whole. On a page, the lines are found first."""
        low, aspect = picture.height <= LOW, picture.width / picture.height
        if not (low or aspect > 1.3) or filled_share(picture) < (0.2 if low else 0.35):
            return self.lines_on_page(picture)
        whole = self.line_in(Crop.whole(picture))
        if whole.text and _is_final(whole, picture):
            return [whole]
        lines = self.lines_on_page(picture)
        if not (whole.text if low else lines and whole.text.strip(SCRAPS)):  # a shadow, misread
            return lines
        if len(lines) == 1:
            return [self.surer(whole, *lines)]
        # A search may break up faint writing, so it wins only if more of its lines are accepted.
        sure = sum(not line.rejected for line in lines)
        return lines if sure > (not whole.rejected) else [whole]

    def lines_on_page(self, picture: Image.Image) -> list[Line]:
        if (ink := find_ink(picture, margins=True)) is None:
            return []
        if not (regions := lines_of(ink)):  # a texture
            return [Line(OTHER, 0.0, UNRECOGNISED, (0, 0, *picture.size), (), ())]
        regions = [region for region in regions if not region.is_an_edge_of(picture)]
        found = [(self.line_at(region, picture, ink), region.height) for region in regions]
        usual = max((height for line, height in found if line.text.strip(SCRAPS)), default=0)
        lines = [
            line
            for line, height in found
            if line.text.strip(SIGNS if height > usual / 2 else SCRAPS)
        ]
        return lines or [line for line, _ in found if line.text][:1]

    def line_at(self, region: Region, picture: Image.Image, ink: Ink) -> Line:
        line = self.line_in(as_photographed(picture, region))
        cleaned = self.line_in(as_ink(ink, region))
        # Only its surroundings show that a scrap is part of a frame or an edge.
        if not line.text.strip(SIGNS) and not cleaned.text.strip(SCRAPS):
            return line
        return self.surer(line, cleaned)

    def surer(self, *readings: Line) -> Line:
        """Of two crops of one line. Where their likely texts differ, both crops judge each."""
        best, other = sorted(
            readings, key=lambda one: (one.rejected, not one.text, -one.confidence)
        )
        if other.confidence < 0.5 or not other.text.strip(SIGNS) or other.unspaced == best.unspaced:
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
        least = self.network.thresholds.get("confidence", UNMEASURED)
        return CLOSE_CALL if confidence < least else None

    def line_in(self, crop: Crop) -> Line:
        classes, strip = self.network.classes, strip_of(crop.picture)
        sweep = Sweep(strip, self.probabilities(strip), classes)
        texts = self.reconsidered(texts_of(sweep.probabilities), strip)
        line = self.line_of(texts, sweep, crop)
        if not self.grammar or self.grammar.fits(line.unspaced):
            return line
        if (fit := best_fit(sweep.probabilities, classes, self.grammar)) is None:
            return line
        others = [text for text in texts if text.spelling != fit.spelling]
        return replace(line, fitting=self.line_of([fit, *others][:CANDIDATES], sweep, crop))

    def reconsidered(self, texts: list[Text], strip: np.ndarray) -> list[Text]:
        """Each text's probability, averaged with that on a wider strip, which parts neighbours."""
        wider = Image.fromarray(strip).resize(
            (round(STRETCH * strip.shape[1]), len(strip)), Image.Resampling.BILINEAR
        )
        again = {t.spelling: t.probability for t in texts_of(self.probabilities(np.array(wider)))}
        means = (
            replace(t, probability=(t.probability + again.get(t.spelling, 0)) / 2) for t in texts
        )
        return sorted(means, key=lambda text: -text.probability)

    def line_of(self, texts: list[Text], sweep: Sweep, crop: Crop) -> Line:
        """The first text is the reading, and the rest are its runners-up."""
        (best, *others), classes = texts, sweep.classes
        middles = (np.array(best.positions) + 0.5) * sweep.strip.shape[1] / len(sweep.probabilities)
        characters = tuple(_characters(sweep, crop, best, middles))
        text = spaced([one.text for one in characters], np.diff(middles) / WRITING - 0.7)
        no_number = OTHER in text or not text.strip(SIGNS)
        return Line(
            text,
            best.probability,
            UNRECOGNISED if no_number else self.doubt(best.probability),
            crop.box(0, crop.picture.width),
            characters,
            tuple((spelled(other.spelling, classes), other.probability) for other in others),
            sweep=sweep,
        )

    @torch.no_grad()
    def probabilities(self, strip: np.ndarray) -> np.ndarray:
        """(positions, classes + 1)"""
        x = torch.from_numpy(strip)[None, None].to(self.network.example(0))
        with evaluating(self.network):
            penalties = self.network(brighten(x, self.network.retina))[0]
        return (-penalties.cpu().double()).softmax(1).numpy()


def _is_final(whole: Line, field: Image.Image) -> bool:
    """Whether to skip the search for lines. On flat paper it is quick, and finds faint strokes."""
    low = field.height <= LOW
    if low and not whole.rejected:
        return True
    long = field.width > 2.5 * field.height  # longer than any photo of a page
    return (low or (long and not whole.rejected)) and flat_level(grey_of(field)) is None


def _characters(sweep: Sweep, crop: Crop, text: Text, middles: np.ndarray) -> Iterator[Character]:
    """The network gives no outlines. Neighbours part at the emptiest column near their middle."""
    inked, width = sweep.strip.sum(0) / 255, sweep.strip.shape[1]
    away = abs(np.arange(width) - (middles[1:, None] + middles[:-1, None]) / 2)
    halfway = np.r_[0, (inked + away / 4).argmin(1), width]
    for n, (c, position) in enumerate(zip(text.spelling, text.positions, strict=True)):
        left = max(halfway[n], middles[n] - 0.8 * WRITING)
        right = max(left + 1, min(halfway[n + 1], middles[n] + 0.8 * WRITING))
        penalties = -np.log(sweep.probabilities[position, :-1].clip(1e-30))
        best = np.argsort(penalties)[:CANDIDATES]
        yield Character(
            sweep.classes[c],
            tuple((sweep.classes[k], float(penalties[k])) for k in best),
            UNRECOGNISED if sweep.classes[c] == OTHER else None,
            crop.box(*(side * crop.picture.width / width for side in (left, right))),
            sweep.strip[:, int(left) : int(right)],
        )
