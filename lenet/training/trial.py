"""Choosing the back end. Whatever is faster runs only if a trial finds it equal to the definition,
so an edit to a Function, to an optimiser or to the step is always obeyed."""

import copy
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from lenet import kernels
from lenet.data.distortion import Distortion
from lenet.functional import NO_CHARACTER
from lenet.generators import keeping_generators, seed_generators
from lenet.models import Network
from lenet.training import loop
from lenet.training.backends.device_check import check_device
from lenet.training.backends.step import IMPOSED, Backend, Step

if TYPE_CHECKING:
    from lenet.training.run import Run

SAMPLES = 16
TOLERANCE = 2e-4  # of a tensor's largest entry; rounding stays far below it
TRIES = 3  # rounding flips a ReLU or a maximum now and then, where an edit shows every time
EVERY_DISTORTION = Distortion(shift=2, scale=0.1, squeeze=0.1, shear=0.1, rotate=10, elastic=2)
CPU = torch.device("cpu")


def kernels_cover(network: Network) -> bool:
    """Whether every layer of a network on the CPU has a kernel."""
    with torch.no_grad():
        return all(row.fused for row in kernels.explain(network, network.example()).layers)


def fastest(run: "Run", step: Step) -> tuple[Backend, Step]:
    """The back end, and what it makes of the step. A Function's error passes."""
    if IMPOSED:
        return IMPOSED[-1], IMPOSED[-1].faster(step)
    plain, network = Backend(), step.network
    if run.team.device.type != "cpu":
        indices, warps, labels, *_ = next(run.batches())
        x = step.inputs(indices[:SAMPLES], None if warps is None else warps[:SAMPLES])
        plain.notes = check_device(step, x, labels[:SAMPLES])
        return plain, step
    if run.plain or not kernels.available():
        return plain, step
    report = kernels.explain(network, network.example())  # which compares the layers
    if report.difference or not report.fused:
        plain.notes = [report.difference] if report.difference else []
        return plain, step
    from lenet.training.backends.kernels import Kernels  # Numba is slow to import

    compiled = Kernels(report, run.recipe.batch_size, may_be_edited=bool(run.own.callbacks))
    fast = compiled.faster(step)
    for seed in range(TRIES):
        if not (part := _difference(step, fast, torch.Generator().manual_seed(seed))):
            return compiled, fast
    plain.notes = [f"{part} differs from its compiled kernel, so the plain layers run."]
    return plain, step


def _difference(step: Step, fast: Step, rng: torch.Generator) -> str | None:
    """The first part that differs. Only what was replaced runs, so no code of the user's does."""
    indices, warps = step.inputs.draw(SAMPLES, EVERY_DISTORTION, rng)  # type: ignore[attr-defined]
    x = step.inputs(indices, warps)
    pairs = {"The distortion": (x, fast.inputs(indices, warps))}
    if fast.fused:
        # Random labels, since the right ones would leave a trained network no gradient to compare.
        labels = torch.randint(len(step.network.classes), (SAMPLES,), generator=rng)
        labels[0] = NO_CHARACTER if step.loss.loss == "rbf_map" else 0
        loss = f"loss {step.loss.loss}"
        parts = "The output", f"The {loss}", f"The gradient of the {loss}"
        found = zip(_both_passes(step, x, labels), _both_passes(fast, x, labels), strict=True)
        pairs |= zip(parts, found, strict=True)
    if fast.update != step.update:
        pairs["The update"] = _two_updates(step, False), _two_updates(step, True)
    differing = (part for part, (a, b) in pairs.items() if not kernels.agree(b, a, TOLERANCE))
    return next(differing, None)


def _both_passes(step: Step, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The scores, the loss and the gradients. The network is left as it was."""
    network = step.network
    buffers = [(buffer, buffer.clone()) for buffer in network.buffers()]
    with keeping_generators(CPU):
        seed_generators(0, CPU)
        loss, scores = loop.backpropagate(step, x, labels)
    gradient = torch.cat([p.grad.flatten() for p in network.parameters() if p.grad is not None])
    network.zero_grad()
    for buffer, before in buffers:
        if not torch.equal(buffer, before):
            buffer.copy_(before)
    return scores, loss, gradient


def _two_updates(step: Step, compiled: bool) -> Tensor:
    """How far a copy of the parameters moves, with noise for the gradients and the state."""
    from lenet.training.backends.kernels import CompiledUpdate

    parameters = copy.deepcopy(dict(step.network.named_parameters()))
    optimizer = type(step.optimizer)(parameters, replace(step.optimizer.recipe, lr=0.1))
    rng = torch.Generator().manual_seed(0)
    before = torch.cat([p.detach().flatten() for p in parameters.values()])
    for p in parameters.values():
        p.grad = torch.empty_like(p).normal_(generator=rng)
    for _, _, *state in optimizer.rows():
        for tensor in state:
            tensor.uniform_(0.1, 1, generator=rng)
    for _ in range(2):
        (CompiledUpdate(optimizer) if compiled else optimizer.step)()
    return torch.cat([p.detach().flatten() for p in parameters.values()]) - before
