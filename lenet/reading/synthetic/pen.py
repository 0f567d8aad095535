"""A simulated pen: the paths that it takes, and the ink that it leaves.

A path is (points, 2), x and then y, in the order written. A digit reaches from y = 0 down to y = 1.
"""

from collections.abc import Sequence
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from lenet.reading.synthetic import forms

DENSITY = 60  # points along a stroke as long as a digit is high

T = TypeVar("T")


def pick(options: Sequence[T], rng: Generator) -> T:
    return options[int(rng.random() * len(options))]


def digit(character: str, rng: Generator) -> np.ndarray:
    """One of the digit's forms, by an unsteady hand."""
    form = pick(forms.DIGITS[character], rng)
    path = traced(form, rng.uniform(0.15, 0.5), rng)
    for _ in range(2):  # at each end
        path = _flicked(path[::-1], rng) if rng.random() < 0.3 else path[::-1]
    if rng.random() < 0.03:  # gone over again
        path = np.concatenate([path, traced(form, 0.5, rng)])
    path = bent(path, rng)
    width = rng.uniform(0.3, 0.8) if character == "1" else rng.uniform(0.5, 0.88)
    return (path - path.min(0)) * (width, 1 / np.ptp(path[:, 1]))


def sign(character: str, rng: Generator) -> np.ndarray:
    shapes, *ranges = forms.SIGNS[character]
    width, height, middle = (rng.uniform(*bounds) for bounds in ranges)
    unsteady = 0.1 if character == ":" else 0.4
    return (traced(pick(shapes, rng), unsteady, rng) - 0.5) * (width, height) + (0, middle)


def small_letter(character: str, rng: Generator) -> np.ndarray:
    path = traced(pick(forms.SMALL_LETTERS[character], rng), 0.25, rng)
    return path * (rng.uniform(0.4, 0.7) * (1.5 if character in "mw" else 1), 1.3)


def scribble(rng: Generator) -> np.ndarray:
    """A tangle, a zigzag, a row of loops, or straight strokes as in a cross or a star."""
    count, width, kind = rng.integers(9, 22), rng.uniform(0.7, 2.2), rng.random()
    corners = rng.random((count, 2))
    if kind < 0.25:
        ends = corners[: count // 2, None] * [[1], [-1]] + [[0], [1]]
        return np.concatenate(
            [_resampled(stroke, stroke) for stroke in ends * (width / 2 + 0.4, 1)]
        )
    if kind < 0.65:
        corners[:, 0] = np.linspace(0, 1, count) + rng.normal(0, rng.uniform(0, 0.15), count)
        corners[:, 1] = 0.5 * corners[:, 1] + 0.6 * (np.arange(count) % 2)
    path = smoothed(corners * (width, 1))
    return _resampled(path, path)


def traced(form: str, unsteady: float, rng: Generator) -> np.ndarray:
    corners, blend = _curve(form)
    return blend @ (corners + rng.normal(0, unsteady / 9, corners.shape))


def bent(path: np.ndarray, rng: Generator) -> np.ndarray:
    """Rippled, with its waist moved, its back curved, and its top wider than its foot or not."""
    waist, back, taper, tilt, *ripple = rng.normal(0, (0.065, 0.045, 0.22, 0.1, 4, 4, 4, 4, 9, 9))
    x, y = (path + 0.03 * np.sin(path @ np.reshape(ripple[:4], (2, 2)) + ripple[4:])).T
    x, bulge = x - x.mean(), np.sin(np.pi * y)
    return np.array([x * (1 + taper * (y - 0.5)) + back * bulge, y + waist * bulge + tilt * x]).T


def smoothed(points: np.ndarray) -> np.ndarray:
    """Chaikin's corner cutting, which keeps the two ends."""
    for _ in range(3 if len(points) > 2 else 0):
        here, there = points[:-1], points[1:]
        cut = np.stack([3 * here + there, here + 3 * there], 1).reshape(-1, points.shape[1]) / 4
        points = np.concatenate([points[:1], cut[1:-1], points[-1:]])
    return points


def inked(
    points: np.ndarray, levels: np.ndarray, nib: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """A uint8 picture with a dab at each point. The points and the nib's sides are in pixels."""
    down, across = _nib(*(max(1, round(side)) for side in nib))
    rim = 2 * int(nib.max()) + 4  # what falls outside the picture lands here
    rows, columns = shape[0] + 2 * rim, shape[1] + 2 * rim
    x, y = (points + rim).astype(np.intp).T
    places = y.clip(rim // 2, rows - rim // 2) * columns + x.clip(rim // 2, columns - rim // 2)
    ink = np.zeros(rows * columns, np.uint8)
    ink[places[:, None] + (down * columns + across)] = levels.astype(np.uint8)[:, None]
    return ink.reshape(rows, columns)[rim:-rim, rim:-rim]


def _flicked(path: np.ndarray, rng: Generator) -> np.ndarray:
    """The pen is lifted early, or runs on, or turns into a hook."""
    if rng.random() < 0.35:
        return path[: -rng.integers(1, 2 + len(path) // 12)]
    count, (dx, dy) = rng.integers(4, DENSITY // 4), path[-1] - path[-3]
    angles = np.arctan2(dy, dx) + rng.normal(0, 1.6) * np.linspace(0.3, 1, count)
    steps = np.array([np.cos(angles), np.sin(angles)]).T / DENSITY
    return np.concatenate([path, path[-1] + steps.cumsum(0)])


def _resampled(values: np.ndarray, path: np.ndarray) -> np.ndarray:
    """The values at equal steps along the path."""
    along = np.concatenate([[0], np.hypot(*np.diff(path, axis=0).T).cumsum()])
    steps = np.linspace(0, along[-1], int(along[-1] * DENSITY) + 2)
    return np.stack([np.interp(steps, along, column) for column in values.T], 1)


@cache
def _curve(form: str) -> tuple[np.ndarray, np.ndarray]:
    """The form's corners, and the matrix that blends them into the points of its strokes.

    Strokes that name the same corner share it, so they still meet when it moves.
    """
    names = sorted(set(form.replace(",", "").split()))
    corners = np.array([[int(x), int(y)] for x, y in map(tuple, names)]) / 9
    strokes = (
        smoothed(np.eye(len(names))[[names.index(name) for name in stroke.split()]])
        for stroke in form.split(",")
    )
    return corners, np.concatenate([_resampled(blend, blend @ corners) for blend in strokes])


@cache
def _nib(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of the pixels in an ellipse."""
    y, x = ((np.arange(side) + 0.5) / side - 0.5 for side in (rows, columns))
    down, across = np.nonzero(np.hypot(y[:, None], x) <= 0.5)
    return down - rows // 2, across - columns // 2
