"""The back end that runs compiled kernels wherever there is one, and the definition elsewhere."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lenet.data import augment
from lenet.kernels import Report, accelerate, explain, obstacles
from lenet.kernels.native.lanes import LANES
from lenet.kernels.operations import losses, strings
from lenet.kernels.operations.updates import Table
from lenet.kernels.operations.warp import warp
from lenet.kernels.planning.fitting import settings
from lenet.kernels.runtime.direct import Direct, Loss
from lenet.models import Network
from lenet.models.objective import Objective
from lenet.modules import has_gradient_hooks
from lenet.training.backends.step import Backend, Step

STAND_INS = {"string": strings.string_loss}  # losses with a kernel that autograd calls


def backend_for(net: Network, batch_size: int, has_callbacks: bool) -> Backend:
    """The kernels, if any layer has one that agrees with it on this CPU."""
    report = explain(net, net.example())
    if report.fused and not report.difference:
        return Kernels(report, batch_size, has_callbacks)
    plain = Backend()
    plain.notes = [report.difference] if report.difference else []
    return plain


class Kernels(Backend):
    name = "kernels"
    words = "the compiled kernels"

    def __init__(self, report: Report, batch_size: int, has_callbacks: bool) -> None:
        """A callback may change the layers, the batch or the optimiser between two calls."""
        self.report, self.batch_size, self.has_callbacks = report, batch_size, has_callbacks

    def faster(self, step: Step) -> Step:
        inputs, loss = step.inputs, fused_loss(step.loss)
        if isinstance(inputs, augment.Inputs) and inputs.dtype == torch.float32:
            inputs = partial(compiled_inputs, inputs)
        fused = loss and FusedPasses(step, loss, self)
        ours = hasattr(step.optimizer, "rows")
        if fused and (fused.direct or self.has_callbacks):
            fused.sealed = ours and not self.has_callbacks
        else:
            fused = None
        update = (
            CompiledUpdate(step.optimizer, bool(fused and fused.sealed)) if ours else step.update
        )
        if isinstance(name := step.loss.loss, str) and name in STAND_INS:
            step = replace(step, loss=replace(step.loss, loss=STAND_INS[name]))
        network = accelerate(step.network)
        return replace(step, inputs=inputs, network=network, update=update, fused=fused)

    def forward(self, network: Network) -> Network:
        if len(network.nets()) == 1:
            return accelerate(network)
        ensemble = copy.copy(network)  # its nets are Sequentials, which spares importing Dynamo
        ensemble._modules = {name: accelerate(net) for name, net in network.named_children()}
        return ensemble


class FusedPasses:
    """Both passes and the loss as one call, for as long as every layer has a kernel."""

    direct: Direct | None
    addresses: list[int]
    sealed = False  # no code of the user's runs in a step, so every tensor stays where it is

    def __init__(self, step: Step, loss: Loss, backend: Kernels) -> None:
        self.network, self.optimizer = step.network, step.optimizer
        self.loss, self.backend = loss, backend
        self._plan(backend.report)

    def __call__(self, x: Tensor, labels: Any) -> tuple[Tensor, Tensor] | None:
        if self.backend.has_callbacks and self.layout != _layout(self.network):
            self._plan(explain(self.network, self.network.example()))
        if not (direct := self.direct) or (len(x) == 1 and direct.plan.batch_norms):
            return None
        if self.sealed:  # the kernels write straight into each `grad`
            first, its_gradient = next(iter(self.gradients.items()))
            if first.grad is not its_gradient:
                for parameter, gradient in self.gradients.items():
                    parameter.grad = gradient
            return direct(x, labels)

        if not self._takes(x, labels):
            return None
        # The kernels hold addresses, and whoever assigns to `data` changes them.
        if not all(t.is_contiguous() for t in direct.tensors):
            return None
        if (addresses := [t.data_ptr() for t in direct.tensors]) != self.addresses:
            self.addresses = addresses
            direct.jobs.clear()
        self.optimizer.zero_grad()
        found = direct(x, labels)
        for p, gradient in self.gradients.items():  # as autograd leaves them
            p.grad = gradient.clone() if p.grad is None else p.grad.add_(gradient)
        return found

    def _takes(self, x: Tensor, labels: Any) -> bool:
        """A callback may leave soft labels, or pictures of another size or with a gradient."""
        usual = self.network.retina.shape, next(iter(self.gradients), x).dtype
        is_usual = (x.shape[1:], x.dtype) == usual and not x.requires_grad
        has_classes = isinstance(labels, Tensor) and labels.dtype == torch.int64
        return is_usual and has_classes and labels.shape == x.shape[:1]

    def _plan(self, report: Report) -> None:
        network, batch = self.network, self.backend.batch_size
        self.layout, self.addresses, self.direct = _layout(network), [], None
        if all(row.fused and row.smallest_batch <= batch for row in report.layers):
            trained = (p for p in network.parameters() if p.requires_grad)
            self.gradients: dict[Tensor, Tensor] = {p: p.new_zeros(p.shape) for p in trained}
            self.direct = Direct.of(network, network.retina.shape, self.loss, self.gradients)


class CompiledUpdate:
    """The step of one of our optimisers. In a sealed step, it looks the tensors up only once."""

    def __init__(self, optimizer: Any, sealed: bool = False) -> None:
        self.optimizer, self.sealed = optimizer, sealed
        self.table: Table | None = None

    def __call__(self) -> None:
        if not (self.sealed and self.table):
            is_patched = any(map(callable, vars(self.optimizer).values()))  # on this very object
            self.table = None if is_patched else Table.of(self.optimizer.rows())
        if self.table:
            self.optimizer.compiled_step(self.table)
        else:
            self.optimizer.step()


def _layout(network: Network) -> list[object]:
    """All that a plan depends on."""
    found: list[object] = [obstacles.in_process()]
    for layer in network.modules():
        found += layer, layer.training, obstacles.in_module(layer) or settings(layer)
        for t in (*layer._parameters.values(), *layer._buffers.values()):
            if t is not None:
                found += id(t), t.shape, t.requires_grad, has_gradient_hooks(t)
    return found


def compiled_inputs(inputs: augment.Inputs, indices: Tensor, warps: Tensor | None) -> Tensor:
    """The kernel distorts square pictures, each channel as a picture of its own."""
    pictures, retina = inputs.pictures, inputs.retina
    (channels, rows, columns), box = retina.shape, retina.box_size
    if warps is None or rows != columns or box[0] != box[1] or rows < LANES:
        return inputs(indices, warps)
    if channels > 1:
        indices = (channels * indices[:, None] + torch.arange(channels)).flatten()
        warps = warps.repeat_interleave(channels, 0)
    values = inputs.padding.view(-1), retina.value(0), retina.gain
    x = warp(pictures.view(-1, *box), indices, warps, inputs.down, *values)
    return x.view(-1, *retina.shape)


def fused_loss(objective: Objective) -> Loss | None:
    if objective.l2 or not isinstance(objective.loss, str):
        return None
    scale = 1 / objective.temperature
    known = {
        "rbf_map": Loss(losses.CROSS_ENTROPY, -scale, objective.rubbish),
        "rbf_mse": Loss(losses.OWN_SCORE, scale),
        "softmax_cross_entropy": Loss(losses.CROSS_ENTROPY, scale),
        "squared_error": Loss(losses.SQUARED_ERROR),
    }
    return known.get(objective.loss)
