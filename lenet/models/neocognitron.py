"""The neocognitron: Fukushima, A self-organizing neural network model for a mechanism of pattern
recognition unaffected by shift in position, 1980. Its planes learn with no teacher and no gradient.

layer    output
S1       16@28x28    5x5 windows
C1       16@14x14
S2       80@10x10    5x5 windows
C2       80@5x5
output   10          a linear classifier, which alone sees the labels
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Sequential

from lenet.models.network import DIGITS, Classes, Network, Retina
from lenet.models.organising import Organising, draw_windows, window_norms
from lenet.models.readout import readout
from lenet.nn._layer import Layer

LESSONS = 10_000  # windows that a stage learns from
NOVEL = 0.75  # a window whose best cosine is below this starts a new plane, at first
SATURATION = 0.5  # the input at which a C-cell gives half of its most


class SCells(Organising):
    """A cell answers if the cosine of its window u and its plane's weights w is above θ.

    s = max(0, w·u − θ‖u‖) / (1 − θ), with ‖w‖ = 1
    """

    w: Tensor

    def __init__(self, inputs: int, planes: int, size: int = 5, threshold: float = 0.6) -> None:
        super().__init__()
        self.inputs, self.planes, self.size, self.threshold = inputs, planes, size, threshold
        self.register_buffer("w", torch.zeros(planes, inputs, size, size))

    def learn(self, x: Tensor, rng: torch.Generator) -> None:
        """The strongest cell adds the window to its plane.

        The cosine that counts as an answer rises to 1, so that all planes start even where windows
        are much alike, as in photographs.
        """
        w = self.w.zero_().view(self.planes, -1)
        sums, started = torch.zeros_like(w), 0
        windows = draw_windows(x, self.size, LESSONS, rng).flatten(1)
        for u, least in zip(windows, torch.linspace(NOVEL, 1, LESSONS).tolist(), strict=True):
            answer, winner = (w @ u).max(0)
            if started < self.planes and answer < least * u.norm():
                winner, started = started, started + 1
            sums[winner] += u
            w[winner] = F.normalize(sums[winner], dim=0)

    def respond(self, x: Tensor) -> Tensor:
        θ = self.threshold
        return (F.conv2d(x, self.w) - θ * window_norms(x, self.size)).relu() / (1 - θ)


class CCells(Layer):
    """A cell takes a weighted sum of 4x4 S-cells of one plane, and saturates. The stride is 2."""

    blur: Tensor

    def __init__(self) -> None:
        super().__init__()
        # A buffer moves with the layer. A tensor made in `forward` would make a GPU wait for it.
        profile = torch.tensor([1, 3, 3, 1]) / 8
        self.register_buffer("blur", profile.outer(profile), persistent=False)

    def forward(self, s: Tensor) -> Tensor:
        planes = s.shape[1]
        blur = self.blur.to(s.dtype).expand(planes, 1, 4, 4)
        c = F.conv2d(s, blur, stride=2, padding=1, groups=planes).relu()
        return c / (SATURATION + c)


class Neocognitron(Network):
    """(N, 1, 32, 32) → (N, classes) logits. `planes` are those of the second stage."""

    retina = Retina(background=0.0, ink=1.0)

    def __init__(self, classes: Classes = DIGITS, *, planes: int = 80) -> None:
        super().__init__(classes, planes=planes)
        self.s1 = Sequential(SCells(1, 16))
        self.c1 = Sequential(CCells())
        self.s2 = Sequential(SCells(16, planes))
        self.c2 = Sequential(CCells())
        self.output = readout(planes * 5 * 5, len(self.classes))
