"""Running the convolution's real backward pass, and noting the correlations that it makes.

Only torch's calls are watched, not our helpers, so any line may be edited, or the whole pass be
someone else's.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from lenet import functional as LF
from lenet.explorer.faults import cause_of
from lenet.functional._checks import pair


@dataclass
class Correlation:
    over: Tensor
    kernel: Tensor
    unpadded: Tensor | None  # what `over` was padded from, if it was
    result: Tensor | None = None


@dataclass
class Watched:
    """What came of a forward and a backward pass. A result is whatever the code returned."""

    results: dict[str, Any] = field(default_factory=dict)  # z, dx, dw and db
    correlations: dict[str, Correlation] = field(default_factory=dict)  # dx's and dw's
    made: list[Tensor] = field(default_factory=list)  # every tensor, as the pass left it
    error: str = ""


def watch(x: Tensor, w: Tensor, δ: Tensor, stride: int, padding: int) -> Watched:
    """A gradient has a correlation here only if the pass made exactly one for it."""
    watched, seen = _run(x, w, δ, stride, padding)
    again = seen and _run(-x, w, δ, stride, padding)[1]  # dw depends on x, and dx does not
    made: dict[str, list[Correlation]] = {"dx": [], "dw": []}
    for one, other in zip(seen, again, strict=False):
        same = torch.equal(one.over, other.over) and torch.equal(one.kernel, other.kernel)
        made["dx" if same else "dw"].append(one)
    watched.correlations = {name: found[0] for name, found in made.items() if len(found) == 1}
    return watched


def spread(grid: Tensor, step: tuple[int, int]) -> Tensor:
    """With step − 1 zeros between neighbours."""
    rows, columns = ((n - 1) * k + 1 for n, k in zip(grid.shape[-2:], step, strict=True))
    wide = grid.new_zeros(*grid.shape[:-2], rows, columns)
    wide[..., :: step[0], :: step[1]] = grid
    return wide


def _run(
    x: Tensor, w: Tensor, δ: Tensor, stride: int, padding: int
) -> tuple[Watched, list[Correlation]]:
    watcher = _Watcher()
    watched = Watched(made=watcher.made)
    x, w, b = (t.clone().requires_grad_() for t in (x, w, x.new_zeros(1)))
    try:
        watched.results["z"] = z = LF.conv2d(x, w, b, stride, padding)
        # Called directly: autograd would refuse a gradient of the wrong shape, and not show it.
        with torch.no_grad(), watcher:
            returned = z.grad_fn.apply(δ.clone())  # type: ignore[union-attr]
        returned = returned if isinstance(returned, tuple) else (returned,)
        watched.results.update(zip(("dx", "dw", "db"), returned, strict=False))
        if len(returned) < 5:
            watched.error = (
                f"backward returns {len(returned)} of the 5 values that autograd needs; "
                "return dx, dw, db, None, None"
            )
    except Exception as error:
        watched.error = cause_of(error)
    return watched, watcher.correlations


class _Watcher(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.correlations: list[Correlation] = []
        self.made: list[Tensor] = []
        self.paddings: list[tuple[Tensor, Tensor]] = []  # before and after

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.conv2d:
            names = "input", "weight", "bias", "stride", "padding", "dilation"
            given = dict(zip(names, args, strict=False)) | (kwargs or {})
            self.correlations.append(self._operands(given))
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor):
            self.made.append(result)
        if func is F.conv2d:
            self.correlations[-1].result = _as_maps(result)
        elif func is F.pad:
            self.paddings.append((_as_maps(args[0]), result))
        return result

    def _operands(self, given: dict[str, Any]) -> Correlation:
        """From conv2d's arguments, with the zeros of padding and dilation written out."""
        over, padding = _as_maps(given["input"]), given.get("padding", 0)
        dilation = pair("conv2d", "dilation", given.get("dilation", 1), 1)
        kernel = spread(_as_maps(given["weight"]), dilation)
        if padding == "same":
            rows, columns = kernel.shape[-2:]
            sides = (columns - 1) // 2, columns // 2, (rows - 1) // 2, rows // 2
        else:
            rows, columns = pair("conv2d", "padding", 0 if padding == "valid" else padding, 0)
            sides = columns, columns, rows, rows
        if any(sides):
            return Correlation(F.pad(over, sides), kernel, over)
        sources = (old for old, new in self.paddings if new.data_ptr() == given["input"].data_ptr())
        return Correlation(over, kernel, next(sources, None))


def _as_maps(grid: Tensor) -> Tensor:
    """A copy with four axes, since code for one map may leave out the first two."""
    return (grid if grid.dim() >= 4 else grid[(None,) * (4 - grid.dim())]).clone()
