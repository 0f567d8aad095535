"""A plan is compared with its layers once, since the kernels will meet CPUs that we never tried.

Both run on weights and inputs that are drawn here. The user's own may be zero, saturated or NaN.
"""

from collections.abc import Sequence
from math import prod, sqrt

import torch
from torch import Tensor

from lenet.kernels.native.lanes import LANES
from lenet.kernels.planning.layer import Layer
from lenet.kernels.planning.plan import Plan
from lenet.kernels.runtime.function import Fused, copies_with, run_plainly

# Rounding can flip a ReLU or a maximum, which changes gradients. Among few units that seldom
# happens, so it is tried again. Among many it is a small share of a norm, so norms are compared.
TRIES = 4
OUTPUT_TOLERANCE, GRADIENT_TOLERANCE = 1e-3, 1e-2
# Of the largest gradient, or of δ. A bias before a normalisation, or a weight before a saturated
# layer, has a gradient that is nothing but rounding.
NEGLIGIBLE = 1e-4


def find_difference(
    plan: Plan, layers: Sequence[Layer], dtype: torch.dtype, wanted: Sequence[bool]
) -> str:
    """What differs on every try, or "". `wanted` says which of x and the tensors get a gradient."""
    generator = torch.Generator().manual_seed(0)
    with (
        torch.inference_mode(False),
        torch.set_grad_enabled(any(wanted)),
        torch.device("cpu"),
        # Activation checkpointing counts the tensors that are saved, and must not see these.
        torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda t: t),
    ):
        for _ in range(TRIES):
            if not (difference := _compare(plan, layers, dtype, wanted, generator)):
                break
    return difference


def _compare(
    plan: Plan,
    layers: Sequence[Layer],
    dtype: torch.dtype,
    wanted: Sequence[bool],
    generator: torch.Generator,
) -> str:
    def draw(*shape: int) -> Tensor:
        return torch.randn(shape, dtype=dtype, generator=generator)

    samples = LANES + 1  # a full block, and one that is nearly empty
    δ, drawn = draw(samples, *plan.out_shape), [draw(samples, *plan.in_shape)]
    for (_, name), shape in zip(plan.tensors, plan.shapes, strict=True):
        # Of sizes that keep most units away from saturation.
        tensor = draw(*shape) / (sqrt(prod(shape[1:])) if len(shape) > 1 else 2)
        drawn.append(tensor.abs() + 0.5 if name == "running_var" else tensor)
    nudged = [t * (1 + 8 * torch.finfo(dtype).eps * draw(*t.shape)) for t in drawn]

    def results(leaves: list[Tensor], fused: bool) -> list[Tensor]:
        sources = [t.requires_grad_() for t, want in zip(leaves, wanted, strict=False) if want]
        copies = copies_with(plan, layers, leaves[1:])
        with torch.random.fork_rng(devices=[]):  # every pass drops out the same units
            y = Fused.apply(plan, copies, *leaves) if fused else run_plainly(copies, leaves[0])
        if not sources:
            return [y]
        # Passing δ to `grad` itself would import SymPy, which takes longer than the whole check.
        return [y, *torch.autograd.grad((y * δ).sum(), sources, materialize_grads=True)]

    found, expected, moved = results(drawn, True), results(drawn, False), results(nudged, False)
    largest = max(float(gradient.norm()) for gradient in (δ, *expected[1:]))
    for index, (ours, plain, other) in enumerate(zip(found, expected, moved, strict=True)):
        # Normalisations can blow rounding up. How far the nudge has moved the result measures that.
        allowed = OUTPUT_TOLERANCE * plain.norm() + 10 * (other - plain).norm()
        if is_gradient := index > 0:
            allowed += GRADIENT_TOLERANCE * plain.norm() + NEGLIGIBLE * largest
        if not (ours - plain).norm() <= allowed:
            return "a gradient" if is_gradient else "the output"
    return ""
