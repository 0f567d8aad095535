"""From a swept network's strips to the likeliest texts: the one decoder of training and reading.

The line's graph is never composed with a grammar. As in the paper's section VIII, a beam search
makes the nodes as it reaches them: each is the beginning of a text, and the grammar is asked
whether that beginning can still be completed. So no grammar makes the graph large.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.data.retina import brighten
from lenet.models.network import evaluating
from lenet.models.swept import Swept
from lenet.reading.strips import HEIGHT, Strips
from lenet.scoring import PIXELS_AT_ONCE

BEAM = 12  # beginnings kept at each position, so none with a probability above 1/12 is lost
FEWEST = 3  # that are kept however unlikely, so that even a plain text has runners-up
NEGLIGIBLE = 1e-3  # a probability that is not followed, beside that of the best

Spelling = tuple[int, ...]  # class numbers


class Text(NamedTuple):
    spelling: Spelling
    probability: float
    places: tuple[float, ...]  # of the characters along the line, from 0 to 1


@torch.no_grad()
def sweeps_of(network: Swept, strips: Tensor) -> list[tuple[np.ndarray, ...]]:
    """uint8 (N, 1, 32, width) → each strip's probabilities at each of the network's stretches."""
    x = strips.to(network.example(0))
    widths = [round(stretch * x.shape[3]) for stretch in network.stretches]
    # As one batch, with paper after the narrower views: on one line, a pass is mostly overhead.
    views = [F.interpolate(x, (HEIGHT, width), mode="bilinear") for width in widths]
    batch = torch.cat([F.pad(view, (0, max(widths) - view.shape[3])) for view in views])
    with evaluating(network):
        found = (-network(brighten(batch, network.retina)).cpu().double()).softmax(2)
    parts = zip(found.split(len(x)), widths, strict=True)
    sweeps = [part[:, : width // network.stride].numpy() for part, width in parts]
    return list(zip(*sweeps, strict=True))


def read_strips(network: Swept, strips: Strips) -> list[Text]:
    """Only strips of one width share a batch, so that none is padded for another's sake."""
    widths, texts = strips.widths.cpu(), dict[int, Text]()
    for width in widths.unique().tolist():
        alike = (widths == width).nonzero()[:, 0]
        for batch in alike.split(PIXELS_AT_ONCE // (HEIGHT * width * len(network.stretches)) or 1):
            sweeps = sweeps_of(network, strips[batch].pictures(width))
            texts.update(zip(batch.tolist(), (likeliest(own)[0] for own in sweeps), strict=True))
    return [texts[n] for n in range(len(strips))]


def likeliest(
    sweeps: Sequence[np.ndarray], may_fit: Callable[[Spelling], bool] = lambda spelling: True
) -> list[Text]:
    """The best first. A text's probability is its mean over the sweeps along one line.

    A sweep has the probabilities (positions, classes + 1), with the blank last.
    """
    found: dict[Spelling, list[Text]] = defaultdict(list)
    for sweep in sweeps:
        for text in _beam_search(sweep, may_fit):
            found[text.spelling].append(text)
    means = [
        own[0]._replace(probability=min(sum(text.probability for text in own) / len(sweeps), 1.0))
        for own in found.values()
    ]
    return sorted(means, key=lambda text: -text.probability)


def spelled(spelling: Sequence[int], classes: Sequence[str]) -> str:
    """_ stands for a label's character that is not among the classes."""
    return "".join(classes[c] if c < len(classes) else "_" for c in spelling)


def _beam_search(sweep: np.ndarray, may_fit: Callable[[Spelling], bool]) -> list[Text]:
    """Paths that spell the same are added up, as in the forward penalty."""
    blank = sweep.shape[1] - 1
    ranked = np.argsort(-sweep[:, :blank], axis=1)[:, :BEAM].tolist()
    beam: dict[Spelling, list[float]] = {(): [1.0, 0.0]}  # of paths that end in a blank, and not
    entered: dict[Spelling, tuple[float, float]] = {}  # the likeliest way into each, and its place
    for position, (p, order) in enumerate(zip(sweep.tolist(), ranked, strict=True)):
        fewest, place = FEWEST if p[blank] < 0.5 else 0, (position + 0.5) / len(sweep)
        followed = [c for rank, c in enumerate(order) if rank < fewest or p[c] > NEGLIGIBLE]
        after: dict[Spelling, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for spelling, (closed, held) in beam.items():
            after[spelling][0] += (closed + held) * p[blank]
            for c in followed:
                if repeat := spelling[-1:] == (c,):
                    after[spelling][1] += held * p[c]
                if may_fit(longer := (*spelling, c)):
                    step = p[c] * (closed if repeat else closed + held)
                    after[longer][1] += step
                    entered[longer] = max(entered.get(longer, (0.0, 0.0)), (step, place))
        best = sorted(after.items(), key=lambda item: -sum(item[1]))[:BEAM]
        least = NEGLIGIBLE * sum(best[0][1])
        beam = dict(best[:FEWEST] + [item for item in best[FEWEST:] if sum(item[1]) > least])
    return [
        Text(s, sum(ways), tuple(sorted(entered[s[: n + 1]][1] for n in range(len(s)))))
        for s, ways in beam.items()
    ]
