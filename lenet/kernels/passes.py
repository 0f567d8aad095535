"""The forward and backward passes. A thread takes a block of LANES samples through every stage.

Threads claim blocks as they become free, but each block keeps its own share of the gradients, and
the shares are added in a fixed order. So the bits do not depend on timing or on the thread count.
"""

from math import inf

import torch

from lenet.kernels import convolution, copying, dense, pooling
from lenet.kernels.activations import activate, activate_backward
from lenet.kernels.job import Job, job_at
from lenet.kernels.lanes import LANES, ahead
from lenet.kernels.launch import launch
from lenet.kernels.layout import clear, to_lanes, to_rows
from lenet.kernels.losses import loss_and_gradient
from lenet.kernels.memory import (
    PIECES,
    THREADS,
    Pointer,
    Record,
    integers_at,
    kernel,
    next_ticket,
    offset,
    pointer_to,
)
from lenet.kernels.stage import CONVOLUTION, DENSE, DROPOUT, PAD, RBF, REPEAT, stage_at


def run(job: Job, dtype: torch.dtype) -> None:
    job.thread_counter = job.piece_counter = 0
    if job.x and job.plan.dropouts:
        job.draw_noise(dtype)
    launch(the_network, dtype, job, job.threads)
    if job.gradients:
        job.thread_counter = job.piece_counter = 0
        launch(the_sums_over_the_batch, dtype, job, job.threads)


@kernel
def _address(addresses: int, index: int) -> int:
    return integers_at(addresses)[index] if index >= 0 else 0


def the_network(real: Pointer) -> None:
    """Whichever passes the job asks for. Doing both at once keeps a block's maps in cache."""
    job = job_at(real, 0)
    thread = next_ticket(real, THREADS)
    scratch = ahead(pointer_to(job.scratch, real), thread * job.scratch_size)
    last = stage_at(job.stages, job.stage_count - 1)
    while True:
        block = next_ticket(real, PIECES)
        first = block * LANES
        samples = min(LANES, job.samples - first)
        if samples <= 0:
            break
        maps = ahead(
            pointer_to(job.maps, real), (block if job.keep_maps else thread) * job.maps_size
        )
        if job.x != 0:
            _forward(job, first, samples, maps, scratch)
        if job.labels != 0:
            _losses(job, first, samples, ahead(maps, last.out_at), last.out_size, scratch)
        elif job.δ != 0:
            rows = offset(pointer_to(job.δ, real), first * last.out_size)
            to_lanes(rows, samples, last.out_size, scratch)
        else:
            continue
        _backward(job, first, samples, maps, scratch)


@kernel
def _forward(job: Record, first: int, samples: int, maps: Pointer, scratch: Pointer) -> None:
    """Maps that the backward pass has no use for take turns in the two halves of `scratch`."""
    stage = stage_at(job.stages, 0)
    x = ahead(maps, stage.x_at) if stage.x_at >= 0 else ahead(scratch, job.largest_map)
    to_lanes(offset(pointer_to(job.x, maps), first * stage.size), samples, stage.size, x)
    for s in range(job.stage_count):
        stage = stage_at(job.stages, s)
        kept, memo = stage.out_at >= 0, ahead(maps, stage.memo_at)
        out = ahead(maps, stage.out_at) if kept else ahead(scratch, s % 2 * job.largest_map)
        w = pointer_to(_address(job.tensors, stage.w), maps)
        b = pointer_to(_address(job.tensors, stage.b), maps)
        if stage.kind == CONVOLUTION:
            convolution.convolve(stage, x, w, b, out)
        elif stage.kind == DENSE:
            dense.linear(stage, x, w, b, out)
        elif stage.kind == RBF:
            dense.rbf(stage, x, w, out)
        elif stage.kind == PAD:
            copying.pad(stage, x, out)
        elif stage.kind == REPEAT:
            copying.repeat(stage, x, out)
        elif stage.kind == DROPOUT:
            noise = pointer_to(_address(job.noises, stage.noise), maps)
            to_lanes(offset(noise, first * stage.size), samples, stage.size, memo)
            copying.drop(stage, x, memo, out)
        else:
            pooling.pool(stage, x, w, b, out, memo)
        activate(stage.activation, out, stage.out_size)
        x = out
    y = offset(pointer_to(job.y, maps), first * stage.out_size)
    to_rows(x, samples, stage.out_size, y, stage.out_size)


@kernel
def _losses(job: Record, first: int, samples: int, y: Pointer, classes: int, δ: Pointer) -> None:
    clear(δ, classes)
    lowest = -1 if job.j < inf else 0
    for lane in range(samples):
        label = integers_at(job.labels)[first + lane]
        if not lowest <= label < classes:
            job.bad_label = True
            continue
        y_lane, δ_lane, share = offset(y, lane), offset(δ, lane), 1 / job.samples
        loss = loss_and_gradient(job.loss, job.scale, job.j, y_lane, classes, label, δ_lane, share)
        pointer_to(job.losses, y)[first + lane] = loss


@kernel
def _backward(job: Record, first: int, samples: int, maps: Pointer, scratch: Pointer) -> None:
    """Starts from the δ at the head of `scratch`."""
    shares = offset(pointer_to(job.shares, maps), first // LANES * job.shares_size)
    table = offset(pointer_to(job.table, maps), first * job.table_width)
    δ, dx, panel = scratch, ahead(scratch, job.largest_map), ahead(scratch, 2 * job.largest_map)
    lowest = 0 if job.dx != 0 else job.first_trained
    for s in range(job.stage_count - 1, lowest - 1, -1):
        stage = stage_at(job.stages, s)
        x, memo = ahead(maps, stage.x_at), ahead(maps, stage.memo_at)
        dw = offset(shares, stage.dw_at)
        w = pointer_to(_address(job.tensors, stage.w), maps)
        needs_dx, needs_dw = s > lowest or job.dx != 0, _address(job.gradients, stage.w) != 0
        activate_backward(stage.activation, δ, ahead(maps, stage.out_at), stage.out_size)
        if stage.b >= 0:
            convolution.bias_gradient(stage, δ, offset(shares, stage.db_at))
        if stage.kind == CONVOLUTION:
            if needs_dw:
                convolution.kernel_gradient(stage, δ, x, dw)
            if needs_dx:
                convolution.input_gradient(stage, δ, w, dx, panel)
        elif stage.kind == DENSE:
            to_rows(x, samples, stage.size, offset(table, stage.x_column), job.table_width)
            to_rows(δ, samples, stage.out_size, offset(table, stage.δ_column), job.table_width)
            if needs_dx:
                dense.linear_input_gradient(stage, δ, w, dx)
        elif stage.kind == RBF:
            dense.rbf_backward(stage, δ, x, w, dx, dw, needs_dw)
        elif stage.kind == PAD:
            copying.pad_backward(stage, δ, dx)
        elif stage.kind == REPEAT:
            copying.repeat_backward(stage, δ, dx)
        elif stage.kind == DROPOUT:
            copying.drop(stage, δ, memo, dx)
        else:
            pooling.pool_backward(stage, δ, w, memo, dx, dw)
        δ, dx = dx, δ
    if job.dx != 0:
        size = stage_at(job.stages, 0).size
        to_rows(δ, samples, size, offset(pointer_to(job.dx, maps), first * size), size)


def the_sums_over_the_batch(real: Pointer) -> None:
    """Every thread walks the same list of pieces, and does those whose tickets it draws."""
    job = job_at(real, 0)
    scratch = ahead(pointer_to(job.scratch, real), next_ticket(real, THREADS) * job.scratch_size)
    panel = ahead(scratch, 2 * job.largest_map)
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
            for column in range(0, stage.size, dense.COLUMNS):
                if piece == ticket:
                    table, width = pointer_to(job.table, real), job.table_width
                    dense.linear_weight_gradient(
                        stage, table, width, job.samples, pointer_to(dw, real), column, panel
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
