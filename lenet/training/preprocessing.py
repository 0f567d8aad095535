"""Choosing a run's one preprocessing from its training split. The network's Retina records it."""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from lenet.data.dataset import Dataset
from lenet.data.measures import compared, ink_extent, tones_of
from lenet.data.preprocessing import (
    LARGEST,
    SIDE,
    SPAN,
    byte_range,
    in_mnist_form,
    in_other_tones,
    prepared,
    stacked,
)
from lenet.data.retina import as_ink
from lenet.data.splits import Splits
from lenet.models import Network, Retina
from lenet.models.wrapper import Wrapper
from lenet.wording import setting


class Learnt(NamedTuple):
    """What the weights that a run starts from were trained on."""

    retina: Retina
    characters: bool


class Form(NamedTuple):
    """How a run takes its pictures."""

    finds_ink: bool
    characters: bool  # the network will have learnt characters, and may later be shown a photo
    reason: str = ""


def form_of(
    dataset: Dataset, network: Network, learnt: Learnt | None, wanted: str | None
) -> tuple[Dataset, Form]:
    """The data set, with its files decoded unless their ink is to be found."""
    if wanted == "characters":
        return dataset, Form(True, True)
    is_own, has_files = isinstance(network, Wrapper), dataset.train.files is not None
    sizes = {shape[1:] for samples in dataset.splits() for shape in set(samples.shapes())}
    measured, reason = cache(lambda: compared(dataset.train)), ""
    if has_files and wanted is None and dataset.characters is not False:
        if learnt:
            known = learnt.retina
            is_alike = known.keeps in ("size", "values") and sizes == {(known.size or ())[1:]}
            may_search = learnt.characters and not is_alike
        else:  # a plain loop can take pictures of one size
            may_search = bool(network.extent) and not (is_own and len(sizes) == 1)
        if may_search and (not measured().ink_harms if learnt else measured().ink_helps):
            why = "the weights learnt characters" if learnt else "the labels show that it helps"
            return dataset, Form(True, True, f"{why}; {setting('pictures', 'whole')} overrules")
        if may_search:
            overrule = setting("pictures", "characters")
            reason = f"the labels show no gain from finding the ink; {overrule} overrules"
    whole = stacked(dataset, math.inf if is_own else LARGEST)
    characters = wanted is None and dataset.characters
    if characters is None:
        pictures = whole.train.pictures
        is_plain = sizes == {pictures.shape[2:]} and tones_of(pictures, 1).has_paper
        characters = is_plain and measured().ink_suffices
    return whole.map(lambda s: replace(s, files=None)), Form(False, characters, reason)


def with_values(network: Network, train: Tensor, form: Form, learnt: Learnt | None) -> Retina:
    """The network's retina, with the affine map for these training pictures."""
    retina, is_own = network.retina, isinstance(network, Wrapper)
    black, white = 0.0, 1.0
    if is_own and isinstance(own := getattr(network.body, "retina", None), Retina):
        black, white = own.value(0), own.value(255)
    elif learnt and (form.finds_ink or not train.is_floating_point()):
        black, white = map(learnt.retina.value, byte_range(learnt.retina))
    if form.finds_ink:
        if learnt and learnt.characters:
            black, white = learnt.retina.background, learnt.retina.ink
        return for_found_ink(replace(retina, background=black, ink=white) if is_own else retina)
    if is_own:
        return as_in_torch(retina, train, black, white)
    retina = for_ours(retina, train)
    if learnt and not learnt.characters and learnt.retina.bytes == retina.bytes:
        return replace(retina, levels=learnt.retina.levels)  # here a tone means what it meant
    return retina


def for_ours(retina: Retina, train: Tensor) -> Retina:
    """The data's paper and ink become the values that the network was designed for."""
    tones, is_bytes = tones_of(train, retina.channels), train.dtype == torch.uint8
    return replace(retina, levels=tones.levels, padding=tones.padding, bytes=is_bytes)


def as_in_torch(retina: Retina, train: Tensor, black: float = 0, white: float = 1) -> Retina:
    """Integers run from `black` to `white` over the bits that they need, and floats are unchanged.

    Floats from 0 to 1 run from `black` to `white` too.
    """
    retina = for_ours(retina, train)
    if not train.is_floating_point():
        full = 255 if retina.bytes else 2 ** int(train.abs().max()).bit_length() - 1
    elif (black, white) != (0, 1) and min(retina.levels) >= 0 and max(retina.levels) <= 1:
        full = 1
    else:
        black, white, full = 0, 1, 1
    background, ink = (black + (white - black) * level / full for level in retina.levels)
    return replace(retina, background=background, ink=ink)


def for_found_ink(retina: Retina) -> Retina:
    """Every picture is searched, and becomes light ink on black as in MNIST."""
    form = {"levels": (0, 255), "padding": (0,), "bytes": True, "size": (1, SIDE, SIDE)}
    return replace(retina, **form, keeps="nothing")  # type: ignore[arg-type]


def applied(network: Network, splits: Splits, form: Form) -> tuple[Splits, list[str]]:
    """Completes the record of a network whose values are set, and prepares the splits by it.

    The record keeps as they are all pictures like the run's own, and adapts only others.
    """
    retina, train, network.provenance = network.retina, splits.train.pictures, None
    if form.finds_ink:
        network.extent = SPAN / SIDE
    else:
        network.retina = retina = replace(retina, size=tuple(train.shape[1:]), keeps="size")
        network.extent = ink_extent(as_ink(train[:1000], retina)) if form.characters else None
    found = [prepared(samples, network) for samples in vars(splits).values()]
    splits = Splits(*(samples for samples, _ in found))
    own = [samples.pictures for samples in vars(splits).values() if len(samples)]
    if form.characters and not form.finds_ink:
        network.retina = loosened(retina, own)
    return splits, [note for _, notes in found for note in notes]


def loosened(retina: Retina, own: list[Tensor]) -> Retina:
    """Adapting as much as it can without touching one of these pictures."""
    like_mnist = retina.bytes and retina.levels == (0, 255) and own[0].shape[1] == 1
    if any(in_other_tones(pictures, retina).any() for pictures in own):
        return replace(retina, keeps="size")
    is_centred = like_mnist and all(in_mnist_form(pictures[:, 0]).all() for pictures in own)
    return replace(retina, keeps="form" if is_centred else "values")


def in_words(network: Network, reason: str = "") -> str:
    retina = network.retina
    (_, rows, columns), (high, wide) = retina.shape, retina.box_size
    how = "the ink is found and centred" if retina.keeps == "nothing" else "whole pictures"
    how += f" ({reason})" * bool(reason)
    within = f" in {columns}x{rows}" * ((rows, columns) != (high, wide))
    kind = "colour" if retina.channels == 3 else "grey"
    (first, second), padding = retina.levels, ", ".join(f"{value:.4g}" for value in retina.padding)
    values = (
        f"{first:.4g} becomes {retina.background:.4g} and {second:.4g} becomes {retina.ink:.4g}"
    )
    if (retina.gain, retina.value(0)) == (1, 0):
        values = "values unchanged"
    return f"Preprocessing: {how}, {kind}, at {wide}x{high}{within}; {values}; padding {padding}"
