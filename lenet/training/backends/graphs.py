"""The back end for CUDA: it records the Functions' own launches once, and replays them.

A small network's step is hundreds of tiny kernels, and launching them takes far longer than running
them. A replay runs no Python and holds addresses, so it serves only where no code of the user's
could vary or move a tensor.
"""

import gc
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from lenet.modules import has_gradient_hooks, has_hooks
from lenet.training import muon
from lenet.training.backends.step import Backend, Step
from lenet.training.own import OwnCode


def can_record(step: Step, own: OwnCode) -> bool:
    """Whether all the code in a step is lenet's or torch's. A scheduler only sets the rate."""
    if own.callbacks or own.loss is not None or torch.nn.modules.module._has_any_global_hook():
        return False
    if (optimizer := own.optimizer) is not None and (
        not type(optimizer).step.__module__.startswith("torch.optim.")
        or optimizer._optimizer_step_pre_hooks
        or optimizer._optimizer_step_post_hooks
    ):
        return False
    if any(map(has_gradient_hooks, step.network.parameters())):
        return False
    return all(_is_stock(layer) and not has_hooks(layer) for layer in step.network.modules())


def _is_stock(layer: Module) -> bool:
    """A subclass may override any method, and a layer may be given a function to call."""
    homes = [type(layer).__module__]
    for given in (layer.forward, *filter(callable, vars(layer).values())):
        homes.append(getattr(given, "__globals__", {}).get("__name__", type(given).__module__))
    return all(home.startswith(("lenet.", "torch.nn.")) for home in homes)


class Graphs(Backend):
    name = "graphs"
    words = "the Functions as CUDA graphs"

    def faster(self, step: Step) -> Step:
        # These lie outside the memory that the graphs of different shapes share.
        gradients = {p: torch.zeros_like(p) for p in step.network.parameters() if p.requires_grad}

        def both_passes(x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
            scores = step.network(x)
            loss = step.loss(scores, labels)
            found = torch.autograd.grad(loss, list(gradients), allow_unused=True)
            for p, gradient in zip(list(gradients), found, strict=True):
                if gradient is None:  # as in a plain loop, an unused parameter gets none
                    del gradients[p]
            torch._foreach_copy_(list(gradients.values()), [g for g in found if g is not None])
            return loss.detach(), scores.detach()

        def fused(x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
            loss_and_scores = replayed(x, labels)
            for p, gradient in gradients.items():
                p.grad = gradient
            return loss_and_scores

        replayed, update = Replayed(both_passes, step.network.modules()), step.update
        if isinstance(step.optimizer, muon.Muon):
            update = partial(_update, step.optimizer, level=Replayed(muon.orthogonalise))
        elif hasattr(step.optimizer, "rows"):
            update = partial(_update, step.optimizer)
        inputs = step.inputs if step.pictures_move else Replayed(step.inputs)
        return replace(step, inputs=inputs, fused=fused, update=update)


class Recording(NamedTuple):
    graph: Any
    arguments: list[Any]  # that a replay reads
    results: Any  # that it overwrites
    caches: list[dict[str, Any]]  # a tensor that a layer has cached must outlive the graph


class Replayed:
    """A function of tensors. The third call with a set of shapes records it, and later ones replay.

    The first call lets cuDNN and the layers' caches set themselves up. The second shows whether the
    function waits for the GPU, in which case it is never recorded: a recording that fails leaves
    the process's random generator unusable. Both are real steps, since undoing one would write the
    buffers, and a sparse convolution would then wait to count its table again.
    """

    def __init__(self, function: Callable[..., Any], modules: Iterable[Module] = ()) -> None:
        self.function, self.modules = function, list(modules)
        self.calls: Counter[object] = Counter()
        self.recordings: dict[object, Recording] = {}
        self.waits = False
        self.pool, self.stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def __call__(self, *arguments: Tensor | None) -> Any:
        if self.waits:
            return self.function(*arguments)
        shapes = tuple(None if tensor is None else tensor.shape for tensor in arguments)
        self.calls[shapes] += 1
        if self.calls[shapes] <= 2:
            return self._warm_up(arguments, watch=self.calls[shapes] == 2)
        if shapes not in self.recordings:
            self.recordings[shapes] = self._record(arguments)
        recording = self.recordings[shapes]
        for held, argument in zip(recording.arguments, arguments, strict=True):
            if held is not None:
                held.copy_(argument)
        recording.graph.replay()
        if isinstance(recording.results, Tensor):  # the caller may keep it past the next replay
            return recording.results.clone()
        return tuple(result.clone() for result in recording.results)

    def _warm_up(self, arguments: Sequence[Tensor | None], watch: bool) -> Any:
        """On the stream that will record, since cuBLAS keeps a workspace for each."""
        torch.cuda.synchronize()
        mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True) as said, torch.cuda.stream(self.stream):
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                results = self.function(*arguments)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        torch.cuda.synchronize()
        self.waits = watch and any("called a synchronizing" in str(w.message) for w in said)
        return results

    def _record(self, arguments: Sequence[Tensor | None]) -> Recording:
        held = [None if tensor is None else tensor.clone() for tensor in arguments]
        graph = torch.cuda.CUDAGraph()
        with ExitStack() as stack:
            if gc.isenabled():  # freeing an earlier run's graph would break this recording
                gc.disable()
                stack.callback(gc.enable)
            with torch.cuda.graph(graph, self.pool, self.stream):
                results = self.function(*held)
        return Recording(graph, held, results, [dict(vars(module)) for module in self.modules])


def _update(optimizer: Any, **options: Any) -> None:
    """Outside any graph, since the rate is a Python number that changes with every step."""
    if rows := optimizer.rows():
        optimizer.compiled_step(Lists(rows), **options)
    else:
        optimizer.step()


class Lists:
    """An optimiser's rows on a GPU: one launch for each operation, over all the tensors."""

    def __init__(self, rows: Sequence[Sequence[Tensor]]) -> None:
        self.columns = [list(column) for column in zip(*rows, strict=True)]

    @torch.no_grad()
    def adamw(self, keep: float, rate: float, ε: float, β1: float, β2: float) -> None:
        θ, g, m, v = self.columns
        torch._foreach_lerp_(m, g, 1 - β1)
        torch._foreach_mul_(v, β2)
        torch._foreach_addcmul_(v, g, g, 1 - β2)
        root = torch._foreach_sqrt(v)
        torch._foreach_add_(root, ε)
        torch._foreach_mul_(θ, keep)
        torch._foreach_addcdiv_(θ, m, root, -rate)

    @torch.no_grad()
    def descend(self, keep: float, rate: float) -> None:
        θ, g, gain = self.columns
        torch._foreach_mul_(θ, keep)
        torch._foreach_addcmul_(θ, g, gain, -rate)
