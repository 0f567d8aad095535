"""The segmentation graph of a line, and the cheapest path through it.

The nodes are cuts. An arc joins two cuts if the ink between them might be one character, and costs
more the less it looks like one to the network. A path from the first cut to the last uses all the
ink exactly once, so its arcs are a reading of the line (LeCun et al. 1998, section V).
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lenet.models import Network
from lenet.pictures.cuts import CLEAR, Cut, between, cuts_of
from lenet.pictures.marks import Box, bounds, stroke_width
from lenet.pictures.normalise import normalised
from lenet.pictures.paper import resized
from lenet.reading.lines import Line
from lenet.reading.scoring import Score, scores_of

HEIGHT = 40  # taller characters are shrunk to this many pixels
WIDEST = 1.7  # character, over the line's height
# Cut into strips, any patch would read as a row of 1s. Writing is not so bold, dense or busy.
BOLDEST = 0.3  # pen, over the line's height
BLOT = 0.4  # the side of a square, over that height, that fits into no stroke
DENSEST = 0.8  # share of the line that has any ink
BUSIEST = 5.5  # strokes above each other, on average
CROSS = 0.15  # two cuts cross if the later has this much of a 1 before the earlier
SPAN = 96  # cuts that a character may reach past

# Costs, in units of the network's doubt about a character on the verge of rejection.
CUT = 0.3  # cutting through ink at all
STROKE = 0.06  # and for each stroke severed
BRIDGE = 0.2  # a character that spans a gap
LOW = 3.0  # a character of no height; nothing once it has 70% of the line's
WIDE, USUAL_WIDTH = 1.5, 1.0  # each height of width beyond the usual
DIRT = 3.0  # passing over as much ink as a 1 has
BEAM = 0.8  # a cut through ink is given up if a later cut is reached for this much less


@dataclass(frozen=True)
class Arc:
    cost: float
    box: Box  # in the line
    score: Score | None  # None where dirt is passed over


@dataclass(frozen=True)
class Piece:
    """The ink between two cuts. Its sizes are relative to the line's height."""

    box: Box
    high: float
    wide: float
    mass: float  # relative to a 1's
    score: Score


Step = tuple[int, int, Arc]  # from one cut to a later one


def cheapest_reading(line: Line, model: Network, effort: float = math.inf) -> list[Arc]:
    """After scoring `effort` pieces, the search stops trying cuts through ink."""
    return Graph(line, model).reading(effort)


class Graph:
    def __init__(self, line: Line, model: Network) -> None:
        self.model, scale = model, min(1.0, HEIGHT / line.height)
        rows, columns = line.cover.shape
        cover = resized(line.cover, rows * scale, columns * scale, "BOX")
        self.cover = (cover / np.percentile(cover[cover > 0], 90)).clip(0, 1)  # a thin pen fades
        self.stretch = columns / cover.shape[1], rows / len(cover)
        self.height, self.pen = line.height * scale, stroke_width(self.cover)
        solid = self.cover > 0.2  # whatever its texture
        blots = ndimage.grey_opening(solid, max(2, round(BLOT * self.height)), mode="constant")
        self.is_patch = (
            self.pen > BOLDEST * self.height
            or blots.sum() > 0.3 * solid.sum()
            or (line.cover > 0).mean() > DENSEST
            or self.cover.sum(0).mean() > BUSIEST * self.pen
        )
        self.cuts = cuts_of(self.cover, self.height, self.pen, thorough=True)
        self.gaps = {i for i, cut in enumerate(self.cuts) if cut.strokes < CLEAR}
        self.pieces: dict[tuple[int, int], Piece | None] = {}
        self.scored = 0

    def reading(self, effort: float) -> list[Arc]:
        path = self._cheapest_path(self.gaps, effort)
        # Cutting through ink has a price, so it can only help where the reading so far costs more.
        doubtful = {n for start, stop, arc in path if arc.cost > CUT for n in range(start, stop)}
        if doubtful and not self.is_patch:
            path = self._cheapest_path(self.gaps | doubtful, effort)
        return [arc for _, _, arc in path]

    def _cheapest_path(self, among: set[int], effort: float) -> list[Step]:
        """Viterbi with a beam: the cuts are in order, so one pass finds the best way to each."""
        nodes = sorted(among)
        costs = np.full(len(self.cuts), math.inf)
        costs[0] = 0
        arrivals: dict[int, Step] = {}
        for i, start in enumerate(nodes[:-1]):
            hopeless = costs[start] >= costs[start:].min() + BEAM or self.scored > effort
            if hopeless and start not in self.gaps:
                continue
            stops = nodes[i + 1 : i + 1 + SPAN]
            # Neighbouring gaps are always joined, so that there is a path.
            needed = min(n for n in self.gaps if n > start) if start in self.gaps else None
            for stop, piece in self._pieces_from(start, stops, needed).items():
                arc = self._arc(start, stop, piece)
                if costs[start] + arc.cost < costs[stop]:
                    costs[stop], arrivals[stop] = costs[start] + arc.cost, (start, stop, arc)
        path = [arrivals[nodes[-1]]]
        while path[-1][0]:
            path.append(arrivals[path[-1][0]])
        return path[::-1]

    def _pieces_from(self, start: int, stops: list[int], needed: int | None) -> dict[int, Piece]:
        """Those that might be characters. The new ones are scored in one batch."""
        stops = stops if needed is None or needed in stops else [*stops, needed]
        inks = {}
        for stop in stops:
            if (start, stop) not in self.pieces:
                self.pieces[start, stop] = None
                if found := self._ink(self.cuts[start], self.cuts[stop], stop == needed):
                    inks[stop] = found
        if inks:
            seen = np.stack([normalised(ink, self.model.extent) for ink, _ in inks.values()])
            for stop, score in zip(inks, scores_of(self.model, seen), strict=True):
                ink, box = inks[stop]
                high, wide = len(ink) / self.height, ink.shape[1] / self.height
                mass = float(ink.sum()) / (self.height * self.pen)
                self.pieces[start, stop] = Piece(box, high, wide, mass, score)
            self.scored += len(inks)
        return {stop: piece for stop in stops if (piece := self.pieces[start, stop])}

    def _ink(self, a: Cut, b: Cut, needed: bool) -> tuple[np.ndarray, Box] | None:
        """The ink between two cuts and its box, unless it cannot be a character."""
        gained, one = b.behind - a.behind, self.height * self.pen
        if not needed and (gained.sum() > 6 * one or gained.clip(None, 0).sum() < -CROSS * one):
            return None
        ink, left = between(self.cover, a, b)
        rows, span = bounds(ink >= 0.3 * ink.max())
        ink = ink[rows, span]
        high, wide = len(ink) / self.height, ink.shape[1] / self.height
        severed = max(a.strokes, b.strokes) >= CLEAR
        if not needed and (wide > WIDEST or (severed and high < 0.45)):
            return None
        x, y = self.stretch
        edges = (left + span.start) * x, rows.start * y, (left + span.stop) * x, rows.stop * y
        return ink, (int(edges[0]), int(edges[1]), math.ceil(edges[2]), math.ceil(edges[3]))

    def _arc(self, start: int, stop: int, piece: Piece) -> Arc:
        cost = piece.score.strangeness * max(1, piece.wide)
        cost += LOW * max(0, 1 - piece.high / 0.7) + WIDE * max(0, piece.wide - USUAL_WIDTH)
        cost += BRIDGE * (not self.gaps.isdisjoint(range(start + 1, stop)))
        if stop not in self.gaps:
            cost += CUT + STROKE * self.cuts[stop].strokes
        loose = {start, stop} <= self.gaps and piece.high < 0.4 and len(self.cuts) > 2
        if loose and DIRT * piece.mass < cost:
            return Arc(DIRT * piece.mass, piece.box, None)
        return Arc(cost, piece.box, piece.score)
