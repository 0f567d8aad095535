"""Turning a run of layers into stages.

This is the kernels' only bounds check. A layer becomes a stage only if its shapes are ones that
the kernel handles; any other is left to its plain Function, which runs it or says what is wrong.
"""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod

import torch
from torch import Tensor
from torch.nn import Module

from lenet import nn
from lenet.kernels import stage as kinds
from lenet.kernels.convolution import BORDER, TILE
from lenet.kernels.lanes import LANES
from lenet.kernels.stage import STRIP, TAPS, Stage

Shape = tuple[int, ...]

_ACTIVATIONS: dict[type, int] = {
    nn.Squash: kinds.SQUASH,
    nn.Sigmoid: kinds.SIGMOID,
    nn.ReLU: kinds.RELU,
}
_KERNELS = (
    *(nn.Conv2d, nn.SparseConv2d, nn.Linear, nn.RBF),
    *(nn.Subsample, nn.AvgPool2d, nn.MaxPool2d, nn.RepeatMaps),
)
_SETTINGS = ("stride", "padding", "kernel_size", "copies", "start_dim", "end_dim")


@dataclass
class Plan:
    """How to run the first `length` layers on samples of one shape. Stage says what sizes mean."""

    in_shape: Shape
    out_shape: Shape
    length: int = 0
    stages: list[Stage] = field(default_factory=list)
    tensors: list[tuple[Module, str]] = field(default_factory=list)
    shapes: list[Shape] = field(default_factory=list)  # of those tensors
    tables: list[Tensor] = field(default_factory=list)  # the stages hold only their addresses
    maps_size: int = 0
    largest_map: int = 0
    padded_size: int = 0
    shares_size: int = 0
    table_width: int = 0
    records: ctypes.Array[Stage] | None = None

    @property
    def scratch_size(self) -> int:
        return 2 * self.largest_map + self.padded_size


def make_plan(layers: Sequence[Module], shape: Shape) -> Plan | None:
    """A plan for as many of the first layers as fit, if any does."""
    plan = Plan(shape, shape, maps_size=prod(shape), largest_map=prod(shape))
    for layer in layers:
        last = plan.stages[-1] if plan.stages else None
        if type(layer) in _ACTIVATIONS and last and last.activation == kinds.IDENTITY:
            last.activation = _ACTIVATIONS[type(layer)]
        elif type(layer) is nn.Flatten and (layer.start_dim, layer.end_dim) == (1, -1):
            plan.out_shape = (prod(plan.out_shape),)
        elif fit := _fit(layer, plan.out_shape):
            _append(plan, layer, *fit)
        else:
            break
        plan.length += 1
    plan.records = (Stage * len(plan.stages))(*plan.stages)
    return plan if plan.stages else None


def why_not(layer: Module, shape: Shape) -> str:
    """Why no plan starts at this layer, for samples of this shape."""
    if type(layer) in _ACTIVATIONS or type(layer) is nn.Flatten:
        return "it is fused only together with a neighbouring layer"
    if type(layer) in _KERNELS:
        return "the kernel does not cover these sizes"
    return "there is no kernel for it"


def settings(layer: Module) -> tuple[object, ...]:
    """All that a plan depends on, besides the shapes that each job checks."""
    table, bias = layer._buffers.get("table"), layer._parameters.get("bias")
    return *map(vars(layer).get, _SETTINGS), bias is None, table is None or table.tolist()


def _fit(layer: Module, shape: Shape) -> tuple[int, Shape] | None:
    """The kind of stage that runs this layer on this shape, and the shape of its output."""
    if type(layer) is nn.Linear and len(shape) == 1:
        return _fit_dense(layer.weight, layer.bias, shape, ())
    if type(layer) is nn.RBF and len(shape) == 1 and layer.centers.shape[1:] == shape:
        return kinds.RBF, (len(layer.centers),)
    if len(shape) != 3:
        return None
    maps, rows, columns = shape
    if type(layer) is nn.Conv2d or type(layer) is nn.SparseConv2d:
        return _fit_convolution(layer, shape)
    if type(layer) is nn.RepeatMaps and layer.copies >= 1:
        return kinds.REPEAT, (maps * layer.copies, rows, columns)
    if rows % 2 or columns % 2:
        return None
    pooled = (maps, rows // 2, columns // 2)
    if type(layer) is nn.Subsample and layer.weight.shape == layer.bias.shape == (maps,):
        return kinds.SUBSAMPLE, pooled
    if type(layer) is nn.AvgPool2d and _halves(layer):
        return kinds.AVERAGE, pooled
    if type(layer) is nn.MaxPool2d and _halves(layer):
        return kinds.MAXIMUM, pooled
    return None


def _halves(pool: nn.AvgPool2d | nn.MaxPool2d) -> bool:
    return (pool.kernel_size, pool.stride, pool.padding) == ((2, 2), (2, 2), (0, 0))


def _fit_dense(w: Tensor, b: Tensor | None, shape: Shape, tail: Shape) -> tuple[int, Shape] | None:
    fits = w.shape[1:] == shape and (b is None or b.shape == w.shape[:1])
    if fits and len(w) >= STRIP and prod(shape) >= max(STRIP, LANES):
        return kinds.DENSE, (len(w), *tail)
    return None


def _fit_convolution(layer: nn.Conv2d | nn.SparseConv2d, shape: Shape) -> tuple[int, Shape] | None:
    maps, rows, columns = shape
    w, b = layer.weight, layer.bias
    if layer.stride != (1, 1) or layer.padding != (0, 0):
        return None
    if isinstance(layer, nn.SparseConv2d):
        outputs = len(layer.table)
        fits = layer.table.shape[1:] == (maps,) and w.shape == (int(layer.table.sum()), TAPS, TAPS)
    elif w.shape[1:] == shape:  # one window, as in C5
        return _fit_dense(w, b, shape, (1, 1))
    else:
        outputs, fits = len(w), w.shape[1:] == (maps, TAPS, TAPS)
    fits = fits and (b is None or b.shape == (outputs,))
    if fits and rows > BORDER and rows % 2 == 0 and columns - BORDER >= TILE:
        return kinds.CONVOLUTION, (outputs, rows - BORDER, columns - BORDER)
    return None


def _append(plan: Plan, layer: Module, kind: int, out_shape: Shape) -> None:
    stage = Stage(kind=kind, size=prod(plan.out_shape), out_size=prod(out_shape))
    stage.maps, stage.rows, stage.columns = (*plan.out_shape, 1, 1)[:3]
    stage.out_maps, stage.out_rows, stage.out_columns = (*out_shape, 1, 1)[:3]
    stage.x_at, stage.out_at = plan.maps_size - stage.size, plan.maps_size
    plan.maps_size += stage.out_size
    plan.largest_map = max(plan.largest_map, stage.out_size)

    stage.w, weights = _add_tensor(plan, layer, "centers" if kind == kinds.RBF else "weight")
    stage.b, stage.db_size = _add_tensor(plan, layer, "bias")
    stage.dw_size = 0 if kind == kinds.DENSE else weights
    stage.dw_at, stage.db_at = plan.shares_size, plan.shares_size + stage.dw_size
    plan.shares_size += stage.dw_size + stage.db_size

    if kind == kinds.DENSE:
        stage.x_column, stage.δ_column = plan.table_width, plan.table_width + stage.size
        plan.table_width += -(-(stage.size + stage.out_size) // LANES) * LANES  # keeps x aligned
    if kind == kinds.CONVOLUTION:
        everything = torch.ones(stage.out_maps, stage.maps, dtype=torch.bool, device="cpu")
        table = getattr(layer, "table", everything).flatten()
        plan.tables.append(torch.where(table, table.cumsum(0) - 1, -1))
        stage.table = plan.tables[-1].data_ptr()
        padded_rows = stage.out_maps * (stage.out_rows + 1) + 1
        plan.padded_size = max(plan.padded_size, padded_rows * stage.columns + BORDER)
    plan.stages.append(stage)
    plan.out_shape = out_shape


def _add_tensor(plan: Plan, layer: Module, name: str) -> tuple[int, int]:
    """The tensor's number and size, or −1 and 0 if the layer has none of that name."""
    tensor = getattr(layer, name, None)
    if tensor is None:
        return -1, 0
    plan.tensors.append((layer, name))
    plan.shapes.append(tensor.shape)
    return len(plan.tensors) - 1, tensor.numel()
