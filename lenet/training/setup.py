"""Setting up a run: its network and its data are brought together, on the run's device.

`begin` and `reopen` list the steps, and those follow in their order.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from lenet import nn
from lenet.data.dataset import Dataset, Samples, joined
from lenet.data.fitting import fit_to_data
from lenet.data.preprocessing import prepared
from lenet.data.sources import read_dataset
from lenet.data.splits import Splits, fingerprint, ids_of, known_by, split, unseen, with_classes
from lenet.errors import LenetError, printable
from lenet.generators import keeping_generators, seed_generators
from lenet.models import DIGITS, NETWORKS, Network, checkpoint
from lenet.models.blueprint import construct
from lenet.models.network import by_task
from lenet.models.organising import Organising
from lenet.models.provenance import Provenance
from lenet.models.wrapper import Wrapper, name_of, record_of, take_record, wrapped
from lenet.modules import restoring, tensors_in
from lenet.scoring import scores_of
from lenet.training.initialisation import self_organise, starting_point, take_weights
from lenet.training.own import OwnCode
from lenet.training.recipe import Recipe, checked
from lenet.training.settings import LOSSES, merged, share_to_hold_out, suited_to_pictures, unused
from lenet.wording import abridged, setting

SMALL = 0.05  # the limit of "small" weights
NON_CHARACTERS = "lenet.reading.synthetic.non_characters:with_non_characters"  # loaded on use


@dataclass(frozen=True)
class RunData:
    splits: Splits  # prepared, with any non-characters, and without repeats of training samples
    provenance: Provenance
    notes: list[str]
    test_repeats: int  # test samples that the network has trained on
    learnt: Samples  # the training samples that come from the data, and are not made up
    fingerprint: int  # of those, as they were read
    redraw: Callable[[int], Samples] | None  # from a seed, if a transform makes them random


Setup = tuple[Recipe, Network, RunData]
Maker = Callable[[tuple[str, ...]], Network]  # the run's network, for these classes


def begin(recipe: Recipe, data: Any, own: OwnCode, device: torch.device) -> Setup:
    """The recipe as it will run, the network before training, and its samples.

    Without a model of the user's, or without `data`, the recipe names them.
    """
    recipe = checked(recipe)
    with keeping_generators(device):
        make = partial(_made, recipe, own, device)
        network = make(DIGITS)  # before the data are read, so that a mistake in it shows at once
        if own.model is not None:
            recipe = recipe.adjusted(model=name_of(network))
        recipe, network, found = set_up(
            network, make, recipe, recipe.data if data is None else data, own
        )
    if own.model is not None or recipe.model not in NETWORKS:
        # As training calls it and as `predict` does, so that neither fails later.
        with torch.enable_grad(), restoring(network, device):
            scores_of(network.train(), network.example())
            scores_of(network.eval(), network.example(1))
    return recipe, network, found


def reopen(network: Network, recipe: Recipe, data: Any, mark: int | None, folder: Path) -> RunData:
    """The samples of the run in `folder`, from `data` or from where they were.

    `mark` is their fingerprint. Without one, they are the run's own if it has trained on them all.
    """
    record = network.provenance
    assert record is not None
    source, found = samples_again(network, recipe, recipe.data if data is None else data)
    if found and mark is None:
        if len(found.learnt):
            is_own = not len(unseen(found.learnt, record["seen"]))
        else:  # all of them are made up
            is_own = source == record["source"]
        if len(found.learnt) != len(found.splits.train):
            found.notes.append("The made-up samples may not be those that the run began with")
        if is_own:
            mark = found.fingerprint
    if found and found.fingerprint == mark:
        return replace(found, provenance=record | found.provenance)
    cause = f"{source} is not the data that {folder} was trained on"
    remedy = f"give those as {setting('data')}, or start a new run with {setting('init', folder)}"
    raise LenetError(f"{cause}; {remedy}")


def to_device(network: Network, own: OwnCode, device: torch.device) -> None:
    """Moves all that a step computes with, but for the samples."""
    network.to(device)
    if isinstance(own.loss, Module):
        own.loss.to(device)
    for group in getattr(own.optimizer, "param_groups", ()):
        # torch counts the steps on the CPU, unless one kernel does the whole update.
        stays = () if group.get("fused") or group.get("capturable") else ("step",)
        for p in group["params"]:
            state = getattr(own.optimizer, "state", {}).get(p, {})
            for tensor in tensors_in([value for name, value in state.items() if name not in stays]):
                tensor.data = tensor.to(p.device)


# The network


def _made(recipe: Recipe, own: OwnCode, device: torch.device, classes: tuple[str, ...]) -> Network:
    """Its weights are drawn on the CPU, so that a seed gives the same ones for any device."""
    seed_generators(recipe.seed, device)
    if own.model is not None:
        network = wrapped(own.model)
    else:
        network = wrapped(construct(recipe.model, classes, recipe.options))
        if recipe.model in NETWORKS and not recipe.init:
            _draw_weights(network, recipe.weights)
    to_device(network, own, device)
    return network


@torch.no_grad()
def _draw_weights(network: Network, how: str) -> None:
    """Our layers have drawn "fan_in": uniform in ±1/√F, where a unit has F inputs."""
    match how:
        case "small":
            for parameter in network.parameters():
                parameter.uniform_(-SMALL, SMALL)
        case "wide" | "he":  # a variance of 1/F, or He's 2/F, since a rectifier drops half
            for layer in network.modules():
                if isinstance(layer, nn.Conv2d | nn.SparseConv2d | nn.Linear):
                    layer.weight.mul_((6 if how == "he" else 3) ** 0.5)
        case "paper":
            _draw_as_in_the_paper(network)


def _draw_as_in_the_paper(model: Network) -> None:
    """Uniform in ±2.4/F, where F is the number of inputs of the unit that the weight feeds."""
    for layer in model.modules():
        if isinstance(layer, nn.SparseConv2d):
            fan_in = layer.table.sum(1) * layer.weight[0].numel()
            layer.weight.uniform_(-2.4, 2.4).div_(fan_in[layer.table.nonzero()[:, 0], None, None])
        elif isinstance(layer, nn.Conv2d | nn.Linear):
            layer.weight.uniform_(-2.4, 2.4).div_(layer.weight[0].numel())
        elif isinstance(layer, nn.Subsample):
            layer.weight.uniform_(-2.4, 2.4).div_(4)
        else:
            continue
        if layer.bias is not None:
            layer.bias.zero_()


# The network with the data


@by_task
def set_up(network: Network, make: Maker, recipe: Recipe, data: Any, own: OwnCode) -> Setup:
    """`network` was made for digits, and is made again if the data have other classes."""
    if not any(recipe.loss in losses for losses in LOSSES.values()):
        raise LenetError(
            f"the loss {recipe.loss} needs a network that is swept along a line, and "
            f"{name_of(network)} is none; subclass lenet.models.Swept, or choose another recipe"
        )
    dataset = read_dataset(data, recipe.label_column)
    if not isinstance(network, Wrapper) and dataset.classes != DIGITS:
        network = make(dataset.classes)
    start = starting_point(recipe.init, checkpoint.BUNDLED, dataset) if recipe.init else None
    earlier = _earlier(network, start)
    share = share_to_hold_out(recipe, own, max(1, len(dataset.train)))
    dataset, splits, preprocessing = fit_to_data(
        network,
        dataset,
        earlier,
        pictures=recipe.pictures,
        limit=recipe.limit,
        validation=share,
    )

    suited = suited_to_pictures(recipe, network, own, len(splits.train), earlier is not None)
    fixed = unused("this network trains on single pictures", "lines", "compose")
    recipe = merged(recipe, network, dataset, own, suited | {"validation": share}, fixed)
    if recipe.non_characters and recipe.loss != "rbf_map":
        raise LenetError(
            f"the loss {recipe.loss} has no class for non-characters, as rbf_map has; "
            f"give {setting('non_characters', 0)}"
        )
    own.check_loss_on_distances(network)

    if start:
        take_weights(network, start)
    network.provenance = earlier.provenance if earlier else None
    found = _samples(network, recipe, dataset, splits, preprocessing)
    if any(isinstance(layer, Organising) for layer in network.modules()):
        found.notes.append(self_organise(network, found.splits.train, recipe.seed))
    if mirrored := recipe.distortion and recipe.distortion.mirror:
        remedy = f"if left and right matter, give {setting('distortion.mirror', 0)}"
        found.notes.append(f"{mirrored:.0%} of the training pictures are mirrored; {remedy}")
    return recipe, network, found


@by_task
def samples_again(network: Network, recipe: Recipe, data: Any) -> tuple[str, RunData | None]:
    """The data's source, and their samples by the network's record, if they can be the run's."""
    record = network.provenance
    assert record is not None
    dataset = with_classes(read_dataset(data, recipe.label_column), network.classes)
    as_read = split(dataset, recipe.limit, recipe.validation)
    if "split" in record and all((rows < len(dataset.train)).all() for rows in record["split"]):
        train, validation = (dataset.train[rows] for rows in record["split"])
        as_read = Splits(train, validation, dataset.test)
    splits = Splits(*(prepared(part, network)[0] for part in as_read))
    keep_repeats = record.get("counts_repeats", False)
    return dataset.source, _samples(network, recipe, dataset, splits, [], keep_repeats)


def _earlier(network: Network, start: dict[str, Any] | None) -> Network | None:
    """The record of the weights that the run starts from, unless they are fresh."""
    if not (start or network.provenance):
        return None
    earlier = Wrapper(Module())
    take_record(earlier, start or record_of(network))
    for some in (network, earlier):  # the new run chooses its own preprocessing
        some.retina = replace(some.retina, faintest_ink=None, unknown=None)
    return earlier


# The samples


def _samples(
    network: Network,
    recipe: Recipe,
    dataset: Dataset,
    splits: Splits,
    preprocessing: list[str],
    keep_repeats: bool = False,
) -> RunData:
    """`splits` are prepared. Repeats of training samples leave the others, unless they are kept."""
    real = replace(splits.train, ids=ids_of(splits.train))
    seen = seen_after(network, real, dataset)
    notes = [*summary(dataset, splits), *preprocessing, *dataset.notes]
    flat = real.pictures.flatten(1)
    provenance = Provenance(
        source=dataset.source,
        label_column=recipe.label_column,
        seen=seen,
        test=int(known_by(splits.test, dataset).sum()),
        blanks=bool((flat.amin(1) == flat.amax(1)).any()),
    )
    if network.retina.keeps == "nothing":
        shapes = [shape for samples in dataset.splits() for shape in samples.shapes()]
        rows, columns = (max(shape[n] for shape in shapes) for n in (1, 2))
        inked = torch.cat([samples.pictures[:, 0] > 32 for samples in splits])
        high, wide = _span(inked.any(2)), _span(inked.any(1))
        provenance["largest"] = rows, columns, float((wide / high).max())
    if real.pictures.shape[1] > network.retina.channels:
        notes.append("The network has one input channel, so colour is converted to grey")
    notes += unrecognised(network)
    splits, repeats, said = without_repeats(splits, seen[:0] if keep_repeats else seen)
    train = real
    if count := round(recipe.non_characters * len(real)):
        train = resolve_name(NON_CHARACTERS)(real, network, count, recipe.seed)
        added = len(train) - len(real)
        said.append(f"Added for training: {added:,} characters and non-characters made from them")

    def draw(seed: int) -> Samples:
        assert dataset.redraw
        return joined(prepared(dataset.redraw(real, seed), network)[0], train[len(real) :])

    mark = fingerprint(known_by(real, dataset), real.labels)
    redraw = draw if dataset.redraw else None
    splits = replace(splits, train=train)
    return RunData(splits, provenance, notes + said, repeats, real, mark, redraw)


def summary(dataset: Dataset, splits: Splits) -> list[str]:
    """What was understood of a data set, in the few lines that are printed before training."""
    channels, rows, columns = splits.train.pictures.shape[1:]
    kind = "colour" if channels == 3 else "grey"
    names = [name if len(name) <= 24 else name[:21] + "..." for name in dataset.classes]
    sizes = splits.train.labels.bincount(minlength=len(names))
    least, most = (f"{int(sizes[n]):,} ({names[n]})" for n in (sizes.argmin(), sizes.argmax()))
    balance = f"the smallest has {least} to train on, the largest {most}"
    if sizes.min() == sizes.max():
        balance = f"each has {int(sizes[0]):,} to train on"

    has_own = dataset.validation is not None
    available = len(dataset.train) - (0 if has_own else len(splits.validation))
    limited = f" (of {available:,})" if len(splits.train) < available else ""
    uses = [f"{len(splits.train):,} to train on{limited}"]
    if len(splits.validation):
        origin = "the data's own split" if has_own else "taken from each class"
        uses.append(f"{len(splits.validation):,} to validate ({origin})")
    origin = "the same" if dataset.test is dataset.validation else "the data's own split"
    if dataset.held_out:
        origin = "held out of each class, as there is no test split"
    return [
        f"Data: {printable(dataset.source)}, {kind} pictures of {columns}x{rows}",
        f"{len(names):,} classes: {abridged(names, most=12, first=8, last=2)}; {balance}",
        f"Samples: {', '.join(uses)}, {len(splits.test):,} to test ({origin})",
    ]


def _span(inked: Tensor) -> Tensor:
    """(N, side) → from each one's first True to its last, and the whole side if it has none."""
    return inked.shape[1] - inked.byte().argmax(1) - inked.flip(1).byte().argmax(1)


def seen_after(network: Network, train: Samples, dataset: Dataset) -> Tensor:
    return torch.cat([seen_by(network), ids_of(train), known_by(train, dataset)]).unique()


def without_repeats(splits: Splits, seen: Tensor) -> tuple[Splits, int, list[str]]:
    """The splits, how many test samples the network has trained on, and what to say."""
    validation, test = unseen(splits.validation, seen), unseen(splits.test, seen)
    repeats, lines = len(splits.test) - len(test), []
    if count := len(splits.validation) - len(validation):
        lines.append(f"Left out: {count:,} validation samples that repeat training samples")
    if repeats and len(test):
        lines.append(f"Left out: {repeats:,} test samples that repeat training samples")
    elif repeats:
        lines.append("Every test sample repeats a training sample, so the test error flatters")
    return Splits(splits.train, validation, test or splits.test), repeats, lines


def seen_by(network: Network) -> Tensor:
    """The digests of the pictures that it has trained on, as far as they are known."""
    return network.provenance["seen"] if network.provenance else torch.empty(0, dtype=torch.int64)


def unrecognised(network: Network) -> list[str]:
    """What to say of a network that has no digests of the pictures that it trained on."""
    record = network.provenance
    if not record or len(record["seen"]):
        return []
    return [f"Without {record['source']} as it was, samples that it trained on are not recognised"]
