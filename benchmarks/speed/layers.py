"""Single layers beside torch's own: strided convolutions, and the string loss."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet import functional as LF
from lenet.kernels.operations import strings

Timed = Callable[[], object]

# The batch, input maps, output maps, the input's side, the kernel's, the stride and the padding.
STRIDED = {
    "AlexNet's first layer: 11x11 at stride 4": (32, 3, 96, 227, 11, 4, 0),
    "ResNet's first layer: 7x7 at stride 2": (16, 3, 64, 224, 7, 2, 3),
    "64 to 128 maps of 32x32: 3x3 at stride 2": (64, 64, 128, 32, 3, 2, 1),
    "16 to 32 maps of 64x64: 3x3 at stride 8": (32, 16, 32, 64, 3, 8, 1),
    "Patches of 16x16": (16, 3, 192, 224, 16, 16, 0),
}
# The positions, the classes with the blank, and the characters, for 32 lines.
LINES = {"7 characters in 44 positions": (44, 11, 7), "12 in 80": (80, 18, 12)}


def strided_contenders(
    batch: int, maps: int, outputs: int, side: int, size: int, stride: int, padding: int
) -> dict[str, Timed]:
    x = torch.randn(batch, maps, side, side, requires_grad=True)
    w = torch.randn(outputs, maps, size, size, requires_grad=True)
    δ = torch.randn(batch, outputs, *[(side + 2 * padding - size) // stride + 1] * 2)

    def both_passes(conv: Callable[..., Tensor]) -> Timed:
        return lambda: torch.autograd.grad(conv(x, w, None, stride, padding), (x, w), δ)

    return {"Stock": both_passes(F.conv2d), "Ours": both_passes(LF.conv2d)}


def string_contenders(positions: int, classes: int, length: int) -> dict[str, Timed]:
    y = torch.randn(32, positions, classes, requires_grad=True)
    texts = torch.randint(classes - 1, (32, length))

    def ctc(y: Tensor, texts: Tensor) -> Tensor:
        log_p = (-y).log_softmax(2).transpose(0, 1)
        return F.ctc_loss(log_p, texts, [positions] * 32, [length] * 32, classes - 1)  # type: ignore[arg-type]

    def both_passes(loss: Callable[..., Tensor]) -> Timed:
        return lambda: torch.autograd.grad(loss(y, texts), y)

    return {
        "`F.ctc_loss`": both_passes(ctc),
        "The Functions": both_passes(LF.string_loss),
        "The trainer's kernel": both_passes(strings.string_loss),
    }
