"""A training step as one CUDA graph.

A step launches over a hundred kernels, and each takes longer to launch than to run. Replaying a
recording of them launches all at once.
"""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP = 3  # steps run normally first, so that cuDNN and the allocator have settled


class Graphed:
    """Calls `step` through a graph whenever its arguments have the shapes of the first call's."""

    def __init__(self, step: Callable[..., tuple[Tensor, ...]]) -> None:
        self.step = step
        self.stream = torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()
        self.arguments: list[Tensor | None] = []
        self.results: tuple[Tensor, ...] = ()
        self.warm_steps = 0

    def __call__(self, *arguments: Tensor | None) -> tuple[Tensor, ...]:
        if not self.arguments:
            self.arguments = [None if t is None else t.clone() for t in arguments]
        pairs = [
            (kept, given)
            for kept, given in zip(self.arguments, arguments, strict=True)
            if kept is not None and given is not None
        ]
        if any(kept.shape != given.shape for kept, given in pairs):
            return self.step(*arguments)  # an epoch's last, short batch
        if self.warm_steps < WARM_UP:
            return self._warm_up(arguments)

        for kept, given in pairs:
            kept.copy_(given)
        if not self.results:
            with torch.cuda.graph(self.graph, stream=self.stream):  # records, and runs nothing
                self.results = self.step(*self.arguments)
        self.graph.replay()
        return tuple(result.clone() for result in self.results)

    def _warm_up(self, arguments: tuple[Tensor | None, ...]) -> tuple[Tensor, ...]:
        self.warm_steps += 1
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            results = self.step(*arguments)
        torch.cuda.current_stream().wait_stream(self.stream)
        return results
