"""Other people's small networks, built from torch's layers or from ours: forward and backward."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Dropout2d, Module, ModuleList, Sequential

import lenet

Timed = Callable[[], object]


def d2l(nn: Any) -> Sequential:
    return Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.Sigmoid(), nn.AvgPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.Sigmoid(), nn.AvgPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.Sigmoid(), nn.Linear(120, 84), nn.Sigmoid(), nn.Linear(84, 10)),
    )


def cifar_tutorial(nn: Any) -> Sequential:
    return Sequential(
        *(nn.Conv2d(3, 6, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    )


def keras(nn: Any) -> Sequential:
    return Sequential(
        *(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Dropout(0.5), nn.Linear(1600, 10)),
    )


def caffe(nn: Any) -> Sequential:
    return Sequential(
        *(nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10)),
    )


class Tutorial(Module):
    """LeNet as most tutorials write it, with functions between its layers."""

    def __init__(self, nn: Any, normalised: bool = False) -> None:
        super().__init__()
        self.convs = ModuleList([nn.Conv2d(1, 6, 5), nn.Conv2d(6, 16, 5)])
        self.norms = ModuleList(nn.BatchNorm2d(n) if normalised else Sequential() for n in (6, 16))
        self.hidden = ModuleList([nn.Linear(256, 120), nn.Linear(120, 84)])
        self.output = nn.Linear(84, 10)

    def forward(self, x: Tensor) -> Tensor:
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = F.max_pool2d(F.relu(norm(conv(x))), 2)
        x = x.flatten(1)
        for layer in self.hidden:
            x = F.relu(layer(x))
        return self.output(x)


class Dropouts(Module):
    """The sizes that the MNIST network of pytorch/examples had at first."""

    def __init__(self, nn: Any) -> None:
        super().__init__()
        self.first, self.second, self.drop = nn.Conv2d(1, 10, 5), nn.Conv2d(10, 20, 5), Dropout2d()
        self.hidden, self.output = nn.Linear(320, 50), nn.Linear(50, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = F.relu(F.max_pool2d(self.first(x), 2))
        x = F.relu(F.max_pool2d(self.drop(self.second(x)), 2))
        x = F.dropout(F.relu(self.hidden(x.flatten(1))), 0.5, self.training)
        return self.output(x).log_softmax(1)


class Wide(Module):
    """And those that it has now."""

    def __init__(self, nn: Any) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 32, 3), nn.Conv2d(32, 64, 3)
        self.hidden, self.output = nn.Linear(9216, 128), nn.Linear(128, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(self.second(self.first(x).relu()).relu(), 2)
        x = self.hidden(F.dropout(x, 0.25, self.training).flatten(1)).relu()
        return self.output(F.dropout(x, 0.5, self.training)).log_softmax(1)


class Residual(Module):
    """Two basic blocks: one of 16 maps, and one that halves the sides and doubles the maps."""

    def __init__(self, nn: Any) -> None:
        super().__init__()

        def unit(maps: int, outputs: int, size: int, stride: int = 1) -> list[Module]:
            conv = nn.Conv2d(maps, outputs, size, stride, size // 2, bias=False)
            return [conv, nn.BatchNorm2d(outputs)]

        self.stem, self.output = Sequential(*unit(1, 16, 3)), nn.Linear(32, 10)
        self.first = Sequential(*unit(16, 16, 3), nn.ReLU(), *unit(16, 16, 3))
        self.second = Sequential(*unit(16, 32, 3, 2), nn.ReLU(), *unit(32, 32, 3))
        self.shortcut = Sequential(*unit(16, 32, 1, 2))

    def forward(self, x: Tensor) -> Tensor:
        x = F.relu(self.stem(x))
        x = F.relu(self.first(x) + x)
        x = F.relu(self.second(x) + self.shortcut(x))
        return self.output(x.mean((2, 3)))


class Separable(Module):
    """MobileNet's blocks: a 3x3 kernel for each map alone, and then 1x1 kernels across the maps."""

    def __init__(self, nn: Any) -> None:
        super().__init__()
        self.convs, self.output = ModuleList([nn.Conv2d(1, 16, 3, 1, 1)]), nn.Linear(64, 10)
        for maps in 16, 32:
            self.convs.append(torch.nn.Conv2d(maps, maps, 3, 2, 1, groups=maps))
            self.convs.append(nn.Conv2d(maps, 2 * maps, 1))
        self.norms = ModuleList(nn.BatchNorm2d(maps) for maps in (16, 16, 32, 32, 64))

    def forward(self, x: Tensor) -> Tensor:
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = F.silu(norm(conv(x)))
        return self.output(F.adaptive_avg_pool2d(x, 1).flatten(1))


class Inception(Module):
    """Three sizes of kernel side by side. There is no kernel for `cat`, so it is several runs."""

    def __init__(self, nn: Any) -> None:
        super().__init__()
        self.stem, self.last = nn.Conv2d(1, 10, 5), nn.Conv2d(48, 20, 5)
        self.branches = ModuleList(nn.Conv2d(10, 16, size, 1, size // 2) for size in (1, 3, 5))
        self.output = nn.Linear(320, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = F.relu(F.max_pool2d(self.stem(x), 2))
        x = torch.cat([F.relu(branch(x)) for branch in self.branches], 1)
        return self.output(F.relu(F.max_pool2d(self.last(x), 2)).flatten(1))


Networks = dict[str, tuple[Callable[[Any], Module], tuple[int, ...]]]
FORWARDS: Networks = {
    "A tutorial's LeNet": (Tutorial, (1, 28, 28)),
    "The same with batch normalisation": (partial(Tutorial, normalised=True), (1, 28, 28)),
    "pytorch/examples, as it was": (Dropouts, (1, 28, 28)),
    "pytorch/examples": (Wide, (1, 28, 28)),
    "Two residual blocks": (Residual, (1, 28, 28)),
    "Depthwise separable blocks": (Separable, (1, 28, 28)),
    "An inception block": (Inception, (1, 28, 28)),
}
NETWORKS: Networks = {
    "d2l's LeNet": (d2l, (1, 28, 28)),
    "PyTorch's CIFAR tutorial": (cifar_tutorial, (3, 32, 32)),
    "Keras's MNIST example": (keras, (1, 28, 28)),
    "Caffe's LeNet": (caffe, (1, 28, 28)),
}


def both_passes(model: Module, x: Tensor) -> Timed:
    """The gradients of all the parameters, for a δ that is ready."""
    parameters, δ = list(model.parameters()), torch.randn_like(model(x))
    return lambda: torch.autograd.grad(model(x), parameters, δ)


def first_call(name: str) -> float:
    """Seconds from `accelerate` to the first gradients. Timed it in a fresh process."""
    build, shape = (FORWARDS | NETWORKS)[name]
    model, x, started = build(torch.nn), torch.randn(128, *shape), time.perf_counter()
    lenet.accelerate(model)(x).sum().backward()
    return time.perf_counter() - started


def network_contenders(name: str, batch: int) -> dict[str, Timed]:
    build, shape = (FORWARDS | NETWORKS)[name]
    x, last = torch.randn(batch, *shape), torch.channels_last
    turned = build(torch.nn).to(memory_format=last)  # type: ignore[call-overload]
    return {
        "stock": both_passes(build(torch.nn), x),
        "channels-last": both_passes(turned, torch.empty_like(x, memory_format=last).copy_(x)),
        "torch's layers, accelerated": both_passes(lenet.accelerate(build(torch.nn)), x),
        "our layers, accelerated": both_passes(lenet.accelerate(build(lenet.nn)), x),
    }
