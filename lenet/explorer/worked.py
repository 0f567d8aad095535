"""One convolution on small whole numbers: the stages that its code used, beside the right ones."""

import math
from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.errors import LenetError
from lenet.explorer.watching import Correlation, Watched, spread, watch

# The least and the most of each setting: beyond these the grids would not fit on a screen.
LIMITS = {"size": (1, 7), "kernel": (1, 5), "stride": (1, 4), "padding": (0, 2), "seed": (0, 10**6)}
# Size, kernel, stride and padding. Numbers that coincide in one of these differ in another.
SECOND_LOOKS = (7, 5, 3, 1), (6, 2, 4, 2), (5, 3, 2, 0), (4, 2, 1, 2), (5, 3, 1, 0)
MOST_ENTRIES = 1000  # of a grid that a wrong pass has made
RESULTS = ("z", "dx", "dw", "db")
STAGES = {"unskipped": "δ′", "padded": "padded δ′", "rotated": "the kernel", "full": "the result"}

Grids = dict[str, Any]


def worked(size: int, kernel: int, stride: int, padding: int, seed: int) -> dict[str, Any]:
    """What `judged` finds, with each grid as rows of numbers, or None if it cannot be drawn.

    If all is right here, "elsewhere" has settings that show a mistake, if any are found.
    """
    found = judged(size, kernel, stride, padding, seed)
    grids, right = found["grids"], found["right"]
    differences = {name: _difference(name, grids[name], right[name]) for name in found["wrong"]}
    margin = (grids["padded"].shape[-1] - grids["unskipped"].shape[-1]) // 2
    others = () if differences or found["error"] else SECOND_LOOKS
    shows = next(((*other, seed) for other in others if judged(*other, seed)["blamed"]), None)
    return found | {
        "grids": {name: _rows(grid) for name, grid in grids.items()},
        "right": {name: _rows(grid) for name, grid in right.items()},
        "differences": differences,
        "appended": (size + 2 * padding - kernel) % stride,
        "borders": {"paddedX": padding, "dwOver": padding, "padded": margin, "full": found["cut"]},
        "elsewhere": shows and dict(zip(LIMITS, shows, strict=True)),
    }


def judged(size: int, kernel: int, stride: int, padding: int, seed: int) -> dict[str, Any]:
    """`size` is the side of the input. The answer holds:

    grids    each stage and result
    right    torch's results, and what the rule makes of each stage that went wrong
    wrong    the grids that are not the right ones; those that an error kept from us are not judged
    blamed   those of them whose own step is at fault, and not an earlier one
    unseen   the gradients whose stages are the rule's, as the code took another route
    cut      the border that is left to crop
    """
    rule, right = _example(size, kernel, stride, padding, seed)
    watched = watch(rule["x"], rule["w"], rule["δ"], stride, padding)
    grids = rule | {name: watched.results.get(name) for name in RESULTS}
    del grids["x"]
    wrong = [name for name, found in watched.results.items() if not _same(found, right[name])]
    doubted = {name for name in RESULTS if name in wrong or name not in watched.results}
    for_dx, for_dw = map(watched.correlations.get, ("dx", "dw"))
    unseen, excused, cut = [], [], padding

    # A right gradient is right by any route, so only a wrong one's stages are held to the rule.
    used = _stages(for_dx, for_dw, rule) if for_dx and doubted else None
    if doubted and not used:
        used = _implied(watched, rule, padding, "dx" in wrong)
    shares = used and "dw" in doubted and _is_from(used["unskipped"], for_dw, grids)
    if used and ("dx" in doubted or shares):
        should, cut = _each_from_the_last(used, grids, padding)
        known = [name for name in STAGES if should[name] is not None]
        faults = {name: should[name] for name in known if not _same(used[name], should[name])}
        excused += ["dx"] if faults and _same(grids["dx"], should["dx"]) else []
        excused += ["dw"] if shares and "unskipped" in faults else []
        grids, right, wrong = grids | used, right | faults, [*wrong, *faults]
    elif not _made(for_dx, rule["padded"], rule["rotated"]):
        unseen.append("dx")
    if "dw" in doubted and for_dw:
        grids |= {"dwOver": for_dw.over, "dwKernel": for_dw.kernel}
    elif "dw" in excused:
        grids["dwKernel"] = grids["unskipped"]
    elif not _made(for_dw, rule["dwOver"], rule["dwKernel"]):
        unseen.append("dw")
    blamed = [name for name in wrong if name not in excused]
    found = {"grids": grids, "right": right, "wrong": wrong, "blamed": blamed, "unseen": unseen}
    return found | {"cut": cut, "error": watched.error}


@lru_cache(1024)
def _example(size: int, kernel: int, stride: int, padding: int, seed: int) -> tuple[Grids, Grids]:
    """The rule's stages, and torch's results. Not by convolution.py, which may be wrong."""
    if kernel > size + 2 * padding:
        raise LenetError(
            f"a kernel of {kernel} does not fit in an input of {size} padded by {padding}; "
            "choose a smaller kernel, or more input or padding"
        )
    generator = torch.Generator().manual_seed(seed)
    x, w = _numbers(size, generator), _numbers(kernel, generator)
    last, appended = divmod(size + 2 * padding - kernel, stride)
    δ = _numbers(last + 1, generator)
    unskipped = F.pad(spread(δ, (stride, stride)), (0, appended, 0, appended))
    rule = {"x": x, "paddedX": _pad(x, padding), "w": w, "δ": δ} | _from(unskipped, w)
    rule |= {"dwOver": rule["paddedX"], "dwKernel": unskipped}

    x, w, b = inputs = [t.clone().requires_grad_() for t in (x, w, x.new_zeros(1))]
    z = F.conv2d(x, w, b, stride, padding)
    return rule, dict(zip(RESULTS, (z.detach(), *torch.autograd.grad(z, inputs, δ)), strict=True))


def _from(unskipped: Tensor, w: Tensor) -> Grids:
    """The rule's stages, given this δ′."""
    padded, rotated = _pad(unskipped, w.shape[-1] - 1), w.flip(-2, -1)
    return dict(zip(STAGES, (unskipped, padded, rotated, F.conv2d(padded, rotated)), strict=True))


def _stages(for_dx: Correlation, for_dw: Correlation | None, rule: Grids) -> Grids:
    """If no padding was seen, there was none, or it was made by hand around the δ′ of dw."""
    over, unskipped = for_dx.over, for_dx.unpadded
    border = (over.shape[-1] - rule["unskipped"].shape[-1]) // 2
    if border >= 0 and _same(over, _pad(rule["unskipped"], border)):  # however it got there
        unskipped = rule["unskipped"]
    elif unskipped is None:
        unskipped = min(over, for_dw.kernel, key=torch.numel) if for_dw else over
    return dict(zip(STAGES, (unskipped, over, for_dx.kernel, for_dx.result), strict=True))


def _implied(watched: Watched, rule: Grids, padding: int, is_wrong: bool) -> Grids | None:
    """The stages of code that made no correlation for dx, as loops and a 1x1 δ′ do not.

    They are those of a wrong δ′ that it made, if dx was cut from what that δ′ gives, however
    badly. A wrong dx counts too if it is the right crop of that.
    """
    δ, dx = rule["δ"], watched.results.get("dx")
    if not isinstance(dx, Tensor):
        return None
    uncropped = dx if dx._base is None else dx._base
    for made in [δ, *watched.made]:
        is_map = made.dim() == 4 and made.shape[:2] == (1, 1)
        if is_map and _same(made[made != 0], δ.flatten()) and not _same(made, rule["unskipped"]):
            stages = _from(made.to(δ), rule["w"])
            was_cut = _same(uncropped.flatten(), stages["full"].flatten())
            if was_cut or (is_wrong and _same(dx, _crop(stages["full"], padding))):
                return stages
    return None


def _is_from(unskipped: Tensor, for_dw: Correlation | None, grids: Grids) -> bool:
    """Whether the code's dw follows the rule, given this δ′."""
    x = grids["paddedX"]
    if for_dw or any(n > most for n, most in zip(unskipped.shape, x.shape, strict=True)):
        return _made(for_dw, x, unskipped)
    return _same(grids["dw"], F.conv2d(x, unskipped.to(x)))


def _each_from_the_last(used: Grids, rule: Grids, padding: int) -> tuple[Grids, int]:
    """What each step should make of the stages that it was given, and the border left to crop."""
    margin = rule["w"].shape[-1] - 1
    crops = rule["dx"] is not None and not _same(rule["dx"], used["full"])
    if not crops and _same(used["padded"], _pad(used["unskipped"], margin - padding)):
        margin, padding = margin - padding, 0  # padding less is as right as cropping afterwards
    rule = rule | {"padded": _pad(used["unskipped"], margin), "dx": None}
    if used["full"] is not None:
        rule["full"] = F.conv2d(used["padded"], used["rotated"])
        rule["dx"] = _crop(used["full"], padding)
    else:  # the correlation raised, which is the fault of what it was given
        rule["full"] = None
    return rule, padding


def _made(correlation: Correlation | None, over: Tensor, kernel: Tensor) -> bool:
    return bool(correlation and _same(correlation.over, over) and _same(correlation.kernel, kernel))


def _same(found: Any, right: Tensor | None) -> bool:
    if not (isinstance(found, Tensor) and right is not None and found.shape == right.shape):
        return False
    return torch.equal(found, right) or torch.allclose(found.double(), right.double(), atol=1e-4)


def _difference(name: str, found: Any, right: Tensor) -> str:
    what, whose = (name, "torch's") if name in RESULTS else (STAGES[name], "the rule's")
    if not isinstance(found, Tensor):
        return f"{what} is missing" if found is None else f"{what} is no tensor"
    if found.shape == right.shape:
        return f"{what} differs from {whose}"
    sizes = [str(tuple(t.shape)) for t in (found, right)]
    if found.dim() == right.dim() == 4 and found.shape[:2] == right.shape[:2]:
        sizes = [f"{t.shape[2]}x{t.shape[3]}" for t in (found, right)]
    return f"{what} is {sizes[0]}, {whose} is {sizes[1]}"


def _rows(grid: Any) -> list[list[float | str]] | None:
    if not (isinstance(grid, Tensor) and 0 < grid.numel() <= MOST_ENTRIES):
        return None
    rows = torch.atleast_2d(grid).flatten(0, -2).tolist()
    return [[round(n, 2) if math.isfinite(n) else str(n) for n in row] for row in rows]


def _pad(grid: Tensor, by: int) -> Tensor:
    return F.pad(grid, (by,) * 4) if by >= 0 else _crop(grid, -by)


def _crop(grid: Tensor, by: int) -> Tensor:
    return grid[..., by : -by or None, by : -by or None]


def _numbers(side: int, generator: torch.Generator) -> Tensor:
    """A map with no zero, so that every zero on the page was put there by a step.

    The numbers do not repeat until they run out, so that the eye can follow one.
    """
    pool = torch.tensor([-4.0, -3, -2, -1, 1, 2, 3, 4, 5])  # of the dtype that torch.zeros gives
    order = torch.randperm(max(side * side, len(pool)), generator=generator)[: side * side]
    return pool[order % len(pool)].view(1, 1, side, side)
