"""Choosing a run's one preprocessing from its training split, and recording it in the network.

`fit_to_data` lists the steps, and they follow in that order. `preprocessing` applies the record.
"""

import math
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from lenet.data.dataset import Dataset
from lenet.data.measures import compared, ink_extent, tones_of
from lenet.data.preprocessing import (
    LARGEST,
    SIDE,
    SPAN,
    byte_range,
    declared_byte_range,
    in_mnist_form,
    in_other_tones,
    in_other_units,
    prepared,
    stacked,
    unknown_bytes,
)
from lenet.data.retina import as_ink
from lenet.data.splits import Splits, split, with_classes
from lenet.errors import LenetError, one_line
from lenet.models import Network, Retina
from lenet.models.wrapper import Wrapper, name_of, retina_of
from lenet.user_code import own_line
from lenet.wording import setting

GREY, COLOUR = 1, 3  # channels
USUAL_SIDES = (28, 32)  # tried when a Module cannot take the data's own size
UNCHANGED = Retina(background=0, ink=1, levels=(0, 1), bytes=False)

RETINA = "give the model the attribute retina = lenet.models.Retina(plane, box) to have them scaled"
WRAP = "write a function that builds it inside a Module from pictures to scores, and give that"


class Form(NamedTuple):
    """How a run takes its pictures."""

    finds_ink: bool
    characters: bool  # the network will have learnt characters, and may later be shown a photo
    reason: str = ""  # for the choice, and how to overrule it


def fit_to_data(
    network: Network,
    dataset: Dataset,
    earlier: Network | None,
    *,
    pictures: str | None,
    limit: int | None,
    validation: float,
) -> tuple[Dataset, Splits, list[str]]:
    """Sets the network's retina, extent and classes. The keywords are the recipe's.

    `earlier` has the record of the weights that the run starts from, unless they are fresh.
    Returns the data set in the network's classes, its prepared splits, and what to tell the user.
    """
    dataset, form = _choose_form(dataset, network, earlier, pictures)
    outputs = _choose_size(network, _retinas_to_try(network, dataset, form))
    dataset = _match_classes(network, dataset, outputs)
    splits = split(dataset, limit, validation)

    train, network.provenance = splits.train.pictures, None
    retina = _with_values(network, train, form, earlier)
    if form.finds_ink:
        network.retina, network.extent = for_found_ink(retina), SPAN / SIDE
    else:
        network.retina = retina = replace(retina, size=tuple(train.shape[1:]), keeps="size")
        network.extent = ink_extent(as_ink(train[:1000], retina)) if form.characters else None

    found = [prepared(samples, network) for samples in splits]
    splits = Splits(*(samples for samples, _ in found))
    if form.characters and not form.finds_ink:
        network.retina = with_keeps(retina, [samples.pictures for samples in splits if samples])
    notes = [_in_words(network.retina, form), *(note for _, own in found for note in own)]
    return dataset, splits, notes


def _choose_form(
    dataset: Dataset, network: Network, earlier: Network | None, wanted: str | None
) -> tuple[Dataset, Form]:
    """The data set, with its files decoded unless their ink is to be found."""
    if wanted == "characters":
        return dataset, Form(True, True)
    is_own, reason = isinstance(network, Wrapper), ""  # the user's own Module
    measured = cache(lambda: compared(dataset.train))
    sizes = {shape[1:] for samples in dataset.splits() for shape in set(samples.shapes())}
    if earlier:
        known = earlier.retina
        is_alike = known.keeps in ("size", "values") and sizes == {(known.size or ())[1:]}
        may_search = earlier.extent and not is_alike
    else:  # a plain loop can take pictures of one size
        may_search = network.extent and not (is_own and len(sizes) == 1)
    if may_search and dataset.train.files and wanted is None and dataset.characters is not False:
        if earlier:
            finds_ink, why = not measured().ink_harms, "the weights learnt characters"
        else:
            finds_ink, why = measured().ink_helps, "the labels show that it helps"
        if finds_ink:
            return dataset, Form(True, True, f" ({why}; {setting('pictures', 'whole')} overrules)")
        overrule = setting("pictures", "characters")
        reason = f" (the labels show no gain from finding the ink; {overrule} overrules)"
    whole = stacked(dataset, math.inf if is_own else LARGEST)
    characters = False if wanted == "whole" else dataset.characters
    if characters is None:
        pictures = whole.train.pictures
        is_plain = sizes == {pictures.shape[2:]} and tones_of(pictures, 1).has_paper
        characters = is_plain and measured().ink_suffices
    return whole.map(lambda s: replace(s, files=None)), Form(False, characters, reason)


def _retinas_to_try(network: Network, dataset: Dataset, form: Form) -> list[Retina]:
    """The sizes at which to show these pictures to the network, the best first."""
    channels, *size = (1, SIDE, SIDE) if form.finds_ink else dataset.train.pictures.shape[1:]
    known, plane = network.retina, size[0] if size[0] == size[1] else (size[0], size[1])
    if not isinstance(network, Wrapper):
        retinas = [known if form.characters else replace(known, box=known.plane)]
    elif own := retina_of(network):
        retinas = [own]
    else:
        retinas = [known] if network.classes else []  # a trained one keeps its size
        retinas.append(Retina(plane, plane))
        for side in USUAL_SIDES:  # 28 is padded to 32
            retinas.append(Retina(side, min(side, SIDE) if form.characters else side))
    counts = (GREY, COLOUR) if channels == GREY else (COLOUR, GREY)
    return [replace(retina, channels=count) for retina in retinas for count in counts]


def _choose_size(network: Network, retinas: list[Retina]) -> int:
    """Takes the first retina on which the network runs. Returns the number of outputs."""
    for retina in retinas:
        with suppress(_Failure):
            outputs, network.retina = _outputs(network, retina), retina
            return outputs
    # An error is a matter of size only if larger pictures come as far, and then end otherwise.
    name, trials = name_of(network), [_Trial(network, retina) for retina in retinas]
    furthest = max(trials, key=lambda trial: trial.operations)
    _, rows, columns = furthest.retina.shape
    larger = _Trial(network, replace(furthest.retina, plane=(2 * rows, 2 * columns)))
    if larger.operations < furthest.operations or str(larger.failure) == str(furthest.failure):
        # A forward that returns more, or misses a further argument, may be right as it is.
        cause = furthest.failure and furthest.failure.__cause__
        needs_more = isinstance(cause, TypeError | None) or "'NoneType'" in str(cause)
        otherwise = f", or {WRAP}" if needs_more else ""
        raise LenetError(f"{name} {furthest.failure}{otherwise}") from furthest.failure
    raise LenetError(
        f"{name} cannot take pictures of {retinas[0].shape}: it {trials[0].failure}, or {RETINA}"
    ) from trials[0].failure


class _Failure(Exception):
    """What a forward pass did wrong, and the remedy."""


def _outputs(network: Network, retina: Retina) -> int:
    before, network.retina = network.retina, retina
    try:
        with torch.no_grad():
            y = network.trial()
    except LenetError:
        raise
    except Exception as error:
        place = own_line(traceback.extract_tb(error.__traceback__)) or "its forward"
        raise _Failure(f"raised {one_line(error)}; mend {place}") from error
    finally:
        network.retina = before
    if not isinstance(y, Tensor):
        raise _Failure(f"returns a {type(y).__name__}; return only the scores")
    if y.dim() != 2:
        raise _Failure(f"returns a tensor of {y.dim()} axes; return (pictures, classes)")
    if len(y) != 2:
        raise _Failure(f"returns {len(y)} rows for 2 pictures; return a row for each")
    return y.shape[1]


class _Trial(TorchFunctionMode):
    """A forward pass at a retina's size: how it failed, and after how many torch operations."""

    def __init__(self, network: Network, retina: Retina) -> None:
        super().__init__()
        self.retina, self.operations = retina, 0
        self.failure: _Failure | None = None
        try:
            with self:
                _outputs(network, retina)
        except _Failure as failure:
            self.failure = failure

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        self.operations += 1
        return result


def _match_classes(network: Network, dataset: Dataset, outputs: int) -> Dataset:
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


def _with_values(network: Network, train: Tensor, form: Form, earlier: Network | None) -> Retina:
    """With the map from the data's values to the network's. Earlier weights keep their meaning."""
    retina, known = network.retina, earlier.retina if earlier else None
    learnt_characters = bool(earlier and earlier.extent)
    way_is_known = known is None or byte_range(known) or declared_byte_range(network)
    is_unknown = known and not way_is_known and in_other_units(train, known).any()
    if known and is_unknown and not (learnt_characters or form.finds_ink):
        raise unknown_bytes(known)
    if not isinstance(network, Wrapper):
        retina = retina if form.finds_ink else _with_tones(retina, train)
        return _with_levels_of(known, retina) if known and not learnt_characters else retina
    if known and learnt_characters and (form.finds_ink or is_unknown):  # paper for paper
        retina = retina if form.finds_ink else _with_tones(retina, train)
        return replace(retina, background=known.background, ink=known.ink)
    fresh = UNCHANGED if train.is_floating_point() else Retina(background=0, ink=1)
    known = retina_of(network) or known or fresh
    if form.finds_ink:
        black, white = map(known.value, byte_range(known) or sorted(known.levels))
        return replace(retina, background=black, ink=white)
    return _as_in_torch(retina, train, known)


def _with_levels_of(known: Retina, retina: Retina) -> Retina:
    """To weights that learnt photographs, each tone must mean what it meant."""
    before, now = byte_range(known), byte_range(retina)
    if known.bytes and not now:
        return retina
    factor = now[1] / before[1] if before and now else 1
    return replace(retina, levels=(factor * known.levels[0], factor * known.levels[1]))


def _with_tones(retina: Retina, train: Tensor) -> Retina:
    """The data's paper and ink become the values that the network was designed for."""
    tones = tones_of(train, retina.channels)
    is_bytes = train.dtype == torch.uint8 and int(train.max()) != 1  # masks have no byte's range
    return replace(retina, levels=tones.levels, padding=tones.padding, bytes=is_bytes)


def _as_in_torch(retina: Retina, train: Tensor, known: Retina) -> Retina:
    """Each value means to the network what it means under `known`.

    Bytes, floats from 0 to 1, and other integers over all the bits that they need, stand for each
    other. Other floats are unchanged.
    """
    retina, (black, white), full = _with_tones(retina, train), (0.0, 1.0), 1
    if retina.bytes:
        (black, white), full = byte_range(known) or (0, 255), 255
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


def with_keeps(retina: Retina, own: list[Tensor]) -> Retina:
    """With the `keeps` that adapts the most pictures, but none of the run's `own`."""
    like_mnist = retina.bytes and retina.levels == (0, 255) and own[0].shape[1] == 1
    if any(in_other_tones(pictures, retina).any() for pictures in own):
        return replace(retina, keeps="size")
    is_centred = like_mnist and all(in_mnist_form(pictures[:, 0]).all() for pictures in own)
    return replace(retina, keeps="form" if is_centred else "values")


def _in_words(retina: Retina, form: Form) -> str:
    (_, rows, columns), (high, wide) = retina.shape, retina.box_size
    how = ("the ink is found and centred" if form.finds_ink else "whole pictures") + form.reason
    within = "" if (rows, columns) == (high, wide) else f" in {columns}x{rows}"
    kind = "colour" if retina.channels == COLOUR else "grey"
    values = " and ".join(f"{v:.6g} becomes {retina.value(v):.4g}" for v in retina.levels)
    if math.isclose(retina.gain, 1) and abs(retina.value(0)) < 1e-9:
        values = "values unchanged"
    padding = ", ".join(f"{value:.6g}" for value in retina.padding)
    return f"Preprocessing: {how}, {kind}, at {wide}x{high}{within}; {values}; padding {padding}"


def fit_foreign(network: Network, dataset: Dataset, classes: Sequence[str] | None) -> Dataset:
    """For a network that was trained elsewhere: it gets the pictures as a plain loop gives them."""
    own, is_ours = retina_of(network), not isinstance(network, Wrapper)
    if not own and len({shape[1:] for part in dataset.splits() for shape in part.shapes()}) > 1:
        raise LenetError(f"the pictures of {dataset.source} differ in size; {RETINA}")
    dataset = stacked(dataset, math.inf).map(lambda samples: replace(samples, files=None))
    pictures = dataset.train.pictures
    channels, rows, columns = size = tuple(pictures.shape[1:])
    # One of ours takes floats that have the size of its input as they are.
    if own and not (is_ours and pictures.is_floating_point() and size == own.shape):
        retinas = [own]
    else:  # torchvision's ImageFolder repeats grey in three channels
        plain = replace(UNCHANGED, plane=(rows, columns), box=(rows, columns))
        retinas = [replace(plain, channels=count) for count in sorted({channels, COLOUR})]
    outputs = _choose_size(network, retinas)
    network.retina = replace(_as_in_torch(network.retina, pictures, network.retina), size=size)
    network.extent = None
    if classes is not None or not network.classes:
        network.classes = _classes_of_outputs(network, dataset, outputs, classes)
    return dataset


def _classes_of_outputs(
    network: Network, dataset: Dataset, outputs: int, given: Sequence[str] | None
) -> tuple[str, ...]:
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
