"""The diagrams of docs/backprop.md. Their numbers come from our Functions.

    python -m benchmarks.diagrams

It writes them to docs/images.
"""

from pathlib import Path

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Rectangle
from torch import Tensor

from lenet import functional as LF
from lenet.functional.convolution import correlate, pad, rot180, unskip
from lenet.models import LeNet5

IMAGES = Path(__file__).parents[1] / "docs" / "images"
FORWARD, BACKWARD = "#0072b2", "#c44e00"
PALE_FORWARD, PALE_BACKWARD, GREY = "#d3e8f5", "#fbdfc9", "#eeeeee"
CELL = 0.45  # the side of a grid's cell, in inches like every length here

Point = tuple[float, float]


def canvas(width: float, height: float) -> Axes:
    axes = Figure(figsize=(width, height)).add_axes((0, 0, 1, 1))
    axes.set(xlim=(0, width), ylim=(0, height))
    axes.axis("off")
    return axes


def write(axes: Axes, at: Point, text: str, colour: str = "black", size: int = 12) -> None:
    text = text.replace("-", "−")  # no text here has a hyphen
    axes.text(*at, text, color=colour, size=size, ha="center", va="center", linespacing=1.4)


def arrow(axes: Axes, start: Point, end: Point, colour: str) -> None:
    style = {"arrowstyle": "-|>", "color": colour, "linewidth": 1.6, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=style)


def box(axes: Axes, centre: Point, width: float, height: float, text: str, size: int = 12) -> None:
    corner = centre[0] - width / 2, centre[1] - height / 2
    style = "round,pad=0,rounding_size=0.08"
    axes.add_patch(FancyBboxPatch(corner, width, height, boxstyle=style, facecolor=GREY))
    write(axes, centre, text, size=size)


def wire(axes: Axes, left: float, right: float, y: float, value: str, gradient: str) -> None:
    """A value going to the right, and under it its gradient coming back."""
    arrow(axes, (left, y + 0.07), (right, y + 0.07), FORWARD)
    arrow(axes, (right, y - 0.07), (left, y - 0.07), BACKWARD)
    write(axes, ((left + right) / 2, y + 0.27), value, FORWARD)
    write(axes, ((left + right) / 2, y - 0.27), gradient, BACKWARD)


def grid(axes: Axes, centre: Point, values: Tensor, title: str, shaded: Tensor, fill: str) -> None:
    rows, columns = values.shape
    left, top = centre[0] - columns * CELL / 2, centre[1] + rows * CELL / 2
    write(axes, (centre[0], top + 0.22), title)
    for row in range(rows):
        for column in range(columns):
            x, y = left + column * CELL, top - (row + 1) * CELL
            colour = fill if shaded[row, column] else "white"
            axes.add_patch(Rectangle((x, y), CELL, CELL, facecolor=colour, edgecolor="grey"))
            write(axes, (x + CELL / 2, y + CELL / 2), f"{values[row, column]:g}")


def neuron() -> Axes:
    x, w, b = (torch.tensor([[value]], requires_grad=True) for value in (2.0, 0.5, -1.0))
    z = LF.linear(x, w, b[0])
    a = LF.sigmoid(z)
    loss = LF.squared_error(a, torch.ones(1, 1))
    values = {"x": x, "w": w, "b": b, "z": z, "a": a, "E": loss}
    gradients = dict(zip(values, torch.autograd.grad(loss, list(values.values())), strict=True))

    axes = canvas(10.2, 4.5)
    wires = {
        "x": (0.2, 1.7, 3.5),
        "w": (0.2, 1.7, 2.55),
        "b": (0.2, 1.7, 1.6),
        "z": (3.1, 4.5, 2.55),
        "a": (5.9, 7.1, 2.55),
        "E": (8.8, 10.0, 2.55),
    }
    for name, place in wires.items():
        value, gradient = values[name].item(), gradients[name].item()
        wire(axes, *place, f"{name} = {value:g}", f"d{name} = {gradient:g}")
    box(axes, (2.4, 2.55), 1.4, 2.6, "z = w x + b")
    box(axes, (5.2, 2.55), 1.4, 0.9, "a = sigmoid(z)")
    box(axes, (7.95, 2.55), 1.7, 0.9, "E = ½ (a − y)²")
    write(axes, (2.4, 0.65), "δ is dz\ndx = δ · w\ndw = δ · x\ndb = δ", BACKWARD)
    write(axes, (5.2, 1.7), "δ is da\ndz = δ · a (1 − a)", BACKWARD)
    write(axes, (7.95, 1.7), "δ is dE\nda = δ · (a − y)", BACKWARD)
    write(axes, (6.6, 3.9), "Forward: the values, from left to right", FORWARD, 14)
    write(axes, (6.6, 0.7), "Backward: the gradients, from right to left", BACKWARD, 14)
    return axes


def chain() -> Axes:
    model = LeNet5()
    kinds = "convolve", "subsample", "convolve", "subsample", "convolve", "linear", "distances"
    names = "C1", "S2", "C3", "S4", "C5", "F6", "RBF"
    axes, x = canvas(14.3, 2.3), model.example(1)
    width, gap, y = 0.9, 0.85, 1.25
    for n, (name, kind) in enumerate([*zip(names, kinds, strict=True), ("Loss", "E")]):
        left = 0.15 + n * (width + gap)
        shape = "x".join(map(str, x.shape[1:]))
        if n == 0:  # the picture needs no gradient
            arrow(axes, (left, y), (left + gap, y), FORWARD)
        else:
            wire(axes, left, left + gap, y, "", "δ")
        write(axes, (left + gap / 2, y + 0.27), shape, FORWARD, 10)
        centre = left + gap + width / 2
        box(axes, (centre, y), width, 0.8, f"{name}\n{kind}", 10)
        if n < len(model):
            x = model[n](x)
            if any(parameter.requires_grad for parameter in model[n].parameters()):
                arrow(axes, (centre, y - 0.4), (centre, y - 0.75), BACKWARD)
                write(axes, (centre, y - 0.92), "dc, db" if name[0] == "S" else "dw, db", BACKWARD)
    write(axes, (7.15, 2.05), "Each δ has the shape of the value above it: maps x rows x columns")
    return axes


def rotation() -> Axes:
    axes = canvas(10.2, 5.6)
    w, δ = torch.tensor([[1.0, 2], [3, 4]]), torch.tensor([[10.0, 20], [30, 40]])
    write(axes, (5.1, 5.35), "Forward: the middle input, x, is in four windows", FORWARD, 14)
    for n, (row, column) in enumerate([(0, 0), (0, 1), (1, 0), (1, 1)]):
        centre = 1.5 + 2.4 * n, 4.05
        left, top = centre[0] - 1.5 * CELL, centre[1] + 1.5 * CELL
        write(axes, (centre[0], top + 0.22), f"the window whose δ is {δ[row, column]:g}", size=11)
        for i in range(3):
            for j in range(3):
                x, y = left + j * CELL, top - (i + 1) * CELL
                inside = i - row in (0, 1) and j - column in (0, 1)
                colour = PALE_FORWARD if inside else "white"
                axes.add_patch(Rectangle((x, y), CELL, CELL, facecolor=colour, edgecolor="grey"))
                if inside:
                    write(axes, (x + CELL / 2, y + CELL / 2), f"{w[i - row, j - column]:g}")
        middle = left + CELL, top - 2 * CELL
        axes.add_patch(Rectangle(middle, CELL, CELL, fill=False, linewidth=2.5))
        write(axes, (centre[0], 3.15), f"x meets weight {w[1 - row, 1 - column]:g}", FORWARD)

    write(axes, (5.1, 2.65), "Backward: its dx is 10·4 + 20·3 + 30·2 + 40·1", BACKWARD, 14)
    padded = pad(δ[None, None], (1, 1))
    dx = correlate(padded, rot180(w)[None, None])[0, 0]
    grid(axes, (2.4, 1.05), padded[0, 0], "pad(δ)", padded[0, 0] != 0, PALE_BACKWARD)
    write(axes, (3.95, 1.05), "⊗", size=20)
    grid(axes, (5.1, 1.05), rot180(w), "rot180(w)", w != 0, PALE_FORWARD)
    write(axes, (6.3, 1.05), "=", size=20)
    grid(axes, (7.6, 1.05), dx, "dx", dx == dx[1, 1], PALE_BACKWARD)
    return axes


def unskipping() -> Axes:
    axes = canvas(9.8, 3.3)
    δ = torch.tensor([[1.0, 2], [3, 4]])
    between, whole = (unskip(δ[None, None], (2, 2), (side, side))[0, 0] for side in (3, 4))
    write(axes, (4.8, 3.05), "4x4 windows fit, and a stride of 2 keeps 2x2 of them", size=14)
    grid(axes, (0.9, 1.3), δ, "δ", δ != 0, PALE_BACKWARD)
    grid(axes, (4.2, 1.3), between, "", between != 0, PALE_BACKWARD)
    grid(axes, (8.3, 1.3), whole, "δ′: an entry for each window", whole != 0, PALE_BACKWARD)
    steps = {
        (1.55, 3.3): "zeros between\nneighbours",
        (5.1, 7.2): "zeros for the windows\nafter the last one kept",
    }
    for (start, end), text in steps.items():
        arrow(axes, (start, 1.3), (end, 1.3), BACKWARD)
        write(axes, ((start + end) / 2, 1.68), text, BACKWARD)
    return axes


def main() -> None:
    diagrams = {"neuron": neuron, "chain": chain, "rot180": rotation, "unskip": unskipping}
    for name, draw in diagrams.items():
        draw().figure.savefig(IMAGES / f"{name}.png", dpi=90)  # type: ignore[union-attr]


if __name__ == "__main__":
    main()
