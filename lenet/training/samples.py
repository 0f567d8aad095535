"""The samples that a run trains, validates and tests on, and what is said of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lenet.data.dataset import Dataset, Samples, joined
from lenet.data.line_sets import Labelled, LineSet
from lenet.data.preprocessing import prepared
from lenet.data.retina import as_ink, from_ink
from lenet.data.splits import Splits, fingerprint, ids_of, known_by, unseen
from lenet.data.strips import Lines
from lenet.errors import LenetError, printable
from lenet.models import Network, Swept
from lenet.models.provenance import Provenance
from lenet.training.recipe import Recipe
from lenet.wording import abridged, setting


@dataclass(frozen=True)
class RunData:
    splits: Splits  # prepared, with any non-characters, and without repeats of training samples
    provenance: Provenance
    notes: list[str]
    test_repeats: int  # test samples that the network has trained on
    learnt: Samples  # the training samples that come from the data, and are not made up
    fingerprint: int  # of those, as they were read
    redraw: Callable[[int], Samples] | None  # from a seed, if a transform makes them random


def of_pictures(
    dataset: Dataset, splits: Splits, recipe: Recipe, network: Network, keep_repeats: bool = False
) -> RunData:
    """`splits` are prepared. Repeats of training samples leave the others, unless they are kept."""
    real = replace(splits.train, ids=ids_of(splits.train))
    seen, notes = _seen_after(network, real, dataset), summary(dataset, splits)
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
    train = with_non_characters(real, network, recipe.non_characters, recipe.seed)
    if added := len(train) - len(real):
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

    own = dataset.validation is not None
    available = len(dataset.train) - (0 if own else len(splits.validation))
    limited = f" (of {available:,})" if len(splits.train) < available else ""
    uses = [f"{len(splits.train):,} to train on{limited}"]
    if len(splits.validation):
        origin = "the data's own split" if own else "taken from each class"
        uses.append(f"{len(splits.validation):,} to validate ({origin})")
    origin = "the same" if dataset.test is dataset.validation else "the data's own split"
    if dataset.held_out:
        origin = "held out of each class, as there is no test split"
    return [
        f"Data: {printable(dataset.source)}, {kind} pictures of {columns}x{rows}",
        f"{len(names):,} classes: {abridged(names, most=12, first=8, last=2)}; {balance}",
        f"Samples: {', '.join(uses)}, {len(splits.test):,} to test ({origin})",
        *dataset.notes,
    ]


def with_non_characters(train: Samples, network: Network, share: float, seed: int) -> Samples:
    """Followed by `share` as many non-characters, and as many characters that are made alike."""
    if not (count := round(share * len(train))):
        return train
    from lenet.data.synthetic.non_characters import synthesise  # SciPy is slow to import

    real = replace(train, pictures=as_ink(train.pictures, network.retina))
    made = synthesise(real, network.classes, count, seed)
    pictures = torch.cat([train.pictures, from_ink(made.pictures, network.retina)])
    return Samples(pictures, torch.cat([train.labels, made.labels]))


def _span(inked: Tensor) -> Tensor:
    """(N, side) → from each one's first True to its last, and the whole side if it has none."""
    return inked.shape[1] - inked.byte().argmax(1) - inked.flip(1).byte().argmax(1)


def _seen_after(network: Network, train: Samples, dataset: Dataset) -> Tensor:
    return torch.cat([seen_by(network), ids_of(train), known_by(train, dataset)]).unique()


def of_lines(lines: LineSet, recipe: Recipe, network: Network) -> RunData:
    assert isinstance(network, Swept)
    count, dataset = min(recipe.lines, recipe.limit or recipe.lines), lines.dataset
    offered, validation = lines.to_learn(count, recipe.validation, network.classes)
    train, notes = offered[offered.fit(network.stride)], list(dataset.notes)
    if not len(train):
        raise LenetError(
            f"every text in {dataset.source} is too long for its picture; label each picture with "
            f"the one line that it shows, or name the right {setting('label_column')}"
        )
    if len(train) < len(offered):
        first = offered[~offered.fit(network.stride)][:1].texts()[0]
        notes.append(
            f"Left out: {len(offered) - len(train):,} training lines whose text is too long for "
            f"their width, such as {''.join(network.classes[c] for c in first)[:40]!r}"
        )
    if len(offered) < (available := lines.available(recipe.validation)) < math.inf:
        everything = setting("limit" if count == recipe.limit else "lines", available)
        notes.append(f"Taking {count:,} of the {available:,} training lines; for all, {everything}")
    seen = _seen_after(network, learnt := lines.learnt(train), dataset)
    test = lines.to_test(seen, False, network.classes)
    provenance = Provenance(
        source=dataset.source,
        label_column=recipe.label_column,
        compose=recipe.compose,
        seen=seen,
        test=int(known_by(test, dataset).sum()) if isinstance(lines, Labelled) else None,
    )
    splits, repeats, said = without_repeats(Splits(train, validation, test), seen)
    names = " ".join([*network.classes[:70], *["..."] * (len(network.classes) > 70)])
    head = [
        origin_of(lines),
        f"{len(network.classes):,} classes: {printable(names)}",
        f"Lines: {len(train):,} to train on, {len(validation):,} to validate, {len(test):,} to test"
        + " (held out, as there is no test split)" * dataset.held_out,
    ]
    notes, redraw = [*head, *notes, *hopeless(test, network), *said], None

    def mixed(own: Lines) -> Lines:
        return lines.with_non_characters(own, recipe.non_characters, network.classes)

    splits = replace(splits, train=mixed(train))
    if added := len(splits.train) - len(train):
        notes.append(f"Added for training: {added:,} synthetic lines with letters, to reject those")
    if isinstance(lines, Labelled) and dataset.redraw:
        redraw = lambda seed: mixed(lines.redrawn(train, seed, network.classes))  # noqa: E731
    mark = fingerprint(known_by(learnt, dataset), learnt.labels)
    return RunData(splits, provenance, notes, repeats, learnt, mark, redraw)


def origin_of(lines: LineSet) -> str:
    return f"Data: {printable(lines.dataset.source)}, {lines.about}"


def hopeless(test: Lines, network: Network) -> list[str]:
    """The test lines that no weights could read. They stay, and count as wrong."""
    assert isinstance(network, Swept)
    kinds = {
        "have a character that the network has no class for": (
            test.labels == len(network.classes)
        ).any(1),
        "are too narrow for their text": ~test.fit(network.stride),
    }
    return [
        f"Counted as wrong: {int(which.sum()):,} test lines that {why}"
        for why, which in kinds.items()
        if which.any()
    ]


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
    own = network.provenance
    if not own or len(own["seen"]):
        return []
    return [f"Without {own['source']} as it was, samples that it trained on are not recognised"]
