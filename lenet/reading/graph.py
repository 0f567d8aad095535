"""The segmentation graph of a line, and the cheapest path through it.

The nodes are cuts. An arc joins two cuts if the ink between them might be one character, and costs
more the less it looks like one to the network. A path from the first cut to the last uses all the
ink exactly once, so its arcs are a reading of the line (LeCun et al. 1998, section V).
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lenet.models import Network
from lenet.pictures.cuts import CLEAR, Cut, between, cuts_of
from lenet.pictures.ink import Box, bounds, stroke_width
from lenet.pictures.normalise import normalised
from lenet.pictures.paper import resized
from lenet.reading.lines import Line
from lenet.reading.scoring import Score, scores_of

HEIGHT = 40  # taller characters are shrunk to this many pixels
WIDEST = 1.7  # character, over the line's height
CROSS = 0.15  # two cuts cross if the later has this much of a 1 before the earlier

# Costs, in units of the network's doubt about a character on the verge of rejection.
PIECE = 0.0  # any character
CUT = 0.3  # cutting through ink at all
STROKE = 0.12  # and for each stroke severed
BRIDGE = 0.2  # a character that spans a gap
LOW = 4.0  # a character of no height; nothing once it has 70% of the line's
WIDE = 1.5  # each height of width beyond the first
DIRT = 3.0  # passing over as much ink as a 1 has


@dataclass(frozen=True)
class Arc:
    cost: float
    box: Box  # in the line
    score: Score | None  # None where dirt is passed over


def cheapest_reading(line: Line, model: Network) -> list[Arc]:
    graph = _Graph(line, model)
    gaps = [i for i, cut in enumerate(graph.cuts) if cut.strokes < CLEAR]
    graph.connect(gaps)
    # Cutting through ink has a price, so it can only help where the reading so far costs more.
    path = graph.cheapest_path()
    doubtful = [graph.arcs[arc].cost > CUT + 2 * PIECE for arc in path]
    for i in np.flatnonzero(doubtful):
        start, stop = path[max(0, i - 1)][0], path[min(len(path) - 1, i + 1)][1]
        graph.connect([n for n in range(start, stop + 1) if n in gaps or path[i][0] < n < path[i][1]])
    return [graph.arcs[arc] for arc in graph.cheapest_path()]


class _Graph:
    def __init__(self, line: Line, model: Network) -> None:
        self.model, self.scale = model, min(1.0, HEIGHT / line.height)
        rows, columns = line.cover.shape
        self.cover = resized(line.cover, rows * self.scale, columns * self.scale, "BOX")
        self.cover /= np.percentile(self.cover[self.cover > 0], 90)  # a thin pen fades as it shrinks
        self.cover = self.cover.clip(0, 1)
        self.stretch = columns / self.cover.shape[1], rows / len(self.cover)
        self.height, self.pen = line.height * self.scale, stroke_width(self.cover)
        self.cuts = cuts_of(self.cover, self.height, self.pen)
        self.arcs: dict[tuple[int, int], Arc] = {}

    def connect(self, nodes: list[int]) -> None:
        """Add the arcs among these cuts, scored in one batch."""
        found = []
        neighbours = set(pairwise(nodes))  # always joined, so that there is a path
        for i, start in enumerate(nodes):
            for stop in nodes[i + 1 :]:
                a, b = self.cuts[start], self.cuts[stop]
                needed = (start, stop) in neighbours
                if not needed and np.median(b.columns - a.columns) > 3 * WIDEST * self.height and (b.behind - a.behind).sum() > 8 * self.height * self.pen:
                    break
                if (start, stop) not in self.arcs and (piece := self._piece(a, b, needed)):
                    found.append(((start, stop), *piece))
        if not found:
            return
        pictures = np.stack([normalised(ink, self.model.extent) for _, ink, _ in found])
        for (ends, ink, box), score in zip(found, scores_of(self.model, pictures), strict=True):
            self.arcs[ends] = self._arc(*ends, ink, box, score)

    def cheapest_path(self) -> list[tuple[int, int]]:
        """Viterbi: the cuts are in order, so one pass over the arcs finds the best way to each."""
        best: dict[int, tuple[float, list[tuple[int, int]]]] = {0: (0.0, [])}
        for (start, stop), arc in sorted(self.arcs.items()):
            if start in best:
                cost, path = best[start]
                if stop not in best or cost + arc.cost < best[stop][0]:
                    best[stop] = cost + arc.cost, [*path, (start, stop)]
        return best[len(self.cuts) - 1][1]

    def _piece(self, a: Cut, b: Cut, needed: bool) -> tuple[np.ndarray, Box] | None:
        """The ink between two cuts and its box, unless it cannot be a character."""
        if not needed and (a.behind - b.behind).clip(0).sum() > CROSS * self.height * self.pen:
            return None  # the cuts cross
        ink, left = between(self.cover, a, b)
        rows, span = bounds(ink >= 0.3 * ink.max())
        ink = ink[rows, span]
        high, wide = len(ink) / self.height, ink.shape[1] / self.height
        severed = max(a.strokes, b.strokes) >= CLEAR
        if not needed and (wide > WIDEST or (severed and high < 0.45)):
            return None
        (x, y) = self.stretch
        edges = (left + span.start) * x, rows.start * y, (left + span.stop) * x, rows.stop * y
        return ink, (int(edges[0]), int(edges[1]), math.ceil(edges[2]), math.ceil(edges[3]))

    def _arc(self, start: int, stop: int, ink: np.ndarray, box: Box, score: Score) -> Arc:
        high, wide = len(ink) / self.height, ink.shape[1] / self.height
        inside, last = self.cuts[start + 1 : stop], self.cuts[stop]
        cost = PIECE + score.strangeness * max(1, wide)
        cost += LOW * max(0, 1 - high / 0.7) + WIDE * max(0, wide - 1)
        cost += BRIDGE * any(cut.strokes < CLEAR for cut in inside)
        cost += (CUT + STROKE * last.strokes) * (last.strokes >= CLEAR)
        loose = max(self.cuts[start].strokes, last.strokes) < CLEAR and high < 0.4
        passing = PIECE + DIRT * float(ink.sum()) / (self.height * self.pen)
        if loose and passing < cost and len(self.cuts) > 2:
            return Arc(passing, box, None)
        return Arc(cost, box, score)
