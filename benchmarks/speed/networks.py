"""Other people's small networks, built from torch's layers or from ours: forward and backward."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Sequential

import lenet

Call = Callable[[], object]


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


NETWORKS = {
    "d2l's LeNet": (d2l, (1, 28, 28)),
    "PyTorch's CIFAR tutorial": (cifar_tutorial, (3, 32, 32)),
    "Keras's MNIST example": (keras, (1, 28, 28)),
    "Caffe's LeNet": (caffe, (1, 28, 28)),
}


def both_passes(model: Module, x: Tensor) -> Call:
    """The gradients of all the parameters, for a δ that is ready."""
    parameters, δ = list(model.parameters()), torch.randn_like(model(x))
    return lambda: torch.autograd.grad(model(x), parameters, δ)


def network_contenders(name: str, batch: int) -> dict[str, Call]:
    build, shape = NETWORKS[name]
    x, last = torch.randn(batch, *shape), torch.channels_last
    turned = build(torch.nn).to(memory_format=last)  # type: ignore[call-overload]
    return {
        "stock": both_passes(build(torch.nn), x),
        "channels-last": both_passes(turned, torch.empty_like(x, memory_format=last).copy_(x)),
        "torch's layers, accelerated": both_passes(lenet.accelerate(build(torch.nn)), x),
        "our layers, accelerated": both_passes(lenet.accelerate(build(lenet.nn)), x),
    }
