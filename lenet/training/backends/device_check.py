"""Before a run on a GPU, one batch goes through the network there and on the CPU.

On the device, each layer's output and δ are compared with the CPU's and then replaced by them. So
rounding does not add up from layer to layer, and a difference belongs to the layer that made it.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import count

import torch
from torch import Tensor
from torch.nn import Module

from lenet.errors import LenetError, one_line
from lenet.models.tracing import chance_in
from lenet.models.wrapper import unwrapped
from lenet.modules import restoring
from lenet.training.backends.step import Step
from lenet.training.batches import Batch
from lenet.wording import setting

SAMPLES = 16
# As shares of a tensor's norm. TF32, which convolutions on a GPU use, rounds to 5e-4. That flips
# a few of the ReLUs and maxima inside a layer, each of which changes an entry of δ altogether.
TOLERANCES = {"output": 0.01, "gradient": 0.1}

Visit = Callable[[object, str, str, Tensor], None]  # a key, the layer, the kind, and the tensor


def check_device(step: Step, batch: Batch) -> list[str]:
    """Refuses the device that the step runs on, if it differs. Returns what to say."""
    warps = None if batch.warps is None else batch.warps[:SAMPLES]
    x, labels = step.inputs(batch.indices[:SAMPLES], warps), batch.labels[:SAMPLES]
    expected: dict[object, Tensor] = {}
    differences: list[str] = []

    def keep(key: object, layer: str, kind: str, tensor: Tensor) -> None:
        expected[key] = tensor.detach().clone()

    def compare(key: object, layer: str, kind: str, tensor: Tensor) -> None:
        right = expected.get(key)
        if right is None or right.shape != tensor.shape or not right.isfinite().all():
            return
        if not (tensor.detach().cpu() - right).norm() <= TOLERANCES[kind] * right.norm():
            differences.append(f"the {kind} of {layer}")
        if 0 not in tensor.stride():  # an expanded tensor cannot be written
            tensor.data.copy_(right)

    unchecked = f"{x.device} is not checked against the CPU, as the network"
    if chance_in(step.network):
        return [f"{unchecked} is random in eval mode"]
    try:
        both_passes(step, x.cpu(), labels.cpu(), keep)
    except RuntimeError as error:  # a forward may name its device
        return [f"{unchecked} does not run there: {one_line(error)}"]
    both_passes(step, x, labels, compare)
    if differences:
        raise LenetError(
            f"on {x.device}, {differences[0]} differs from the CPU's by more than rounding; "
            f"give {setting('device', 'cpu')}"
        )
    return []


@torch.enable_grad()
def both_passes(step: Step, x: Tensor, labels: Tensor, visit: Visit) -> None:
    """On a copy of the network on x's device. Dropout is off: each device has its own generator."""
    network, calls = step.network, count()
    last = ["the loss"]  # whose backward pass has just run

    def forward(name: str, _layer: Module, _x: object, y: object) -> None:
        if isinstance(y, Tensor) and y.is_floating_point():
            visit((call := next(calls), "y"), name, "output", y)
            if y.requires_grad:
                y.register_hook(partial(backward, call, name))

    def backward(call: int, name: str, δ: Tensor) -> Tensor:
        visit((call, "δ"), last.pop(), "gradient", δ := δ.contiguous().clone())
        last.append(name)
        return δ

    with restoring(network, x.device), ExitStack() as hooks:
        network.to(x.device).eval().zero_grad()
        layers = {
            f"{path or 'the network'} ({type(layer).__name__})": layer
            for path, layer in unwrapped(network).named_modules()
            if not isinstance(layer, torch.nn.Sequential | torch.jit.ScriptModule)
        }
        for name, layer in layers.items():
            layer.training = "BatchNorm" in type(layer).__name__
            hooks.enter_context(layer.register_forward_hook(partial(forward, name)))
        scores = network(x.clone())
        # A user's loss may keep a state, so it is not called.
        ours = replace(step.loss, weights=()) if isinstance(step.loss.loss, str) else None
        loss = ours(scores, labels) if ours else scores.square().mean()
        visit("loss", "the loss", "output", loss)
        loss.backward()
        for name, layer in layers.items():
            # Together, since the gradient of a bias that batch normalisation follows is all noise.
            own = [p.grad.flatten() for p in layer.parameters(False) if p.grad is not None]
            if own:
                visit(name, name, "gradient", torch.cat(own))
