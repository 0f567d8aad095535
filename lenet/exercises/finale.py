"""The end of the course: LeNet-5 learns MNIST by a student's layers, engine and update."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from tqdm import tqdm

from lenet.backprop.lenet5 import J, T
from lenet.checking.calls import file_of, importing_from
from lenet.checking.trial import isolated
from lenet.data.retina import present
from lenet.data.sources import open_dataset
from lenet.errors import LenetError
from lenet.exercises.examples import NONE, ONE
from lenet.exercises.marks import OK, listed, mark
from lenet.exercises.networks import Answer
from lenet.exercises.steps import LAYERS, STEPS
from lenet.functional.sparse_convolution import kernel_numbers
from lenet.models import LeNet5
from lenet.user_code import call
from lenet.wording import command

UPDATE, NETWORK, ENGINE = (STEPS[number - 1] for number in (23, 25, 26))
BATCH, RATE = 32, 0.2  # chosen on held-out training digits; a rate of 0.6 diverges


class Flatten(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.shape = x.shape
        return x.flatten(1)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> Tensor:
        return δ.reshape(ctx.shape)


def train(folder: str | os.PathLike[str], seed: int = 0) -> float:
    """One pass over MNIST, with torch's autograd switched off. Returns the test error."""
    folder = Path(folder)
    marks = mark(folder, steps=[*LAYERS, UPDATE.number, NETWORK.number, ENGINE.number])
    if unfinished := [each.file for each in marks.steps if each.state != OK]:
        check = command("lenet", "gradcheck", str(folder))
        raise LenetError(f"{listed(unfinished)} must pass first; {check} says what is left to do")
    mnist = open_dataset("mnist")
    with isolated(), importing_from(folder), torch.inference_mode():
        torch.manual_seed(seed)
        course = Course(folder)
        course.learn(mnist.train)
        return course.error(mnist.test)


class Course:
    """lenet's own LeNet-5 gives only the starting weights, the table of C3 and the codes."""

    def __init__(self, folder: Path) -> None:
        network, engine, two_layers = (
            Answer(step, folder / step.file) for step in (NETWORK, ENGINE, UPDATE)
        )
        self.record, self.backward, self.update = (
            partial(call, name, str(answer.file), answer[name])
            for answer, name in [(engine, "record"), (engine, "backward"), (two_layers, "update")]
        )
        self.Node, model = engine["Node"], LeNet5()
        self.layers = {name: _cast(layer) for name, layer in network["LAYERS"].items()}
        self.Squash, self.RBF, self.Loss = (
            _cast(network[f]) for f in ("Squash", "RBF", "RBFMAPLoss")
        )
        self.θ = {
            name: [self.Node(x.detach()) for x in model.get_submodule(name.lower()).parameters()]
            for name in self.layers
        }
        table = kernel_numbers(model.get_buffer("c3.0.table"))
        self.constants = {"C1": (ONE, NONE), "C3": (table, ONE, NONE), "C5": (ONE, NONE)}
        self.codes = model.get_buffer("output.0.centers")

    def distances(self, pictures: Tensor) -> Any:
        x = present(pictures, LeNet5.retina)
        for name, layer in self.layers.items():
            x = self.record(Flatten, x) if name == "F6" else x
            z = self.record(layer, x, *self.θ[name], *self.constants.get(name, ()))
            x = self.record(self.Squash, z)
        return self.record(self.RBF, x, self.codes)

    def learn(self, samples: Any) -> None:
        batches = tqdm(torch.randperm(len(samples)).split(BATCH), unit="batch", disable=None)
        for done, indices in enumerate(batches):
            batch, rate = samples[indices], RATE * (1 - done / len(batches))
            y = self.distances(batch.pictures)
            loss = self.record(self.Loss, y, batch.labels, J, T)
            self.backward(loss)
            for name, parameters in self.θ.items():  # a new Node starts with no gradient
                self.θ[name] = [self.Node(self.update(x.value, x.grad, rate)) for x in parameters]
            batches.set_postfix_str(f"loss {float(loss.value):.3f}", refresh=False)

    def error(self, samples: Any) -> float:
        answers = [self.distances(part).value.argmin(1) for part in samples.pictures.split(250)]
        return float((torch.cat(answers) != samples.labels).double().mean())


def _cast(function: Any) -> Any:
    """It returns float32 even if it works in NumPy's float64, as it would under autograd."""

    def backward(ctx: Any, δ: Tensor) -> Any:
        found = call(f"{function.__name__}.backward", file_of(function), function.backward, ctx, δ)
        return tree_map_only(Tensor, Tensor.float, found)

    return type(function.__name__, (function,), {"backward": staticmethod(backward)})
