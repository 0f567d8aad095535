"""Writing in its surroundings: the ink, and what else falls inside the crop."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from lenet.reading.synthetic.hand import Writing
from lenet.reading.synthetic.pen import inked, pick

UNIT = 40  # pixels in a digit's height
INK = 128  # the level of the writing, which leaves room for darker things


class Page:
    """A crop around some writing. Its picture is how dark each pixel is."""

    def __init__(self, writing: Writing, rng: Generator) -> None:
        self.rng, self.writing = rng, writing
        extent = writing.points if len(writing.points) else np.array([[0, 0], [rng.gamma(3), 1]])
        x, y = extent.T * UNIT
        low, high = np.array([x.min(), y.min()]), np.array([x.max(), y.max()])
        self.room = pick((0.12, 0.12, 0.25, 0.25, 0.45, 0.45, 0.45, 0.8), rng)
        before, after = (rng.uniform(-0.1, 1, (2, 2)) * self.room * (2, 1) + writing.pen / 2) * UNIT
        if writing.pitch or rng.random() < 0.08:
            before[0], after[0] = rng.uniform(0.3, 2.2, 2) * UNIT
        self.origin = before - low
        self.left, self.top = before  # of the writing, and likewise its right and bottom
        self.right, self.bottom = before + high - low
        self.width, self.height = (before + high - low + after).clip(8).astype(int).tolist()
        self.picture = Image.new("L", (self.width, self.height))
        self.draw = ImageDraw.Draw(self.picture)

    def inked(self, writing: Writing, shift: tuple[float, float] = (0, 0)) -> np.ndarray:
        """uint8, about INK where the pen has passed."""
        nib = (writing.pen * UNIT * self.rng.uniform(0.8, 1.2, 2)).clip(1.4 if writing.pen else 1)
        points = writing.points * UNIT + self.origin + shift
        return inked(points, INK * writing.pressure, nib, (self.height, self.width))

    def rule(self, x0: float, y0: float, x1: float, y1: float, level: int, width: int) -> None:
        self.draw.line((x0, y0, x1, y1), level, width)

    def _style(self) -> tuple[int, int]:
        """The level and the width of a printed line."""
        return int(INK * self.rng.uniform(0.35, 1.2) ** 2), pick((1, 2, 2, 3, 3, 4, 5), self.rng)

    def add_frame(self) -> None:
        """A cell of a table, some of whose sides may be faint, broken or out of the crop."""
        rng, (level, width) = self.rng, self._style()
        rooms = self.left, self.top, self.width - self.right, self.height - self.bottom
        left, top, right, bottom = (rng.uniform(0, 0.95) * min(r, 0.5 * UNIT) for r in rooms)
        right, bottom = self.width - 1 - right, self.height - 1 - bottom
        beyond, lean = pick((0, UNIT), rng), rng.normal(0, 1.2)
        sides = [(left - beyond, y - lean, right + beyond, y + lean) for y in (top, bottom)]
        sides += [(x + lean, top - beyond, x - lean, bottom + beyond) for x in (left, right)]
        for x0, y0, x1, y1 in sides:
            if rng.random() < 0.75:
                self.rule(x0, y0, x1, y1, int(level * rng.uniform(0.4, 1.3)), width)
        if rng.random() < 0.2:  # a piece of a side, where the crop or the threshold lost the rest
            x, y = pick((1, self.width - 2), rng), pick((0, self.height), rng)
            self.rule(x, y, x, self.height * rng.uniform(0.3, 0.7), *self._style())

    def add_comb(self) -> None:
        """A box for each character, or ticks between them."""
        rng, (level, width) = self.rng, self._style()
        top, bottom = self.origin[1] + UNIT * rng.uniform((-0.45, 1.08), (-0.15, 1.35))
        ticks, apart = rng.random() < 0.35, pick((0, 0, 3), rng)
        start = bottom - UNIT * rng.uniform(0.2, 0.5) if ticks else top
        pitch = self.writing.pitch * UNIT
        for x in np.arange(self.origin[0] % pitch - pitch, self.width, pitch):
            left, right = x + apart, x + pitch - apart
            corners = [(left, start), (left, bottom), (right, bottom), (right, start)]
            self.draw.line(corners if ticks else [*corners, corners[0]], level, min(width, 3))

    def add_rules(self) -> None:
        """A line to write on, solid or dotted, or ruled or squared paper."""
        rng, (level, width) = self.rng, self._style()
        base, lean = self.origin[1] + UNIT * rng.uniform(0.85, 1.3), rng.normal(0, 2)
        kind = rng.random()
        if kind < 0.2:
            step = rng.uniform(5, 14)
            dash = step * rng.uniform(0.25, 0.65)
            for x in np.arange(0, self.width, step):
                self.rule(x, base, x + dash, base, level, min(width, 3))
        elif kind < 0.65:
            self.rule(0, base - lean, self.width, base + lean, level, width)
        else:
            step, level = (
                UNIT * rng.uniform(0.55, 1.6),
                min(level, int(INK * rng.uniform(0.3, 0.7))),
            )
            for y in np.arange(base % step, self.height, step):
                self.rule(0, y - lean, self.width, y + lean, level, min(width, 2))
            for x in np.arange(rng.random() * step, self.width if kind > 0.82 else 0, step):
                self.rule(x + lean / 3, 0, x - lean / 3, self.height, level, min(width, 2))

    def add_edge(self) -> None:
        """The black beyond a scanned sheet, or the shadow of its fold."""
        rng, side = self.rng, self.rng.integers(6)
        level, (w, h) = int(rng.uniform(0.7 * INK, 255)), self.picture.size
        room = (self.left, w - self.right, self.left, w - self.right, self.top, h - self.bottom)[
            side
        ]
        inner = max(0, room - 3) * rng.uniform(0.15, 0.9) + rng.normal(0, 0.8, 5)
        outer = np.full(5, -1.0) if rng.random() < 0.7 else inner - rng.uniform(2, 12)
        depth = np.concatenate([inner, outer[::-1]])
        along = np.array([0, 1, 2, 3, 4, 4, 3, 2, 1, 0]) / 4
        if side < 4:
            x, y = (w - depth if side % 2 else depth), along * h
        else:
            x, y = along * w, (h - depth if side % 2 else depth)
        self.draw.polygon(np.stack([x, y], 1).ravel().tolist(), level)

    def add_specks(self) -> None:
        """Dirt, too faint or too far from the line to be a point."""
        for x, y, size, level in self.rng.random((self.rng.integers(1, 7), 4)):
            x, y, size = x * self.width, y * self.height, 1 + 2.5 * size
            near = 0.25 < (y - self.origin[1]) / UNIT < 1.3
            self.draw.ellipse((x, y, x + size, y + size), int(level * INK * (0.13 if near else 1)))

    def stray(self, neighbour: Writing) -> np.ndarray:
        """The feet of the line above, or the heads of the line below."""
        rng, rows = self.rng, neighbour.points[:, 1] * UNIT + self.origin[1]
        shown = UNIT * rng.uniform(0.08, 0.33)
        if rng.random() < 0.5:
            drop = min(shown, self.top) - rows.max()
        else:
            drop = max(self.height - shown, self.bottom) - rows.min()
        return self.inked(neighbour, (rng.uniform(-UNIT, self.right - self.left), drop))
