"""Choosing the back end: the kernels, if their trial step equals that of the Functions."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from lenet import kernels
from lenet.backends.functions import Backend, Learner, Step
from lenet.data.distortion import Distortion
from lenet.models import Network

SAMPLES = 16
TOLERANCE = 2e-4  # of a tensor's largest entry; rounding stays far below it
TRIES = 3  # rounding flips a ReLU or a maximum now and then, where an edit shows every time
EVERY_DISTORTION = Distortion(shift=2, scale=0.1, squeeze=0.1, shear=0.1, rotate=10, elastic=2)


def covers(network: Network) -> bool:
    """Whether every layer of a network on the CPU has a kernel."""
    with torch.no_grad():
        return all(row.fused for row in kernels.explain(network, network.example()).layers)


def choose(learner: Learner, plain: bool) -> tuple[Backend, list[str]]:
    """The back end, and what to say if the kernels had to give way. A Function's error passes."""
    network = learner.network
    if plain or not learner.optimizer.θ.is_cpu or not kernels.available():
        return Backend(), []
    report = kernels.explain(network, network.example())
    if report.difference:
        return Backend(), [report.difference]
    if not report.fused:
        return Backend(), []
    from lenet.backends.kernels import Kernels  # Numba is slow to import

    compiled = Kernels(network, report)
    steps = Backend().step(learner), compiled.step(learner)
    for seed in range(TRIES):
        if not (part := _difference(learner, steps, seed)):
            return compiled, []
    return Backend(), [f"{part} differs from its compiled kernel, so the plain layers run."]


def _difference(learner: Learner, steps: tuple[Step, Step], seed: int) -> str | None:
    """The first part of a step in which the two differ. The layers have been compared already."""
    network, optimizer = learner.network, learner.optimizer
    rng = torch.Generator().manual_seed(seed)
    indices, warps = learner.inputs.draw(SAMPLES, EVERY_DISTORTION, rng)
    x, other = (step.inputs(indices, warps) for step in steps)
    if not kernels.agree(other, x, TOLERANCE):
        return "The distortion"

    # Random labels, since the right ones would leave a trained network no gradient to compare.
    labels = learner.objective.draw_labels(SAMPLES, len(network.classes), rng)
    noise = torch.randn(optimizer.g.shape, generator=rng)
    found = []
    for step in steps:
        with _undone(learner):
            loss, scores = step.backpropagate(x, labels)
            gradient, before = step.gradient.clone(), optimizer.θ.clone()
            for number in (1, 2):
                step.gradient.copy_(noise.roll(number))
                step.update(before.new_tensor(optimizer.factors(0.1, number, 1)))
            found.append((scores, loss, gradient, optimizer.θ - before))
    loss_name = f"loss {learner.objective.loss}"
    parts = "The output", f"The {loss_name}", f"The gradient of the {loss_name}", "The update"
    for part, expected, compiled in zip(parts, *found, strict=True):
        if not kernels.agree(compiled, expected, TOLERANCE):
            return part
    return None


@contextmanager
def _undone(learner: Learner) -> Iterator[None]:
    """Whatever happens inside leaves no trace, and draws the same random numbers each time."""
    optimizer = learner.optimizer
    tensors = [optimizer.θ, *optimizer.state.values(), *learner.network.buffers()]
    copies = [tensor.clone() for tensor in tensors]
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            yield
    finally:
        for tensor, copy in zip(tensors, copies, strict=True):
            tensor.copy_(copy)
