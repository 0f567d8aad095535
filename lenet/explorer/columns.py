"""The page's columns: each a layer that does the work, with the steps that go with it."""

import re
from collections import Counter
from itertools import groupby, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from lenet import nn
from lenet.models import Network
from lenet.models.tracing import Call
from lenet.models.wrapper import Wrapper

KINDS: dict[object, str] = {  # by their `forward`, which a subclass may keep or replace
    **dict.fromkeys((nn.Conv2d.forward, torch.nn.Conv2d.forward), "convolution"),
    **dict.fromkeys((nn.AvgPool2d.forward, torch.nn.AvgPool2d.forward), "averaging"),
    **dict.fromkeys((nn.MaxPool2d.forward, torch.nn.MaxPool2d.forward), "max pooling"),
    **dict.fromkeys((nn.Linear.forward, torch.nn.Linear.forward), "linear"),
    nn.SparseConv2d.forward: "sparse convolution",
    nn.Subsample.forward: "subsampling",
    nn.RBF.forward: "RBF",
}


class Column(NamedTuple):
    name: str
    kind: str
    calls: list[Call]
    sources: list[int]  # the columns that it reads

    @property
    def output(self) -> Call:
        return self.calls[-1]

    @property
    def activation(self) -> str:
        """The caption of what follows the convolution, if anything does."""
        after = self.calls[self.calls.index(self.convolution or self.output) + 1 :]
        return f"{after[0].kind}(z)" if len(after) == 1 else "output" if after else ""

    @property
    def convolution(self) -> Call | None:
        """The call that makes z, if z has the shape of the maps on show."""
        for call in self.calls:
            shows = call.y.shape == self.output.y.shape
            if "convolution" in _known(call) and call.sources and shows:
                return call
        return None


def columns_of(network: Network, calls: list[Call]) -> list[Column]:
    """The first is the input's."""
    columns = [Column("Input", "retina", calls[:1], [])]
    is_chain = all(b.layer is not None and b.sources == [a] for a, b in pairwise(calls))
    if isinstance(network, Wrapper) or not is_chain:
        return _by_flow(columns, calls)
    for name, group in groupby(calls[1:], lambda call: call.path.split(".")[0]):  # its children
        steps = list(group)
        kind = next(filter(None, map(_known, steps)), steps[0].kind)
        columns.append(Column(name.capitalize(), kind, steps, [len(columns) - 1]))
    return columns


def drawn(y: Tensor) -> Tensor:
    """What a batch of one holds, as a vector or as (maps, rows, columns)."""
    y = y[0] if y.shape[:1] == (1,) else y.squeeze()
    return y.flatten() if y.dim() < 2 else y.reshape(-1, *y.shape[-2:])


def _by_flow(columns: list[Column], calls: list[Call]) -> list[Column]:
    """A step joins the column that it reads, if it keeps the shape and is the only reader."""
    last, read = calls[-1], {source for call in calls for source in call.sources}
    kept = [
        c
        for c in calls[1:-1]
        if (c in read or _known(c)) and not c.rearranges and c.y.is_floating_point()
    ]
    kept.append(last)
    origins = {calls[0]: calls[:1]}  # for each call, the kept ones that its numbers come from
    for call in calls[1:]:
        origins[call] = [call] if call in kept else _inputs(call, origins)
    readers = Counter(source for call in kept for source in _inputs(call, origins))
    depths = {calls[0]: 0}
    for call in kept:
        inputs, kind = _inputs(call, origins), _known(call) or call.kind
        sources = [depths[source] for source in inputs]
        is_alone = [readers[source] for source in inputs] == [1] and sources != [0]
        fits = is_alone and call.y.shape == inputs[0].y.shape and not _known(call)
        if is_alone and (call.rearranges if call is last else fits):  # a softmax stands apart
            depths[call] = depth = sources[0]
            name, earlier, steps, sources = columns[depth]
            kind = earlier if call.rearranges else f"{earlier}, {kind}"
            columns[depth] = Column(name, kind, [*steps, call], sources)
        else:
            name = re.sub(r"^\d+$", r"Layer \g<0>", call.path)
            if call.use > 1:
                name += f" #{call.use}"
            depths[call] = len(columns)
            columns.append(Column(name, kind, [call], sources))
    return columns[: depths[last] + 1]


def _inputs(call: Call, origins: dict[Call, list[Call]]) -> list[Call]:
    return list(dict.fromkeys(origin for source in call.sources for origin in origins[source]))


def _known(call: Call) -> str:
    if call.layer is None:
        return ""
    return KINDS.get(getattr(call.layer.forward, "__func__", None), "")
