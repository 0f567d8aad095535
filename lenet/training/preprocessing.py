"""Choosing a run's one preprocessing from its training split. The network's Retina records it.

`earlier` is a Network with the record of the weights that the run starts from, if they have one.
"""

import math
from collections.abc import Iterator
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
from lenet.models.wrapper import Wrapper, retina_of
from lenet.wording import setting

USUAL_SIDES = (28, 32)  # tried when a Module cannot take the data's own size
UNCHANGED = Retina(background=0, ink=1, levels=(0, 1), bytes=False)


class Form(NamedTuple):
    """How a run takes its pictures."""

    finds_ink: bool
    characters: bool  # the network will have learnt characters, and may later be shown a photo
    reason: str = ""


def form_of(
    dataset: Dataset, network: Network, earlier: Network | None, wanted: str | None
) -> tuple[Dataset, Form]:
    """The data set, with its files decoded unless their ink is to be found."""
    if wanted == "characters":
        return dataset, Form(True, True)
    is_own, reason = isinstance(network, Wrapper), ""
    measured = cache(lambda: compared(dataset.train))
    sizes = {shape[1:] for samples in dataset.splits() for shape in set(samples.shapes())}
    if earlier:
        known = earlier.retina
        is_alike = known.keeps in ("size", "values") and sizes == {(known.size or ())[1:]}
        may_search = earlier.extent and not is_alike
    else:  # a plain loop can take pictures of one size
        may_search = network.extent and not (is_own and len(sizes) == 1)
    if may_search and dataset.train.files and wanted is None and dataset.characters is not False:
        if not measured().ink_harms if earlier else measured().ink_helps:
            why = "the weights learnt characters" if earlier else "the labels show that it helps"
            return dataset, Form(True, True, f" ({why}; {setting('pictures', 'whole')} overrules)")
        overrule = setting("pictures", "characters")
        reason = f" (the labels show no gain from finding the ink; {overrule} overrules)"
    whole = stacked(dataset, math.inf if is_own else LARGEST)
    characters = wanted is None and dataset.characters
    if characters is None:
        pictures = whole.train.pictures
        is_plain = sizes == {pictures.shape[2:]} and tones_of(pictures, 1).has_paper
        characters = is_plain and measured().ink_suffices
    return whole.map(lambda s: replace(s, files=None)), Form(False, characters, reason)


def retinas_for(network: Network, dataset: Dataset, form: Form) -> Iterator[Retina]:
    """The sizes at which to show these pictures to the network, the best first."""
    channels, *size = (1, SIDE, SIDE) if form.finds_ink else dataset.train.pictures.shape[1:]
    known, plane = network.retina, size[0] if size[0] == size[1] else (size[0], size[1])
    if not isinstance(network, Wrapper):
        retinas = [known if form.characters else replace(known, box=known.plane)]
    elif own := retina_of(network):
        retinas = [own]
    else:
        retinas = [known] * bool(network.classes)  # a trained one keeps its size
        retinas.append(Retina(plane, plane))
        for side in USUAL_SIDES:  # 28 is padded to 32
            retinas.append(Retina(side, min(side, SIDE) if form.characters else side))
    return (replace(retina, channels=c) for retina in retinas for c in (channels, 4 - channels))


def fitted(
    network: Network, splits: Splits, form: Form, earlier: Network | None
) -> tuple[Splits, list[str]]:
    """Completes the record of a network whose size is chosen, and prepares the splits by it.

    The record keeps as they are all pictures like the run's own, and adapts only others.
    """
    train, network.provenance = splits.train.pictures, None
    retina = _with_values(network, train, form, earlier)
    if form.finds_ink:
        network.retina, network.extent = for_found_ink(retina), SPAN / SIDE
    else:
        network.retina = retina = replace(retina, size=tuple(train.shape[1:]), keeps="size")
        network.extent = ink_extent(as_ink(train[:1000], retina)) if form.characters else None
    found = [prepared(samples, network) for samples in splits]
    if form.characters and not form.finds_ink:
        network.retina = loosened(retina, [samples.pictures for samples, _ in found if samples])
    notes = [_in_words(network.retina, form), *(note for _, own in found for note in own)]
    return Splits(*(samples for samples, _ in found)), notes


def _with_values(network: Network, train: Tensor, form: Form, earlier: Network | None) -> Retina:
    retina, known = network.retina, earlier.retina if earlier else None
    learnt_characters = earlier and earlier.extent
    if not isinstance(network, Wrapper):
        retina = retina if form.finds_ink else _with_tones(retina, train)
        # To weights that learnt photographs, each tone must mean what it meant.
        is_bound = known and not learnt_characters and known.bytes == retina.bytes
        return replace(retina, levels=known.levels) if known and is_bound else retina
    if form.finds_ink and known and learnt_characters:
        return replace(retina, background=known.background, ink=known.ink)
    fresh = UNCHANGED if train.is_floating_point() else Retina(background=0, ink=1)
    known = retina_of(network) or known or fresh
    if form.finds_ink:
        black, white = map(known.value, byte_range(known))
        return replace(retina, background=black, ink=white)
    return as_in_torch(retina, train, known)


def _with_tones(retina: Retina, train: Tensor) -> Retina:
    """The data's paper and ink become the values that the network was designed for."""
    tones = tones_of(train, retina.channels)
    is_bytes = train.dtype == torch.uint8 and int(train.max()) != 1  # masks have no byte's range
    return replace(retina, levels=tones.levels, padding=tones.padding, bytes=is_bytes)


def as_in_torch(retina: Retina, train: Tensor, known: Retina) -> Retina:
    """Each value means to the network what it means under `known`.

    Bytes, floats from 0 to 1, and other integers over all the bits that they need, stand for each
    other. Other floats are unchanged.
    """
    retina, (black, white), full = _with_tones(retina, train), (0.0, 1.0), 1
    if retina.bytes:
        (black, white), full = byte_range(known), 255
    elif known.bytes and not train.is_floating_point():
        white, full = 255, 2 ** int(train.abs().max()).bit_length() - 1 or 1
    elif known.bytes and min(retina.levels) >= 0 and max(retina.levels) <= 1:
        white = 255
    elif known.bytes:
        known = UNCHANGED
    background, ink = (known.value(black + (white - black) * v / full) for v in retina.levels)
    return replace(retina, background=background, ink=ink)


def for_found_ink(retina: Retina) -> Retina:
    """Every picture is searched, and becomes light ink on black as in MNIST."""
    form = {"levels": (0, 255), "padding": (0,), "bytes": True, "size": (1, SIDE, SIDE)}
    return replace(retina, **form, keeps="nothing")  # type: ignore[arg-type]


def loosened(retina: Retina, own: list[Tensor]) -> Retina:
    """Adapting as much as it can without touching one of these pictures."""
    like_mnist = retina.bytes and retina.levels == (0, 255) and own[0].shape[1] == 1
    if any(in_other_tones(pictures, retina).any() for pictures in own):
        return replace(retina, keeps="size")
    is_centred = like_mnist and all(in_mnist_form(pictures[:, 0]).all() for pictures in own)
    return replace(retina, keeps="form" if is_centred else "values")


def _in_words(retina: Retina, form: Form) -> str:
    (_, rows, columns), (high, wide) = retina.shape, retina.box_size
    how = ("the ink is found and centred" if form.finds_ink else "whole pictures") + form.reason
    within = f" in {columns}x{rows}" * ((rows, columns) != (high, wide))
    kind = "colour" if retina.channels == 3 else "grey"
    values = " and ".join(f"{v:.6g} becomes {retina.value(v):.4g}" for v in retina.levels)
    if math.isclose(retina.gain, 1) and abs(retina.value(0)) < 1e-9:
        values = "values unchanged"
    padding = ", ".join(f"{value:.6g}" for value in retina.padding)
    return f"Preprocessing: {how}, {kind}, at {wide}x{high}{within}; {values}; padding {padding}"
