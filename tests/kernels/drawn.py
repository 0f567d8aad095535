"""Random networks of our layers and torch's, run between guard pages against the plain layers."""

import ctypes
import mmap
import os
import random
from unittest.mock import patch

import torch
from torch import nn as stock

from lenet import nn
from lenet.kernels.planning.plan import make_plan
from lenet.kernels.runtime import job
from lenet.kernels.runtime.function import Fused


def draw_network(seed):
    """A Sequential that the kernels should cover whole, and the shape of a sample."""
    draw = random.Random(seed)
    torch.manual_seed(seed)
    shape = draw.choice([1, 1, 2, 3, 9, 9]), draw.randint(1, 26), draw.randint(1, 26)
    x, layers = torch.randn(2, *shape), []
    makers = [_convolution]
    makers += draw.choices([_convolution, _pool, _entrywise, _rare], [3, 3, 4, 2], k=seed % 6)
    if draw.random() < 0.2:
        draw.shuffle(makers)
    if draw.random() < 0.6:
        makers += [_flatten, *draw.choices([_dense, _entrywise], k=draw.randint(1, 3))]
    for make in makers:
        layers.append(make(draw, draw.choice([nn, stock]), *x.shape[1:]))
        x = layers[-1](x)
    return stock.Sequential(*layers), shape


def _convolution(draw, family, maps, rows, columns):
    outputs, bias = draw.choice([1, 2, 3, 5, 8, 11]), draw.random() < 0.7
    padding = draw.choice([(0, 0), (0, 0), (1, 1), (2, 0), (0, 3)])
    room = rows + 2 * padding[0], columns + 2 * padding[1]
    kernel = [draw.randint(1, min(side, 6)) for side in room]
    stride = draw.choice([1, 1, 1, 2, (1, 3), (2, 1)])
    if maps >= 8 and min(room) >= 8 and draw.random() < 0.8:  # for Winograd's kernels
        return family.Conv2d(maps, draw.choice([8, 11, 17]), 3, 1, padding, bias=bias)
    if family is stock and maps % 3 == 0 and draw.random() < 0.5:
        return stock.Conv2d(maps, 3 * outputs, tuple(kernel), stride, padding, groups=3, bias=bias)
    if stride == 1 and draw.random() < 0.3:
        padding = "same"
    elif max(room) < 9 and draw.random() < 0.5:
        kernel = room
    if family is nn and draw.random() < 0.5:
        table = torch.rand(outputs, maps) < 0.6
        table[-1, -1] = True
        return nn.SparseConv2d(table, tuple(kernel), stride, padding, bias=bias)
    dilates = family is stock and 2 * max(kernel) <= min(room) and draw.random() < 0.5
    dilation = draw.choice([2, (1, 2)]) if dilates else 1
    return family.Conv2d(maps, outputs, tuple(kernel), stride, padding, dilation, bias=bias)


def _pool(draw, family, maps, rows, columns):
    if rows % 2 == columns % 2 == 0 and draw.random() < 0.5:
        return nn.Subsample(maps, 0.4)
    window = draw.randint(1, min(rows, 3)), draw.randint(1, min(columns, 3))
    if family is stock and 2 * max(window) <= min(rows, columns) and draw.random() < 0.2:
        return stock.MaxPool2d(window, dilation=2)
    if draw.random() < 0.1:
        return stock.AdaptiveAvgPool2d((1, draw.choice([1, columns])))
    kind, padding = draw.choice([family.MaxPool2d, family.AvgPool2d]), draw.choice([0, 0, 1])
    return kind(window, draw.choice([None, None, 1, 2, (1, 3)]), padding if min(window) > 1 else 0)


def _entrywise(draw, family, *shape):
    layers = [family.ReLU(), family.ReLU(), family.Sigmoid(), family.Tanh(), nn.Squash()]
    layers += [draw.choice([stock.LeakyReLU(0.2), stock.ELU(0.7), stock.SiLU(), stock.GELU()])]
    norm = family.BatchNorm2d if len(shape) == 3 else family.BatchNorm1d
    norm = norm(shape[0], 0.1, draw.choice([0.3, None]), *draw.choices([True, True, False], k=2))
    for weight in norm.parameters():
        stock.init.uniform_(weight, -1, 1)
    layers += [norm.train(draw.random() < 0.7)] * 2
    return draw.choice([*layers, family.Dropout(0.3), family.Dropout().eval(), stock.Identity()])


def _rare(draw, family, *shape):
    bias, sides = nn.UnitBias(shape), tuple(draw.randint(0, 2) for _ in range(4))
    stock.init.normal_(bias.bias)
    pads = nn.Pad2d(sides[:2], -1.0), stock.ZeroPad2d(sides), stock.ConstantPad2d(sides, 0.5)
    return draw.choice([bias, nn.RepeatMaps(draw.randint(1, 3)), stock.Dropout2d(0.4), *pads])


def _flatten(draw, family, *shape):
    return family.Flatten()


def _dense(draw, family, inputs):
    if draw.random() < 0.2:
        return nn.RBF(torch.randn(draw.randint(1, 12), inputs), draw.random() < 0.5)
    return family.Linear(inputs, draw.choice([1, 2, 7, 10, 16, 33, 70]), draw.random() < 0.7)


def fused(model, x):
    """The whole model in the kernels, even where torch would be faster."""
    plan = make_plan(nn.steps(model), x.shape[1:])
    assert plan.length == len(nn.steps(model))
    return Fused.apply(plan, nn.steps(model), x, *plan.tensors_of(nn.steps(model)))


def guarded(shape, dtype, at_end):
    """A tensor of NaNs whose end, or else whose start, touches a page that crashes the process."""
    size, page = torch.Size(shape).numel() * dtype.itemsize, mmap.PAGESIZE
    room = -(-size // page) * page
    memory = torch.frombuffer(mmap.mmap(-1, room + 2 * page), dtype=torch.uint8).fill_(255)
    if os.name == "posix":
        for start in (0, page + room):
            address = ctypes.c_void_p(memory.data_ptr() + start)
            assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + room - size if at_end else page
    return memory[start : start + size].view(dtype).view(shape)


def check_network(seed, dtype):
    """The output and the gradients, for a drawn batch size and with some tensors frozen."""
    model, shape = draw_network(seed)
    draw = random.Random(seed)
    normalises = any(hasattr(layer, "eps") for layer in model)
    x = torch.randn(draw.choice([1 + normalises, 3, 8, 16, 17, 37, 130]), *shape)
    at_end = draw.random() < 0.7

    def empty(shape, dtype):
        return guarded([shape] if isinstance(shape, int) else shape, dtype, at_end)

    for t in (x, *model.parameters()):
        t.data = empty(t.shape, dtype).copy_(t.detach())
    sources = [t for t in (x, *model.parameters()) if draw.random() < 0.8] or [x]
    model.to(dtype).requires_grad_(False)
    for t in sources:
        t.requires_grad_()

    torch.manual_seed(seed)
    before = list(map(torch.clone, model.buffers()))
    y = model(x)
    δ = empty(y.shape, dtype).normal_()
    expected = [y, *torch.autograd.grad((y * δ).sum(), sources), *map(torch.clone, model.buffers())]
    for buffer, content in zip(model.buffers(), before, strict=True):
        buffer.copy_(content)
    torch.manual_seed(seed)
    with (
        patch.object(job, "LARGEST_KEPT", -1),
        patch.object(job, "allocate", lambda size: empty(size, torch.uint8)),
        patch.object(torch, "empty", lambda size, dtype, device: empty(size, dtype)),
        patch.object(torch, "empty_like", lambda t: empty(t.shape, t.dtype)),
        patch.object(torch.Tensor, "new_empty", lambda t, *s: empty(_sizes(s), t.dtype)),
    ):
        y = fused(model, x)
        found = [y, *torch.autograd.grad(y, sources, δ), *model.buffers()]
    sizes = [float(plain.detach().double().abs().max()) for plain in expected]
    for ours, plain, size in zip(found, expected, sizes, strict=True):
        size = (
            max(*sizes, 1) if normalises else max(size, 1)
        )  # a bias before one gets only rounding
        tolerance = size * (1e-4 if dtype == torch.float32 else 1e-11)
        torch.testing.assert_close(
            ours, plain, rtol=0, atol=tolerance, msg=lambda text: f"seed {seed}: {model}\n{text}"
        )


def _sizes(arguments):
    return arguments if isinstance(arguments[0], int) else arguments[0]
