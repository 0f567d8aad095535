"""Rewriting a checkpoint of format 1 (version 0.1.0) or 2 (0.2.0) in today's form.

Those versions turned every data set into bytes, light ink on black, and did not record how. So each
way that they had is tried on the run's data, until one gives the pictures that the run knew: by one
fingerprint in format 1, and by a digest of each in format 2.

Version 0.3.0 could save such a run in format 3 with two marks left in its provenance, which the
first steps here set too: `format1` has the settings of its split, and `incomplete` says that its
preprocessing has yet to be recovered.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from lenet.data.dataset import NAMES, Dataset, Samples, digests
from lenet.data.fitting import for_found_ink, with_keeps
from lenet.data.preprocessing import prepared
from lenet.data.retina import border
from lenet.data.sources import read_dataset
from lenet.data.splits import fingerprint, ids_of, known_by, shuffled, split, with_classes
from lenet.errors import LenetError, printable
from lenet.models import NETWORKS, Network, Retina, checkpoint
from lenet.models.blueprint import blueprint_of, build, construct
from lenet.models.wrapper import Wrapper, record_of, take_record, wrapped

WHITES = (1, 16, 255, 100)  # the values that those versions took for white
GRAIN, WHITE_PAPER = 24, 250  # paper between these bytes was grey, and was removed
PROBED = 128  # picture files that tell whether a folder is a run's own; finding their ink is slow

Saved = dict[str, Any]


def upgrade(
    path: Path,
    saved: Saved,
    model: Module | str | None,
    data: Any,
    label_column: str | None,
    download: bool,
) -> None:
    """Changes `saved` in place. The other arguments are those of `checkpoint.unpack`."""
    version = saved["format"]
    with torch.random.fork_rng(devices=[]):  # opening must not move the caller's random numbers
        with checkpoint.reporting_damage(path):
            if version == 1:
                _from_format_1(saved)
            if version <= 2:
                _from_format_2(saved)
            description, training = saved["model"], saved["training"]
            if model is None and not description["needs"]:
                model = build(description["layers"])
        if isinstance(model, str):
            options = training.get("recipe", {}).get("options", {})
            model = construct(model, description["classes"], options)
        if version == 1 and description["needs"] and model is not None:
            description["layers"] = blueprint_of(model)
        if version <= 2 and training and model is not None:
            _split_optimizer_state(saved, wrapped(model))
        if description["provenance"]:
            _complete(saved, data, label_column, download)
    saved["format"] = checkpoint.FORMAT


def _from_format_1(saved: Saved) -> None:
    """Format 1 named a network and its options, and had no provenance."""
    model, training = saved["model"], saved["training"]
    name, children = model.pop("name"), {}
    arguments = {"classes": model["classes"], **model.pop("options")}
    if name in NETWORKS:
        children = blueprint_of(NETWORKS[name](**arguments))["children"]
    model["layers"] = {"type": name, "arguments": arguments, "children": children}
    model["retina"] = asdict(NETWORKS.get(name, Network).retina)
    model["needs"] = "" if name in NETWORKS else name
    model |= {"provenance": None, "frozen": [], "outputs": None}
    if training:
        recipe = training["recipe"]
        if recipe["optimizer"] != "adamw":  # the others ignored it
            recipe["weight_decay"] = 0.0
        training["backends"] = ["functions" if training["plain"] else "kernels"]
        settings = {key: recipe[key] for key in ("limit", "validation", "non_characters")}
        model["provenance"] = {
            "source": recipe["data"],
            "label_column": None,
            "shape": (1, 16, 16) if recipe["data"] == "usps" else (),
            "seen": torch.empty(0, dtype=torch.int64),
            "test": None,
            "format1": settings | {"fingerprint": training["fingerprint"]},
        }


def _from_format_2(saved: Saved) -> None:
    """Format 2 recorded the size of the training pictures, and no more of their preprocessing."""
    model, training, size = saved["model"], saved["training"], None
    if provenance := model["provenance"]:
        size = tuple(provenance.pop("shape", ())) or None
        provenance["incomplete"] = True
    like_mnist = size in (None, (1, 28, 28)) and abs(28 * (model["extent"] or 0) - 20) < 1.5
    model["retina"] |= {"size": size, "keeps": "form" if like_mnist else "values"}
    if training:
        if training["recipe"]["optimizer"] == "sgd":  # it ignored its momentum
            training["recipe"]["momentum"] = None
        training |= {"states": {"optimizer": {"state": {}, "rates": {}}}, "step": None}


def _split_optimizer_state(saved: Saved, network: Network) -> None:
    """The optimiser's m and v were one vector each, over the trained parameters of one net."""
    weights, training = saved["model"]["weights"], saved["training"]
    net, epochs = divmod(len(training["history"]), training["recipe"]["epochs"])
    if not (epochs and (vectors := training.pop("optimizer"))):
        return
    model = network.body if isinstance(network, Wrapper) else network
    in_weights = {p: name for name, p in model.named_parameters()}
    in_network = {p: name for name, p in network.named_parameters()}
    if not set(in_weights.values()) <= set(weights) or net >= len(network.nets()):
        return  # it is another model, and is refused when its weights are loaded
    start, state = 0, training["states"]["optimizer"]["state"]
    for p in network.nets()[net].parameters():
        if in_weights[p] not in saved["model"]["frozen"]:
            weight = weights[in_weights[p]]
            part = slice(start, start + weight.numel())
            state[in_network[p]] = {key: vectors[key][part].view(weight.shape) for key in "mv"}
            start = part.stop


def _complete(saved: Saved, data: Any, label_column: str | None, download: bool) -> None:
    """Replaces the two marks in the provenance by the fields that they stand for."""
    description, training = saved["model"], saved["training"]
    own = description["provenance"]
    settings, is_incomplete = own.pop("format1", None), own.pop("incomplete", False)
    if "compose" in own:  # a run on lines, whose strips are made in one way only
        if training:
            training["fingerprint"] = None
        return
    if settings:
        own |= {"counts_repeats": True, "always_finds_ink": True}
    network = Wrapper(Module())
    take_record(network, description)
    reads_source = download or Path(own["source"]).is_absolute()
    reads_source |= bool(settings) and own["source"] == "mnist"
    for source in (data, own["source"] if reads_source else None):
        if source is None:
            continue
        with suppress(LenetError):
            dataset = read_dataset(source, label_column or own["label_column"])
            dataset = with_classes(dataset, network.classes)
            if settings:
                own["split"] = _split_of_format_1(len(dataset.train), settings)
            if not is_incomplete or _recover(network, dataset, training, settings):
                break
    else:
        if is_incomplete:
            network.retina = _without_data(network.retina, description)
    description |= record_of(network)


def _split_of_format_1(count: int, settings: Saved) -> tuple[Tensor, Tensor]:
    """The rows to train and to validate on, which were drawn from all the classes together."""
    rows, held = torch.arange(count), round(settings["validation"] * count)
    if settings["limit"] is None or settings["limit"] >= count:
        is_held = shuffled(count) < held
        return rows[~is_held], rows[is_held]
    return rows[: count - held][: settings["limit"]], rows[count - held :]


def _without_data(retina: Retina, description: Saved) -> Retina:
    """As much as the checkpoint alone can tell."""
    source = description["provenance"]["source"]
    if source in NAMES:  # those were bytes already
        return retina
    if source.startswith("<") and "classes" not in description["layers"]["arguments"]:
        # A user's Module got a torch Dataset's own values, whose range the retina recorded.
        levels = retina.background, retina.ink
        if levels in ((0, 1), (Retina.background, Retina.ink)):
            return retina
        return replace(retina, levels=levels, padding=levels[:1], bytes=False)
    (channels, rows, columns), (high, wide) = retina.shape, retina.box_size
    kind = "colour" if channels == 3 else "grey"
    content = " with light ink on black" if description["extent"] else ""
    return replace(
        retina,
        unknown=f"this run did not record its preprocessing, and {printable(source)} is gone or "
        f"has changed. Its network expects {kind} pictures of {wide}x{high}{content}, centred in "
        f"{columns}x{rows}, with black as {retina.background:g} and white as {retina.ink:g}; put "
        "the data back, or name a copy: --data in eval, explore and train, or data= in lenet.load",
    )


def _recover(network: Network, dataset: Dataset, training: Saved, settings: Saved | None) -> bool:
    """Completes the network's record and the fingerprint, if these are the run's data."""
    own, recipe = network.provenance, training.get("recipe", {})
    assert own is not None
    are_files = dataset.train.files is not None
    if settings:
        train = dataset.train[own["split"][0]]
    else:
        train = split(dataset, recipe.get("limit"), recipe.get("validation", 0)).train
        train = train[:PROBED] if are_files else train

    trial, retina, best, most = Wrapper(Module()), network.retina, train, 0
    take_record(trial, record_of(network))
    for way in _ways(network, dataset):
        trial.retina = way
        samples = prepared(train, trial)[0]
        if (count := _count_known(samples, trial, dataset.source, settings)) > most:
            retina, best, most = way, samples, count
        if count == len(train):
            break
    # The data may have grown since, and format 2 kept up to two digests of each sample.
    if 2 * most <= min(len(train), len(own["seen"]) / 2):
        if are_files and dataset.source == own["source"]:  # files were prepared in one way only
            network.retina = trial.retina
            return True
        return False

    network.retina, train = retina, best
    test = prepared(dataset.test, network)[0]
    if settings or own["test"] == int(digests(_as_bytes(test.pictures, network.retina)).sum()):
        own["source"], own["test"] = dataset.source, int(ids_of(test).sum())
    if settings:
        own["seen"] = torch.cat([own["seen"], ids_of(train)]).unique()
    if not are_files:
        parts = [prepared(samples, network)[0] for samples in dataset.splits()]
        for part in parts:  # today a sample is known as it was read
            is_known = torch.isin(digests(_as_bytes(part.pictures, network.retina)), own["seen"])
            own["seen"] = torch.cat([own["seen"], ids_of(part)[is_known]]).unique()
        if network.extent and network.retina.keeps == "size":
            network.retina = with_keeps(network.retina, [part.pictures for part in parts])

    as_it_was = fingerprint(_as_bytes(train.pictures, network.retina), train.labels)
    if recipe.get("non_characters") or (training and are_files and not settings):
        training["fingerprint"] = None  # it covers samples that have not been made here
    elif training.get("fingerprint") == as_it_was:
        training["fingerprint"] = fingerprint(known_by(train, dataset), train.labels)
    return True


def _count_known(train: Samples, network: Network, source: str, settings: Saved | None) -> int:
    """How many of these prepared samples are just what the run trained on."""
    own, pictures = network.provenance, _as_bytes(train.pictures, network.retina)
    assert own is not None
    if settings and not settings["non_characters"]:
        return len(train) if fingerprint(pictures, train.labels) == settings["fingerprint"] else 0
    # Format 2 kept the digests of the pictures as they were read too, and those must not count.
    if network.extent:
        pictures = pictures[border(pictures).flatten(1).median(1).values < 128]
    if settings:  # the fingerprint covers non-characters that nothing draws any more
        return len(pictures) if source == own["source"] else 0
    return int(torch.isin(digests(pictures), own["seen"]).sum())


def _ways(network: Network, dataset: Dataset) -> Iterator[Retina]:
    """How the run may have made bytes: from each range of values, and from each kind of paper."""
    retina, train = network.retina, dataset.train.pictures
    if dataset.train.files is not None:
        yield for_found_ink(retina) if network.extent else retina
        return
    size = retina.size or tuple(train.shape[1:])
    if train.shape[2:] != size[1:]:
        return
    everything = torch.cat([samples.pictures for samples in dataset.splits()])
    ranges: list[Any] = [(0, white) for white in WHITES if train.max() <= 1.001 * white]
    ranges += [(float(some.min()), float(some.max())) for some in (train, everything)]
    for black, white in dict.fromkeys(ranges):
        if black == white:
            continue
        way = replace(retina, size=size, keeps="size", levels=(black, white), padding=(black,))
        way = replace(way, bytes=train.dtype == torch.uint8)
        if network.extent:
            yield from _ways_to_remove_paper(way, everything)
        yield way
        yield replace(way, levels=(white, black), padding=(white,))
    yield replace(retina, size=size, keeps="values")  # dark and light ink in one data set


def _ways_to_remove_paper(retina: Retina, pictures: Tensor) -> Iterator[Retina]:
    """No ink was stretched from less than half the median contrast of a file's first 1,000 rows.

    Their order is lost, so the contrasts near the median of all are tried, the nearest first.
    """
    grey = _as_bytes(pictures[:, 0], retina)
    paper = border(grey).median(1).values.int()
    if GRAIN < paper.median() < WHITE_PAPER:
        contrast = int((paper - grey.amin((1, 2))).float().quantile(0.5, interpolation="higher"))
        retina = replace(retina, bytes=retina.bytes and retina.levels == (0, 255))
        for offset in sorted(range(-8, 9), key=abs):
            yield replace(retina, faintest_ink=max((contrast + offset) / 2, GRAIN))


def _as_bytes(pictures: Tensor, retina: Retina) -> Tensor:
    """Light on black, and rounded just as those versions did it."""
    black, white = sorted(retina.levels)
    if pictures.dtype != torch.uint8 or (black, white) != (0, 255):
        pictures = (pictures.float() - black) * (255 / (white - black))
        pictures = pictures.round().clamp(0, 255).byte()
    return pictures if black == retina.levels[0] else 255 - pictures
