"""Checkpoints of earlier formats, rewritten in today's as they are opened."""

from dataclasses import asdict
from typing import Any

import torch

from lenet.models import NETWORKS, Network
from lenet.models.provenance import Provenance


def from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Format 1 named a network and its options, and knew its samples by one fingerprint."""
    model, training = saved["model"], dict(saved["training"])
    arguments = {"classes": model["classes"], **model["options"]}
    description = {
        **{key: model[key] for key in ("classes", "extent", "thresholds", "weights")},
        "layers": {"type": model["name"], "arguments": arguments, "children": None},
        "retina": asdict(NETWORKS.get(model["name"], Network).retina),
        **{"provenance": None, "frozen": [], "outputs": None},
        "needs": "" if model["name"] in NETWORKS else model["name"],
    }
    if training:
        recipe = training["recipe"] = dict(training["recipe"])
        if recipe["optimizer"] != "adamw":  # the others ignored it
            recipe["weight_decay"] = 0.0
        training["backends"] = ["functions" if training["plain"] else "kernels"]
        splitting = {key: recipe[key] for key in ("limit", "validation", "non_characters")}
        description["provenance"] = Provenance(
            source=recipe["data"],
            label_column=None,
            seen=torch.empty(0, dtype=torch.int64),
            test=None,
            format1={**splitting, "fingerprint": training["fingerprint"]},
        )
    return {"format": 2, "model": description, "training": training}


def from_format_2(saved: dict[str, Any]) -> dict[str, Any]:
    """Format 2 made bytes of all pictures. `training/earlier.py` finds out how."""
    model = dict(saved["model"])
    retina, provenance = dict(model["retina"]), model["provenance"] and dict(model["provenance"])
    size = (provenance and tuple(provenance.pop("shape", ()))) or None
    like_mnist = size in (None, (1, 28, 28)) and abs(28 * (model["extent"] or 0) - 20) < 1.5
    retina |= {"size": size, "keeps": "form" if like_mnist else "values"}
    levels = retina["background"], retina["ink"]
    if provenance:
        provenance["incomplete"] = True
        is_own_module = "classes" not in model["layers"]["arguments"]
        if is_own_module and provenance["source"].startswith("<") and levels != (0, 1):
            retina |= {"levels": levels, "padding": levels[:1], "bytes": False}  # a torch Dataset's
    model |= {"retina": retina, "provenance": provenance}
    if training := saved["training"]:  # it had no code of the user's, and SGD ignored its momentum
        ignored = {"momentum": None} if training["recipe"]["optimizer"] == "sgd" else {}
        training = training | {"recipe": training["recipe"] | ignored, "states": {}, "step": 0}
    return {"format": 3, "model": model, "training": training}


def states_before_format_3(
    training: dict[str, Any], network: Network, steps: int
) -> dict[str, Any]:
    """The optimiser's m and v were one vector each, over the trained parameters of one net.

    `steps` is the number of updates in an epoch.
    """
    net, epochs = divmod(len(training["history"]), training["recipe"]["epochs"])
    names = {p: name for name, p in network.named_parameters()}
    state: dict[str, dict[str, Any]] = {}
    if epochs and (vectors := training["optimizer"]):
        trained = [p for p in network.nets()[net].parameters() if p.requires_grad]
        m, v = (vectors[key].split([p.numel() for p in trained]) for key in "mv")
        for p, mean, square in zip(trained, m, v, strict=True):
            state[names[p]] = {"m": mean.view(p.shape), "v": square.view(p.shape)}
            state[names[p]]["steps"] = epochs * steps
    return {"optimizer": {"state": state, "rates": {}}}
