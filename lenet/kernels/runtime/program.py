"""A plan as a list of kernels to call, each with the places in memory that it is called on.

A thread takes a block of LANES samples through as many stages as it can, so that its maps stay in
cache. Only what needs the whole batch comes between: batch statistics, and the sums of gradients.
Each block keeps its own share of those, and the shares are added in a fixed order. So the bits do
not depend on timing or on the number of threads.
"""

import ctypes
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import torch

from lenet.kernels.native import stage as kinds
from lenet.kernels.native.lanes import LANES
from lenet.kernels.native.tiles import HEIGHT, WIDTH
from lenet.kernels.operations import (
    activations,
    convolution,
    copying,
    dense,
    norm,
    pooling,
    winograd,
)
from lenet.kernels.operations.copying import to_lanes, to_rows
from lenet.kernels.operations.losses import losses
from lenet.kernels.planning.draft import Draft
from lenet.kernels.planning.plan import Plan
from lenet.kernels.runtime.schedule import Place, Region, Schedule

# The bases that a job supplies. The plan's tensors follow, then their gradients, then a tensor for
# each dropout's noise and for each batch normalisation's moments.
ZERO, SAMPLES, X, Y, Δ, DX, LOSS, LABELS, LOSSES = range(9)
MAPS, SCRATCH, CARRIED, SHARES, TABLE, FILTERS, TENSORS = range(9, 16)

BATCH = Place(SAMPLES)
LEFT = Place(SAMPLES, per_block=-LANES)  # the samples of this block and of all after it
PIECE = 1 << 13  # entries of a gradient that one thread sums

_READ_X = (kinds.CONVOLUTION, kinds.WINOGRAD, kinds.DENSE, kinds.RBF)  # in the backward pass
_NORMS = (kinds.BATCH_NORM, kinds.FIXED_NORM)
_SLOPED: dict[int, Callable[..., None]] = {
    kinds.LEAKY_RELU: activations.leaky_relu,
    kinds.ELU: activations.elu,
    kinds.SILU: activations.silu,
    kinds.GELU: activations.gelu,
}


class Mismatch(ValueError):
    """The tensors are not the ones that the plan's sizes were worked out for."""


class Purpose(NamedTuple):
    """Both passes together make a direct step, with a loss between them."""

    dtype: torch.dtype
    forward: bool
    wanted: tuple[bool, ...] | None = None  # the gradients of x and of the tensors, if any is
    keep: bool = True  # whether there is a backward pass, now or later


def program_for(plan: Plan, purpose: Purpose) -> "Program":
    return plan.programs.get(purpose) or plan.programs.setdefault(purpose, Program(plan, purpose))


class Program:
    def __init__(self, plan: Plan, purpose: Purpose) -> None:
        self.stages, self.itemsize, self.schedule = plan.stages, purpose.dtype.itemsize, Schedule()
        self.gradients = TENSORS + len(plan.tensors)
        self.row_sizes: dict[int, int] = {}  # by base, the numbers read or written for a sample
        self.first_extra = self.gradients + len(plan.tensors)
        extras = enumerate([*plan.dropouts, *plan.batch_norms], self.first_extra)
        self.extras = {id(stage): base for base, stage in extras}
        self.base_count = self.first_extra + len(self.extras)

        direct = purpose.forward and purpose.wanted is not None
        # A thread can use the same maps for its next block, unless a later phase needs them.
        maps_last = bool(plan.batch_norms) or (purpose.keep and not direct)
        self.maps = Region(MAPS, self.itemsize, "block" if maps_last else "thread")
        self.scratch = Region(SCRATCH, self.itemsize, "thread")
        self.carried = Region(CARRIED, self.itemsize, "block")  # each δ that crosses a barrier
        self.shares = Region(SHARES, self.itemsize, "block")  # of the gradients
        self.table = Region(TABLE, self.itemsize, "sample")  # the dense layers' x and δ
        self.filters = Region(FILTERS, self.itemsize)  # Winograd's transformed kernels
        self._place_values(purpose.keep)
        self.panel = self.scratch.reserve(LANES * max(map(_panel_size, self.stages)))
        self.memos = [self.maps.reserve(LANES * _memo_size(stage)) for stage in self.stages]
        self.transformed = {
            s: self._transform(stage)
            for s, stage in enumerate(self.stages)
            if stage.kind == kinds.WINOGRAD
        }

        x, y, δ = self.values[0], self.values[-1], self.δs[-1]
        in_size, size = self.stages[0].size, self.stages[-1].out_size
        if purpose.forward:
            self.schedule.each(to_lanes, self._rows(X, in_size), LEFT, in_size, x)
            for s in range(len(self.stages)):
                self._forward(s)
            self.schedule.each(to_rows, y, LEFT, size, self._rows(Y, size), size)
        if direct:
            labels, out = self._rows(LABELS, 1, itemsize=8), self._rows(LOSSES, 1)
            self.schedule.each(losses, Place(LOSS), y, size, labels, LEFT, BATCH, δ, out)
        elif purpose.wanted is not None:
            self.schedule.each(to_lanes, self._rows(Δ, size), LEFT, size, δ)
        if purpose.wanted is not None:
            self._backward_pass(purpose.wanted[0], purpose.wanted[1:])

        regions = self.maps, self.scratch, self.carried, self.shares, self.table, self.filters
        self.regions = [region for region in regions if region.size]
        self.phases = self.schedule.assemble({r.base: r for r in regions}, purpose.dtype)

    def _rows(self, base: int, size: int, itemsize: int | None = None) -> Place:
        """A block's part of a caller's tensor, which has a row for each sample."""
        self.row_sizes[base] = size
        return Place(base, per_block=LANES * size * (itemsize or self.itemsize))

    def _place_values(self, keep: bool) -> None:
        """Give each value and its δ a place. Most need not outlast their readers, and share a few
        slots of a thread's scratch. What the backward pass reads, or what must survive the barrier
        at a batch normalisation, goes to memory that the block owns."""
        stages = self.stages
        sizes = [stages[0].size, *(stage.out_size for stage in stages)]
        if any(sizes[v] != stage.size for stage in stages for v in stage.reads):
            raise Mismatch("a stage of the kernels' plan does not fit the one that it reads")
        self.last_reader = {v: s for s, stage in enumerate(stages) for v in stage.reads}
        self.last_reader[len(stages)] = len(stages)
        kept = {stage.reads[0] for stage in stages if stage.kind in _READ_X + _NORMS}
        kept |= {s + 1 for s, stage in enumerate(stages) if stage.activation}
        kept |= {0, len(stages)}  # x comes first, where function.py looks for it
        barriers = [s for s, stage in enumerate(stages) if stage.kind == kinds.BATCH_NORM]

        def slots(region: Region) -> dict[int, Place]:
            return defaultdict(lambda: region.reserve(LANES * max(sizes)))

        own, carried, taken = slots(self.scratch), slots(self.carried), dict[int, int]()
        self.spare, self.values, self.δs = own[-1], list[Place](), list[Place]()
        for v, size in enumerate(sizes):
            slot = next(n for n in count() if taken.get(n, -2) < v - 1)
            end = taken[slot] = self.last_reader[v]
            lasts = (keep and v in kept) or any(v <= s <= end for s in barriers)
            self.values.append(self.maps.reserve(LANES * size) if lasts else own[slot])
            δ_lasts = keep and any(v - 1 <= s < end for s in barriers)
            self.δs.append(carried[slot] if δ_lasts else own[slot])

    def _tensor(self, stage: Draft, name: str) -> Place:
        return Place(TENSORS + stage.tensors[name] if name else ZERO)

    def _transform(self, stage: Draft) -> Place:
        filters = self.filters.reserve(winograd.POINTS * stage.weights // 9)
        for o in range(0, stage.out_shape[0], winograd.MAPS):
            arguments = _at(stage), self._tensor(stage, stage.w), o, filters
            self.schedule.once(winograd.transform_kernels, *arguments)
        return filters

    def _forward(self, s: int) -> None:
        stage, each = self.stages[s], self.schedule.each
        at, x, y, memo = _at(stage), self.values[stage.reads[0]], self.values[s + 1], self.memos[s]
        w, b = self._tensor(stage, stage.w), self._tensor(stage, stage.b)
        match stage.kind:
            case kinds.CONVOLUTION:
                each(convolution.convolve, at, x, w, b, y)
            case kinds.WINOGRAD:
                each(winograd.convolve, at, x, self.transformed[s], b, y, self.panel)
            case kinds.DENSE:
                each(dense.linear, at, x, w, b, y)
            case kinds.RBF:
                each(dense.rbf, at, x, w, y)
            case kinds.AVERAGE | kinds.MAXIMUM:
                each(pooling.pool, at, x, w, b, y, memo)
            case kinds.PAD:
                each(copying.pad, at, x, y)
            case kinds.REPEAT:
                each(copying.repeat, at, x, y)
            case kinds.SUM:
                each(copying.add, x, self.values[stage.reads[1]], y, stage.size)
            case kinds.DROPOUT:
                maps = stage.shape[0]
                noise = Place(self.extras[id(stage)], per_block=LANES * maps * self.itemsize)
                each(to_lanes, noise, LEFT, maps, memo)
                each(copying.scale, x, memo, y, maps, stage.size // maps)
            case kinds.BATCH_NORM:
                each(norm.sample_moments, at, x, LEFT, memo)
                moments = Place(self.extras[id(stage)])
                self.schedule.once(norm.batch_moments, at, memo, memo.pitch, BATCH, moments)
                each(norm.normalise, at, x, w, b, memo, y)
            case kinds.FIXED_NORM:
                mean, variance = (self._tensor(stage, name) for name in stage.constants)
                each(norm.running_moments, at, mean, variance, memo)
                each(norm.normalise, at, x, w, b, memo, y)
            case _:
                each(_SLOPED[stage.kind], at, x, y, memo)
        if stage.activation:
            each(activations.activate, stage.activation, y, stage.out_size)

    def _backward_pass(self, needs_dx: bool, wanted: Sequence[bool]) -> None:
        self.sums = Schedule()
        self.wanted = wanted
        needed = {0} if needs_dx else set()  # the values whose δ leads to a wanted gradient
        for s, stage in enumerate(self.stages):
            if needed & set(stage.reads) or any(wanted[n] for n in stage.tensors.values()):
                needed.add(s + 1)
        begun: set[int] = set()
        for s in sorted(needed - {0}, reverse=True):
            stage, δ = self.stages[s - 1], self.δs[s]
            if stage.activation:
                arguments = stage.activation, δ, self.values[s], stage.out_size
                self.schedule.each(activations.activate_backward, *arguments)
            for v in stage.reads:
                # The gradients of a value that is read more than once add up.
                dx = self.spare if v in begun else self.δs[v]
                self._backward(s - 1, δ, dx, v in needed)
                if v in begun and v in needed:
                    self.schedule.each(copying.add, dx, self.δs[v], self.δs[v], stage.size)
                begun.add(v)
        if needs_dx:
            size = self.stages[0].size
            self.schedule.each(to_rows, self.δs[0], LEFT, size, self._rows(DX, size), size)
        self.schedule.calls += self.sums.calls

    def _gradient(self, stage: Draft, name: str) -> Place | None:
        wanted = name and self.wanted[stage.tensors[name]]
        return Place(self.gradients + stage.tensors[name]) if wanted else None

    def _share(self, stage: Draft, name: str, size: int) -> Place:
        """Where each block leaves its share of a tensor's gradient, to be added up at the end."""
        share = self.shares.reserve(size)
        if gradient := self._gradient(stage, name):
            for start in range(0, size, PIECE):
                part, total = (place.plus(start * self.itemsize) for place in (share, gradient))
                arguments = part, share.pitch, BATCH, min(PIECE, size - start), total
                self.sums.once(copying.add_shares, *arguments)
        return share

    def _backward(self, s: int, δ: Place, dx: Place, needs_dx: bool) -> None:
        stage, each = self.stages[s], self.schedule.each
        at, x, memo = _at(stage), self.values[stage.reads[0]], self.memos[s]
        w, needs_dw = self._tensor(stage, stage.w), bool(self._gradient(stage, stage.w))
        maps = stage.out_shape[0]
        if self._gradient(stage, stage.b) and stage.kind not in _NORMS:
            each(convolution.bias_gradient, at, δ, self._share(stage, stage.b, maps))
        match stage.kind:
            case kinds.CONVOLUTION:
                if needs_dw:
                    dw = self._share(stage, stage.w, stage.weights)
                    each(convolution.kernel_gradient, at, δ, x, dw)
                if needs_dx:
                    each(convolution.input_gradient, at, δ, w, dx, self.panel)
            case kinds.WINOGRAD:
                du = self.shares.reserve(winograd.POINTS * stage.weights // 9)
                u = self.transformed[s]
                needs = (winograd.DX if needs_dx else 0) | (winograd.DU if needs_dw else 0)
                each(winograd.gradients, at, δ, x, u, dx, du, self.panel, needs)
                if total := self._gradient(stage, stage.w):
                    for o in range(0, maps, winograd.MAPS):
                        arguments = at, du, du.pitch, BATCH, o, total, self.panel
                        self.sums.once(winograd.kernel_gradient, *arguments)
            case kinds.DENSE:
                if total := self._gradient(stage, stage.w):
                    self._dense_weights(stage, δ, x, total)
                if needs_dx:
                    each(dense.linear_input_gradient, at, δ, w, dx)
            case kinds.RBF:
                dw = self._share(stage, stage.w, stage.weights if needs_dw else 0)
                each(dense.rbf_backward, at, δ, x, w, dx, dw, needs_dw)
            case kinds.AVERAGE | kinds.MAXIMUM:
                dc = self._share(stage, stage.w, stage.weights)
                each(pooling.pool_backward, at, δ, w, memo, dx, dc)
            case kinds.PAD:
                each(copying.pad_backward, at, δ, dx)
            case kinds.REPEAT:
                each(copying.repeat_backward, at, δ, dx)
            case kinds.SUM:
                each(copying.repeat, at, δ, dx)  # one copy
            case kinds.BATCH_NORM | kinds.FIXED_NORM:
                dw, db = self._share(stage, stage.w, maps), self._share(stage, stage.b, maps)
                each(norm.parameter_gradients, at, δ, x, memo, dw, db)
                if needs_dx and stage.kind == kinds.BATCH_NORM:
                    shares = dw, db, dw.pitch, BATCH
                    self.schedule.once(norm.batch_means, at, *shares, memo, memo.pitch)
                if needs_dx:
                    each(norm.input_gradient, at, δ, x, w, memo, LEFT, dx)
            case _:  # the memo holds a dropout's noise, or an activation's slopes
                factors = _memo_size(stage)
                each(copying.scale, δ, memo, dx, factors, stage.size // factors)

    def _dense_weights(self, stage: Draft, δ: Place, x: Place, dw: Place) -> None:
        """dw = δᵀ x is one product for the whole batch, from a table with a row for each sample."""
        xs, δs = self.table.reserve(stage.size), self.table.reserve(stage.out_size)
        self.schedule.each(to_rows, x, LEFT, stage.size, xs, xs.pitch)
        self.schedule.each(to_rows, δ, LEFT, stage.out_size, δs, xs.pitch)
        for column in range(0, stage.size, dense.COLUMNS):
            arguments = _at(stage), δs, xs, xs.pitch, BATCH, dw, column, self.panel
            self.sums.once(dense.linear_weight_gradient, *arguments)


def _at(stage: Draft) -> int:
    return ctypes.addressof(stage.record)


def _memo_size(stage: Draft) -> int:
    """In vectors: what a stage's backward pass needs besides its input and its output."""
    if stage.kind in _NORMS:
        return norm.MEMO * stage.shape[0]
    if stage.kind == kinds.DROPOUT:
        return stage.shape[0]
    summed = stage.kind == kinds.AVERAGE and stage.w
    return stage.out_size if summed or stage.kind in (kinds.MAXIMUM, *_SLOPED) else 0


def _panel_size(stage: Draft) -> int:
    """In vectors: a stage's working space."""
    if stage.kind == kinds.WINOGRAD:
        return winograd.panel_size(stage.shape[0], stage.out_shape[0])
    if stage.kind == kinds.DENSE:
        return (stage.out_size + WIDTH) * HEIGHT
    return stage.out_shape[0] * WIDTH if stage.kind == kinds.CONVOLUTION else 0
