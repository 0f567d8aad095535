"""The page's columns: each a layer that does the work, with the steps that go with it."""

import re
from itertools import groupby, takewhile
from typing import NamedTuple

import torch
from torch import Tensor

from lenet import nn
from lenet.models import Network
from lenet.models.tracing import Call, trace
from lenet.models.wrapper import Wrapper

KINDS: dict[type, str] = {
    **dict.fromkeys((nn.Conv2d, torch.nn.Conv2d), "convolution"),
    **dict.fromkeys((nn.AvgPool2d, torch.nn.AvgPool2d), "averaging"),
    **dict.fromkeys((nn.MaxPool2d, torch.nn.MaxPool2d), "max pooling"),
    **dict.fromkeys((nn.Linear, torch.nn.Linear), "linear"),
    nn.SparseConv2d: "sparse convolution",
    nn.Subsample: "subsampling",
    nn.RBF: "RBF",
}


class Column(NamedTuple):
    name: str
    calls: list[Call]

    @property
    def output(self) -> Tensor:
        return self.calls[-1].y

    @property
    def kind(self) -> str:
        known = (KINDS[type(call.layer)] for call in self.calls if type(call.layer) in KINDS)
        return next(known, _name(self.calls[0]))

    @property
    def activation(self) -> str:
        """The caption of what follows the convolution, if anything does."""
        after = list(takewhile(lambda call: call is not self.convolution, self.calls[::-1]))
        if len(after) == 1 and after[0].layer is not None:
            return f"{_name(after[0])}(z)"
        return "output" if after else ""

    @property
    def convolution(self) -> Call | None:
        """The call that makes z, if it has a kernel for each pair of maps that it connects."""
        for call in self.calls:
            is_convolution = "convolution" in KINDS.get(type(call.layer), "")
            shows = call.y.shape == self.output.shape and getattr(call.layer, "groups", 1) == 1
            if is_convolution and shows:
                return call
        return None


def columns_of(network: Network, x: Tensor) -> list[Column]:
    calls = trace(network, x)
    if not isinstance(network, Wrapper):  # a Network's own children are its columns
        groups = groupby(calls, lambda call: call.name.removeprefix("after ").split(".")[0])
        return [Column(name.capitalize(), list(group)) for name, group in groups]
    columns: list[Column] = []
    for call in calls:
        resizes = call.y.numel() != call.x.numel()
        if type(call.layer) in KINDS or resizes or not columns:
            columns.append(Column(re.sub(r"^\d+$", r"Layer \g<0>", call.name), [call]))
        elif call.y.shape == columns[-1].output.shape or call is calls[-1]:  # not a reshape
            columns[-1].calls.append(call)
    return columns


def _name(call: Call) -> str:
    return "its own code" if call.layer is None else type(call.layer).__name__
