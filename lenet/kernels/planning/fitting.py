"""What the kernels make of one layer, ours or torch's.

This is their only bounds check. Types must match exactly, since a subclass may compute anything,
and every option is either honoured or a reason to leave the layer to its own forward, which runs it
or says what is wrong.
"""

from collections.abc import Callable
from math import inf, prod
from typing import Any

import torch
from torch import Tensor
from torch import nn as stock

from lenet import nn
from lenet.kernels.native import stage as kinds
from lenet.kernels.obstacles import in_module
from lenet.kernels.planning.draft import Draft, Pair, Shape
from lenet.kernels.planning.layer import GraphLayer, Mean, Sum, kind_of


class Unfit(Exception):
    """Why the kernels leave a layer alone."""


Fit = tuple[list[Draft], Shape]  # a layer's stages, and the shape of its output as torch sees it


def fit(layer: Any, shape: Shape) -> Fit:
    """Raises Unfit unless the kernels can run this layer on samples of this shape."""
    if type(layer) is not GraphLayer and (obstacle := in_module(layer)):
        raise Unfit(obstacle)
    _require(kind_of(layer) in _FITS, "there is no kernel for it")
    drafts, out_shape = _FITS[kind_of(layer)](layer, shape)
    _require(min(*shape, *out_shape) > 0, "its input or its output would be empty")
    return drafts, out_shape


def settings(layer: Any) -> tuple[object, ...]:
    """All that `fit` depends on, besides the shapes of tensors, which each job checks."""
    if kind_of(layer) not in _HAVE_SETTINGS:
        return ()
    options, buffers, parameters = vars(layer), layer._buffers, layer._parameters
    table, p = buffers.get("table"), options.get("p")
    return (
        *map(options.get, _SETTINGS),
        (p is not None or "eps" in options) and layer.training,
        p is not None and (p > 0, 0 <= p <= 1),
        *(parameters.get("weight") is None, parameters.get("bias") is None),
        *(buffers.get("running_mean") is None, table is None or table.tolist()),
    )


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise Unfit(reason)


def _tensor(layer: Any, name: str, shape: Shape, optional: bool = False) -> str:
    """The name, once the tensor is known to have this shape; "" for one that may be None and is."""
    tensor = getattr(layer, name)
    if tensor is None and (optional or name == "bias"):
        return ""
    _require(type(tensor) in (Tensor, stock.Parameter), f"its {name} is a special kind of tensor")
    _require(tensor.shape == shape, f"its {name} does not fit its input")
    _require(tensor.layout == torch.strided and tensor.is_contiguous(), _LAYOUT)
    return name


def _pair(layer: Any, name: str, least: int) -> Pair:
    given = getattr(layer, name, least)
    pair = tuple(given) if isinstance(given, tuple | list) else (given,)
    pair *= 2 if len(pair) == 1 else 1
    fits = len(pair) == 2 and all(type(n) is int and n >= least for n in pair)
    _require(fits, f"its {name} is {given!r}")
    return pair[0], pair[1]


def _number(layer: Any, name: str) -> float:
    given = getattr(layer, name)
    _require(isinstance(given, int | float), f"its {name} is not a number")
    return given


def _maps(shape: Shape) -> Shape:
    _require(len(shape) == 3, "its input is not a batch of maps")
    return shape


def _slide(draft: Draft) -> Fit:
    """Completes the output's shape with the places where the window fits."""
    sides = zip(draft.shape[1:], draft.extent, draft.stride, strict=True)
    draft.out_shape += tuple((n - s) // k + 1 for n, s, k in sides)
    return [draft], draft.out_shape


def _pad(shape: Shape, left: int, right: int, top: int, bottom: int, value: float = 0.0) -> Fit:
    maps, rows, columns = _maps(shape)
    _require(min(left, right, top, bottom) >= 0, "its padding is negative")
    padded = (maps, top + rows + bottom, left + columns + right)
    draft = Draft(kinds.PAD, shape, padded, corner=(top, left), value=value)
    return [] if padded == shape else [draft], padded


def _convolution(layer: Any, shape: Shape) -> Fit:
    maps, w, groups = _maps(shape)[0], layer.weight, getattr(layer, "groups", 1)
    _require(groups > 0 and maps % groups == len(w) % groups == 0, "its groups do not fit")
    _require(w.dim() > 2 and w.numel() > 0, "it has no kernels")
    table = layer.table if kind_of(layer) is nn.SparseConv2d else None
    _require(table is None or table.shape[1:] == (maps,), "its table does not fit its input")
    outputs, kernels = (
        (len(w), (len(w), maps // groups)) if table is None else (len(table), (table.sum(),))
    )
    window = w.shape[-2], w.shape[-1]
    names = _tensor(layer, "weight", (*kernels, *window)), _tensor(layer, "bias", (outputs,))
    if groups > 1:
        table = torch.block_diag(
            *[torch.ones(outputs // groups, maps // groups, dtype=torch.bool, device="cpu")]
            * groups
        )
    stride, dilation = _pair(layer, "stride", 1), _pair(layer, "dilation", 1)
    if layer.padding == "same" and stride == (1, 1):
        rows, columns = ((s - 1) * d for s, d in zip(window, dilation, strict=True))
    else:
        rows, columns = (0, 0) if layer.padding == "valid" else _pair(layer, "padding", 0)
        rows, columns = 2 * rows, 2 * columns
    pads, shape = _pad(shape, columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
    _require(not pads or getattr(layer, "padding_mode", "zeros") == "zeros", _PADDING)
    if table is None and shape[1:] == window and dilation == (1, 1):  # one window, as in C5
        draft = Draft(kinds.DENSE, shape, (outputs, 1, 1), *names)
        return [*pads, draft], draft.out_shape
    draft = Draft(kinds.CONVOLUTION, shape, (outputs,), *names, table=table)
    draft.window, draft.stride, draft.dilation = window, stride, dilation
    return [*pads, draft], _slide(draft)[1]


def _pool(layer: Any, shape: Shape) -> Fit:
    _require(not getattr(layer, "return_indices", False), "it returns indices")
    _require(getattr(layer, "divisor_override", None) is None, "it has a divisor of its own")
    is_maximum = kind_of(layer) in (nn.MaxPool2d, stock.MaxPool2d)
    window, (rows, columns) = _pair(layer, "kernel_size", 1), _pair(layer, "padding", 0)
    _require(2 * rows <= window[0] and 2 * columns <= window[1], "its padding is too wide")
    pads, shape = _pad(shape, columns, columns, rows, rows, -inf if is_maximum else 0.0)
    if pads and not is_maximum:
        _require(layer.count_include_pad, "its divisor leaves out the padding")
    draft = Draft(kinds.MAXIMUM if is_maximum else kinds.AVERAGE, shape, shape[:1], window=window)
    draft.stride = _pair(layer, "stride", 1) if layer.stride else window
    draft.dilation = _pair(layer, "dilation", 1)
    sides = zip(shape[1:], draft.extent, draft.stride, strict=True)
    remainder = any((n - s) % k for n, s, k in sides)
    _require(not (layer.ceil_mode and remainder), "ceil_mode takes a window over the edge")
    return [*pads, draft], _slide(draft)[1]


def _adaptive_pool(layer: Any, shape: Shape) -> Fit:
    return _mean_of_blocks(shape, *_pair(layer, "output_size", 1))


def _mean(layer: Any, shape: Shape) -> Fit:
    axes = layer.dim if isinstance(layer.dim, tuple | list) else ()
    _require(sorted(axis % 4 for axis in axes) == [2, 3], "it is not the mean of each map")
    drafts, out_shape = _mean_of_blocks(shape, 1, 1)
    return drafts, out_shape if layer.keepdim else out_shape[:1]


def _mean_of_blocks(shape: Shape, down: int, across: int) -> Fit:
    maps, rows, columns = _maps(shape)
    _require(rows % down == columns % across == 0, "its windows differ in size")
    block = rows // down, columns // across
    return _slide(Draft(kinds.AVERAGE, shape, (maps,), window=block, stride=block))


def _subsample(layer: Any, shape: Shape) -> Fit:
    maps, rows, columns = _maps(shape)
    _require(rows % 2 == columns % 2 == 0, "its input has an odd side")
    names = _tensor(layer, "weight", (maps,)), _tensor(layer, "bias", (maps,))
    return _slide(Draft(kinds.AVERAGE, shape, (maps,), *names, window=(2, 2), stride=(2, 2)))


def _unit_bias(layer: Any, shape: Shape) -> Fit:
    """Subsampling of maps that are one unit each."""
    units = (prod(shape), 1, 1)
    return [Draft(kinds.AVERAGE, units, units, b=_tensor(layer, "bias", shape))], shape


def _linear(layer: Any, shape: Shape) -> Fit:
    _require(len(shape) == 1, "its input is not flat")
    outputs = len(layer.weight)
    names = _tensor(layer, "weight", (outputs, *shape)), _tensor(layer, "bias", (outputs,))
    return [Draft(kinds.DENSE, (*shape, 1, 1), (outputs, 1, 1), *names)], (outputs,)


def _rbf(layer: Any, shape: Shape) -> Fit:
    _require(len(shape) == 1, "its input is not flat")
    outputs = len(layer.centers)
    name = _tensor(layer, "centers", (outputs, *shape))
    return [Draft(kinds.RBF, (*shape, 1, 1), (outputs, 1, 1), name)], (outputs,)


def _repeat(layer: Any, shape: Shape) -> Fit:
    maps, rows, columns = _maps(shape)
    repeated = (maps * layer.copies, rows, columns)
    return [Draft(kinds.REPEAT, shape, repeated)], repeated


def _constant_pad(layer: Any, shape: Shape) -> Fit:
    if kind_of(layer) is nn.Pad2d:
        rows, columns = _pair(layer, "padding", 0)
        return _pad(shape, columns, columns, rows, rows, layer.value)
    _require(len(layer.padding) == 4, "it does not pad four sides")
    _require(getattr(layer, "mode", "constant") == "constant", _PADDING)
    left, right, top, bottom = layer.padding
    return _pad(shape, left, right, top, bottom, layer.value or 0.0)


def _dropout(layer: Any, shape: Shape) -> Fit:
    _require(isinstance(layer.p, int | float) and 0 <= layer.p <= 1, "its p is not a probability")
    units = _maps(shape) if kind_of(layer) is stock.Dropout2d else (prod(shape), 1, 1)
    drops = layer.training and layer.p > 0
    return [Draft(kinds.DROPOUT, units, units)] if drops else [], shape


def _flatten(layer: Any, shape: Shape) -> Fit:
    whole = layer.start_dim == 1 and layer.end_dim in (-1, len(shape))
    _require(whole, "it does not flatten each sample whole")
    return [], (prod(shape),)


def _activation(layer: Any, shape: Shape) -> Fit:
    """A copy that is then activated. The plan drops the copy where it can."""
    row = (1, 1, prod(shape))
    return [Draft(kinds.REPEAT, row, row, activation=_ACTIVATIONS[kind_of(layer)])], shape


def _sloped(layer: Any, shape: Shape) -> Fit:
    _require(getattr(layer, "approximate", "none") == "none", "it is approximated")
    kind, parameter = _SLOPED[kind_of(layer)]
    row = (1, 1, prod(shape))
    return [Draft(kind, row, row, value=_number(layer, parameter) if parameter else 0)], shape


def _sum(layer: Any, shape: Shape) -> Fit:
    _require(_number(layer, "alpha") == 1, "it scales what it adds")
    row = (1, 1, prod(shape))
    return [Draft(kinds.SUM, row, row)], shape


def _batch_norm(layer: Any, shape: Shape) -> Fit:
    axes = _BATCH_NORMS[kind_of(layer)]
    _require(1 + len(shape) in axes or type(layer) is GraphLayer, "its input has other axes")
    maps, row = shape[:1], (shape[0], 1, prod(shape[1:]))
    names = _tensor(layer, "weight", maps, optional=True), _tensor(layer, "bias", maps)
    running = tuple(_tensor(layer, f"running_{n}", maps, optional=True) for n in ("mean", "var"))
    draft = Draft(kinds.BATCH_NORM, row, row, *names, value=_number(layer, "eps"))
    uses_batch = layer.training or (type(layer) is not GraphLayer and not any(running))
    _require(all(running) or (uses_batch and not any(running)), "it lacks a running statistic")
    if not uses_batch:
        _require(
            not any(getattr(layer, n).requires_grad for n in running), "its statistics are trained"
        )
        draft.kind, draft.constants = kinds.FIXED_NORM, running
    return [draft], shape


_LAYOUT = "its weights are channels-last, or otherwise not contiguous"
_SETTINGS = (
    *("kernel_size", "stride", "padding", "dilation", "groups", "padding_mode", "value"),
    *("ceil_mode", "divisor_override", "return_indices", "count_include_pad", "output_size"),
    *("copies", "start_dim", "end_dim", "inplace", "eps", "negative_slope", "alpha", "approximate"),
)
_PADDING = "it pads with something other than zeros"
_ACTIVATIONS: dict[type, int] = {
    nn.Squash: kinds.SQUASH,
    **dict.fromkeys((nn.Tanh, stock.Tanh), kinds.TANH),
    **dict.fromkeys((nn.Sigmoid, stock.Sigmoid), kinds.SIGMOID),
    **dict.fromkeys((nn.ReLU, stock.ReLU), kinds.RELU),
}
_SLOPED: dict[type, tuple[int, str]] = {
    stock.LeakyReLU: (kinds.LEAKY_RELU, "negative_slope"),
    stock.ELU: (kinds.ELU, "alpha"),
    stock.SiLU: (kinds.SILU, ""),
    stock.GELU: (kinds.GELU, ""),
}
_BATCH_NORMS: dict[type, tuple[int, ...]] = {
    **dict.fromkeys((nn.BatchNorm1d, stock.BatchNorm1d), (2, 3)),
    **dict.fromkeys((nn.BatchNorm2d, stock.BatchNorm2d), (4,)),
}
_FITS: dict[type, Callable[[Any, Shape], Fit]] = {
    **dict.fromkeys((nn.Conv2d, nn.SparseConv2d, stock.Conv2d), _convolution),
    **dict.fromkeys((nn.MaxPool2d, nn.AvgPool2d, stock.MaxPool2d, stock.AvgPool2d), _pool),
    **dict.fromkeys((nn.Linear, stock.Linear), _linear),
    **dict.fromkeys((nn.Pad2d, stock.ZeroPad2d, stock.ConstantPad2d), _constant_pad),
    **dict.fromkeys((nn.Dropout, stock.Dropout, stock.Dropout2d), _dropout),
    **dict.fromkeys(_ACTIVATIONS, _activation),
    **dict.fromkeys(_SLOPED, _sloped),
    **dict.fromkeys(_BATCH_NORMS, _batch_norm),
    stock.AdaptiveAvgPool2d: _adaptive_pool,
    Mean: _mean,
    Sum: _sum,
    nn.Subsample: _subsample,
    nn.UnitBias: _unit_bias,
    nn.RBF: _rbf,
    nn.RepeatMaps: _repeat,
    stock.Flatten: _flatten,
    stock.Identity: lambda _, shape: ([], shape),
}
_HAVE_SETTINGS = _FITS.keys() - {nn.Squash, nn.Tanh, nn.Sigmoid, nn.ReLU, stock.Tanh, stock.Sigmoid}
