"""The forward and backward passes. A thread takes a block of LANES samples through every stage.

Threads claim blocks as they become free, but each block keeps its own share of the gradients, and
the shares are added in a fixed order. So the bits do not depend on timing or on the thread count.
"""

import ctypes

from numba import int64

from lenet.kernels import convolution, dense, pooling
from lenet.kernels.activations import activate, activate_backward
from lenet.kernels.lanes import LANES, ahead
from lenet.kernels.layout import to_lanes, to_rows
from lenet.kernels.memory import (
    COUNTERS,
    PIECES,
    THREADS,
    Pointer,
    Record,
    integers,
    kernel,
    next_ticket,
    offset,
    pointer_to,
    record_reader,
)
from lenet.kernels.stage import CONVOLUTION, DENSE, MAXIMUM, RBF, REPEAT, stage_at


class Job(ctypes.Structure):
    _fields_ = integers(
        *COUNTERS,
        *("stages", "stage_count", "samples"),
        *("tensors", "gradients"),  # lists of addresses; a gradient's is 0 if it is not wanted
        *("x", "y", "δ", "dx"),  # dx is 0 if it is not wanted
        *("maps", "maps_size", "keep_maps"),  # for each block if kept, else for each thread
        *("scratch", "scratch_size", "largest_map"),  # for each thread: δ, dx, then padded δ
        *("shares", "shares_size"),  # for each block
        *("table", "table_width"),  # for each sample: x and δ of the dense stages
    )


job_at = record_reader(Job)


@kernel
def _address(addresses: int, index: int) -> int:
    return pointer_to(addresses, int64)[index] if index >= 0 else 0


def the_forward_pass(real: Pointer) -> None:
    job = job_at(real, 0)
    thread = next_ticket(real, THREADS)
    while True:
        block = next_ticket(real, PIECES)
        first = block * LANES
        if first >= job.samples:
            break
        samples = min(LANES, job.samples - first)
        maps = ahead(
            pointer_to(job.maps, real), (block if job.keep_maps else thread) * job.maps_size
        )
        stage = stage_at(job.stages, 0)
        to_lanes(offset(pointer_to(job.x, real), first * stage.size), samples, stage.size, maps)

        for s in range(job.stage_count):
            stage = stage_at(job.stages, s)
            x, out = ahead(maps, stage.x_at), ahead(maps, stage.out_at)
            w = pointer_to(_address(job.tensors, stage.w), real)
            b = pointer_to(_address(job.tensors, stage.b), real)
            if stage.kind == CONVOLUTION:
                convolution.convolve(stage, x, w, b, out)
            elif stage.kind == DENSE:
                dense.linear(stage, x, w, b, out)
            elif stage.kind == RBF:
                dense.rbf(stage, x, w, out)
            elif stage.kind == MAXIMUM:
                pooling.max_pool(stage, x, out)
            elif stage.kind == REPEAT:
                pooling.repeat(stage, x, out)
            else:
                pooling.subsample(stage, x, w, b, out)
            activate(stage.activation, out, stage.out_size)

        y = offset(pointer_to(job.y, real), first * stage.out_size)
        to_rows(ahead(maps, stage.out_at), samples, stage.out_size, y, stage.out_size)


def the_backward_pass(real: Pointer) -> None:
    job = job_at(real, 0)
    thread = next_ticket(real, THREADS)
    blocks = (job.samples + LANES - 1) // LANES
    scratch = ahead(pointer_to(job.scratch, real), thread * job.scratch_size)
    while True:
        block = blocks - 1 - next_ticket(real, PIECES)  # the last are likeliest to be in cache
        if block < 0:
            break
        first = block * LANES
        samples = min(LANES, job.samples - first)
        maps = ahead(pointer_to(job.maps, real), block * job.maps_size)
        shares = offset(pointer_to(job.shares, real), block * job.shares_size)
        table = offset(pointer_to(job.table, real), first * job.table_width)
        δ, dx, padded = (
            scratch,
            ahead(scratch, job.largest_map),
            ahead(scratch, 2 * job.largest_map),
        )
        stage = stage_at(job.stages, job.stage_count - 1)
        to_lanes(
            offset(pointer_to(job.δ, real), first * stage.out_size), samples, stage.out_size, δ
        )

        for s in range(job.stage_count - 1, -1, -1):
            stage = stage_at(job.stages, s)
            x, dw = ahead(maps, stage.x_at), offset(shares, stage.dw_at)
            w = pointer_to(_address(job.tensors, stage.w), real)
            needs_dx, needs_dw = s > 0 or job.dx != 0, _address(job.gradients, stage.w) != 0
            activate_backward(stage.activation, δ, ahead(maps, stage.out_at), stage.out_size)
            if stage.b >= 0:
                convolution.bias_gradient(stage, δ, offset(shares, stage.db_at))
            if stage.kind == CONVOLUTION:
                if needs_dw:
                    convolution.kernel_gradient(stage, δ, x, dw)
                if needs_dx:
                    convolution.input_gradient(stage, δ, w, dx, padded)
            elif stage.kind == DENSE:
                to_rows(x, samples, stage.size, offset(table, stage.x_column), job.table_width)
                to_rows(δ, samples, stage.out_size, offset(table, stage.δ_column), job.table_width)
                if needs_dx:
                    dense.linear_input_gradient(stage, δ, w, dx)
            elif stage.kind == RBF:
                dense.rbf_backward(stage, δ, x, w, dx, dw, needs_dw)
            elif stage.kind == MAXIMUM:
                pooling.max_pool_backward(stage, δ, x, dx)
            elif stage.kind == REPEAT:
                pooling.repeat_backward(stage, δ, dx)
            else:
                pooling.subsample_backward(stage, δ, x, w, dx, dw)
            δ, dx = dx, δ

        if job.dx != 0:
            rows = offset(pointer_to(job.dx, real), first * stage.size)
            to_rows(δ, samples, stage.size, rows, stage.size)


def the_sums_over_the_batch(real: Pointer) -> None:
    """Every thread walks the same list of pieces, and does those whose tickets it draws."""
    job = job_at(real, 0)
    piece, ticket = 0, next_ticket(real, PIECES)
    for s in range(job.stage_count):
        stage = stage_at(job.stages, s)
        dw, db = _address(job.gradients, stage.w), _address(job.gradients, stage.b)
        if piece == ticket:
            _add_shares(job, real, stage.dw_at, stage.dw_size, dw)
            _add_shares(job, real, stage.db_at, stage.db_size, db)
            ticket = next_ticket(real, PIECES)
        piece += 1
        if stage.kind == DENSE and dw != 0:
            for column in range(0, stage.size, LANES):
                if piece == ticket:
                    table, width = pointer_to(job.table, real), job.table_width
                    dense.linear_weight_gradient(
                        stage, table, width, job.samples, pointer_to(dw, real), column
                    )
                    ticket = next_ticket(real, PIECES)
                piece += 1


@kernel
def _add_shares(job: Record, real: Pointer, start: int, size: int, address: int) -> None:
    if address == 0:
        return
    gradient = pointer_to(address, real)
    for j in range(size):
        gradient[j] = 0
    for block in range((job.samples + LANES - 1) // LANES):
        share = offset(pointer_to(job.shares, real), block * job.shares_size + start)
        for j in range(size):
            gradient[j] += share[j]
