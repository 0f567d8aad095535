"""Checkpoints of earlier formats, rewritten in today's as they are opened."""

from typing import Any

import torch

from lenet.models import NETWORKS
from lenet.models.provenance import Provenance


def from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Format 1 named a network and its options, and knew its samples by one fingerprint."""
    model, training = saved["model"], dict(saved["training"])
    arguments = {"classes": model["classes"], **model["options"]}
    description = {
        **{key: model[key] for key in ("classes", "extent", "thresholds", "weights")},
        "layers": {"type": model["name"], "arguments": arguments, "children": None},
        **{"retina": None, "provenance": None, "frozen": [], "outputs": None},
        "needs": "" if model["name"] in NETWORKS else model["name"],
    }
    if training:
        recipe = training["recipe"] = dict(training["recipe"])
        if recipe["optimizer"] != "adamw":  # the others ignored it
            recipe["weight_decay"] = 0.0
        training["backends"] = ["functions" if training["plain"] else "kernels"]
        splitting = {key: recipe[key] for key in ("limit", "validation", "non_characters", "seed")}
        description["provenance"] = Provenance(
            source=recipe["data"],
            label_column=None,
            shape=(),
            seen=torch.empty(0, dtype=torch.int64),
            test=None,
            format1={**splitting, "fingerprint": training["fingerprint"]},
        )
    return {"format": 2, "model": description, "training": training}
