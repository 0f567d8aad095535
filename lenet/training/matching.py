"""Matching a network to a data set: its input to the pictures, its outputs to the classes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch

from lenet.data.dataset import Dataset
from lenet.data.preprocessing import stacked
from lenet.data.splits import with_classes
from lenet.errors import LenetError, one_line
from lenet.models import Network, Retina
from lenet.models.wrapper import Wrapper, name_of, retina_of
from lenet.training.preprocessing import UNCHANGED, as_in_torch

RETINA = "give the model the attribute retina = lenet.models.Retina(plane, box) to have them scaled"
WRAP = "write a function that builds it inside a Module from pictures to scores, and give that"


def fit_input(network: Network, retinas: Iterable[Retina]) -> int:
    """Takes the first retina on which the network runs. Returns the number of outputs."""
    failures, before, name = [], network.retina, name_of(network)
    for retina in list(retinas):
        network.retina = retina
        try:
            with torch.no_grad():
                y = network.trial()
        except NotImplementedError:
            raise
        except (RuntimeError, ValueError, AssertionError, IndexError) as error:
            failures.append(f"{retina.shape}: {one_line(error)}")
            continue
        except (TypeError, AttributeError) as error:  # no matter of size
            problem = f"fails when it is given only the pictures: {one_line(error)}"
            raise LenetError(f"{name} {problem}; mend its forward, or {WRAP}") from error
        finally:
            network.retina = before
        if not isinstance(y, torch.Tensor):
            raise LenetError(
                f"{name} returns a {type(y).__name__}; return only the scores, or {WRAP}"
            )
        if y.dim() == 2 and len(y) == 2:
            network.retina = retina
            return y.shape[1]
        failures.append(f"{retina.shape}: for 2 it returns {tuple(y.shape)}, not (2, classes)")
    raise LenetError(f"{name} cannot take pictures of {failures[0]}; mend its sizes, or {RETINA}")


def with_outputs(network: Network, dataset: Dataset, outputs: int) -> Dataset:
    """Gives the network the data's classes, or its own classes to data that have some of them."""
    if len(network.classes) != outputs or not set(dataset.classes) <= set(network.classes):
        numbers = tuple(map(str, range(outputs)))  # as in torch, label n is output n
        is_numbered = dataset.ordered and {numbers[-1]} <= set(dataset.classes) < set(numbers)
        if outputs != len(dataset.classes) and not is_numbered:
            raise LenetError(
                f"{name_of(network)} has {outputs} outputs, and {dataset.source} has "
                f"{len(dataset.classes)} classes; give its last layer {len(dataset.classes)}"
            )
        network.classes = numbers if is_numbered else dataset.classes
    return with_classes(dataset, network.classes)


def as_given(network: Network, dataset: Dataset, classes: Sequence[str] | None) -> Dataset:
    """For a network that was trained elsewhere: it gets the pictures as a plain loop gives them."""
    own, is_ours = retina_of(network), not isinstance(network, Wrapper)
    if not own and len({shape[1:] for split in dataset.splits() for shape in split.shapes()}) > 1:
        raise LenetError(f"the pictures of {dataset.source} differ in size; {RETINA}")
    dataset = stacked(dataset, math.inf).map(lambda samples: replace(samples, files=None))
    pictures = dataset.train.pictures
    channels, rows, columns = size = tuple(pictures.shape[1:])
    # One of ours takes floats that have the size of its input as they are.
    if own and not (is_ours and pictures.is_floating_point() and size == own.shape):
        retinas = [own]
    else:  # torchvision's ImageFolder repeats grey in three channels
        plain = replace(UNCHANGED, plane=(rows, columns), box=(rows, columns))
        retinas = [replace(plain, channels=count) for count in sorted({channels, 3})]
    outputs = fit_input(network, retinas)
    network.retina = replace(as_in_torch(network.retina, pictures, network.retina), size=size)
    network.extent = None
    if classes is not None or not network.classes:
        network.classes = _order(network, dataset, outputs, classes)
    return dataset


def _order(
    network: Network, dataset: Dataset, outputs: int, given: Sequence[str] | None
) -> tuple[str, ...]:
    """The class of each output."""
    numbers = tuple(map(str, range(outputs)))
    classes = numbers if set(dataset.classes) < set(numbers) else dataset.classes
    classes = classes if given is None else tuple(map(str, given))
    if len(set(classes)) != outputs:
        raise LenetError(
            f"{name_of(network)} has {outputs} outputs, for {len(set(classes))} classes; "
            "give classes=[...], the name of each output's class"
        )
    for number, (ours, theirs) in enumerate(zip(classes, sorted(classes), strict=True)):
        if ours != theirs and given is None and not dataset.ordered:
            raise LenetError(
                f"output {number} of {name_of(network)} could be the class {ours!r}, or "
                f"{theirs!r} as torchvision sorts them; give their order as classes=[...], "
                "such as ImageFolder(...).classes"
            )
    return classes
