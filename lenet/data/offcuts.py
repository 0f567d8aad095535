"""The pieces into which a line of touching characters can be cut: good ones, and non-characters."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from lenet.data.cuts import between, cuts_of
from lenet.pictures.marks import cropped, stroke_width


def offcuts(
    inks: Sequence[np.ndarray], rng: np.random.Generator
) -> tuple[dict[int, np.ndarray], list[np.ndarray]]:
    """Push the characters together and cut them apart again.

    Returns the pieces that are still fair likenesses, by their place in `inks`, and some of those
    that are plainly too little or too much for one character.
    """
    gaps = rng.choice([-2, -2, -1, -1, 0, 0, 1, 3, 6], len(inks) - 1).tolist()
    layers = side_by_side(inks, gaps, rng.integers(-3, 4, len(inks)).tolist())
    cover, height = layers.max(0), max(len(ink) for ink in inks)
    cuts = cuts_of(cover, height, stroke_width(cover))
    before = np.pad(layers.cumsum(2), ((0, 0), (0, 0), (1, 0)))
    behind = np.array([before[:, np.arange(len(cover)), cut.columns] for cut in cuts])
    starts, stops = np.triu_indices(len(cuts), 1)
    held = (behind[stops] - behind[starts]).clip(0).sum(2)  # (pieces, characters): ink of each
    whole = layers.sum((1, 2)) + 1e-6
    likeness = held / (whole + held.sum(1, keepdims=True) - held)  # intersection over union

    def piece(index: int) -> np.ndarray:
        return cropped(between(cover, cuts[starts[index]], cuts[stops[index]])[0])

    shares = held / whole
    second = np.sort(shares, axis=1)[:, -2]  # of the character that it holds second most of
    merit = likeness * (second < 0.3)[:, None] * (shares > 0.78)
    best = (merit + rng.uniform(0, 0.15, merit.shape)).argmax(0)
    fair = {place: piece(i) for place, i in enumerate(best) if merit[i, place] > 0.7}

    wrong = (likeness.max(1) < 0.6) | (second > 0.6)
    wrong &= (0.2 * whole.mean() < held.sum(1)) & (held.sum(1) < 2 * whole.mean())
    # Two narrow characters in one piece are the likeliest to pass for a single one.
    pairs = [
        ink
        for pair in pairwise(layers)
        if (ink := cropped(np.maximum(*pair))).shape[1] < 1.25 * height
    ]
    pieces = [*pairs, *map(piece, rng.permutation(np.flatnonzero(wrong))[: 2 * len(inks)])]
    return fair, [ink for ink in pieces if len(ink) > 0.45 * height and not is_upright_bar(ink)]


def side_by_side(
    inks: Sequence[np.ndarray], gaps: Sequence[int], drops: Sequence[int]
) -> np.ndarray:
    """(characters, height, width): a layer for each, `gaps` pixels apart at their closest."""
    height = max(len(ink) + 2 * abs(drop) for ink, drop in zip(inks, drops, strict=True)) + 1
    width = sum(ink.shape[1] for ink in inks) + sum(max(0, gap) for gap in gaps)
    layers = np.zeros((len(inks), height, width), np.float32)
    reached, left, right = np.full(height, -np.inf), 0, 0  # where the ink so far ends, in each row
    for layer, ink, gap, drop in zip(layers, inks, [0, *gaps], drops, strict=True):
        top, solid = (height - len(ink)) // 2 + drop, ink > 0.5
        rows, inked = slice(top, top + len(ink)), solid.any(1)
        meets = (reached[rows] - solid.argmax(1))[inked].max(initial=-np.inf)
        left = max(left, int(meets if np.isfinite(meets) else right) + gap)
        layer[rows, left : left + ink.shape[1]] = ink
        right = max(right, left + ink.shape[1])
        ends = left + ink.shape[1] - solid[:, ::-1].argmax(1)
        reached[rows] = np.maximum(reached[rows], np.where(inked, ends, -np.inf))
    return layers[..., :right]


def is_upright_bar(ink: np.ndarray) -> bool:
    """Such ink is a fair 1, whatever it was cut from."""
    rows, columns = np.nonzero(ink >= 0.5 * ink.max())
    rows, columns = rows - rows.mean(), columns - columns.mean()
    slant = rows @ columns / max(1, rows @ rows)
    return bool(abs(slant) < 0.8 and (columns - slant * rows).std() < 0.26 * rows.std())
