"""Choosing the back end: the fastest for the device, for as long as the code is as shipped."""

import sys
from contextlib import suppress
from dataclasses import replace

import torch
from torch.nn import Module
from tqdm import tqdm

from lenet import shipped
from lenet.models import Network
from lenet.modules import restoring
from lenet.training.backends.step import IMPOSED, Backend, Step
from lenet.training.own import OwnCode


class Choice:
    """Holds the `step` that the loop takes, and exchanges its parts when an edit comes or goes."""

    backend: Backend
    forward: Module  # for the scores of the whole network

    def __init__(
        self, definition: Step, network: Network, own: OwnCode, batch_size: int, plain: bool
    ) -> None:
        self.definition, self.network, self.own = definition, network, own
        self.batch_size, self.plain = batch_size, plain
        self.step, self.is_edited = replace(definition), False
        self.ready: dict[bool, tuple[Backend, Step, Module]] = {}  # without an edit, and with one
        self.announced: set[str] = set()

    def review(self, announce: bool) -> None:
        """Call this before the first step, and whenever code of the user's has run."""
        edit = "" if self.plain or IMPOSED else shipped.edited(whole_step=True)
        if edit and edit not in self.announced:
            self.announced.add(edit)
            line = shipped.announcement(edit)
            if announce:
                tqdm.write(line, file=sys.stderr)
        if self.ready and self.is_edited == bool(edit):
            return
        self.is_edited = bool(edit)
        if self.is_edited not in self.ready:
            backend = Backend() if edit else self._fastest()
            parts = backend.faster(self.definition)
            self.ready[self.is_edited] = backend, parts, backend.forward(self.network)
        self.backend, parts, self.forward = self.ready[self.is_edited]
        vars(self.step).update(vars(parts))

    def _fastest(self) -> Backend:
        """Each is imported only here: a plain run has no use for Numba."""
        net = self.definition.network
        device = net.example(0).device
        if IMPOSED:
            return IMPOSED[-1]
        if device.type == "cpu" and not self.plain:
            from lenet import kernels

            if kernels.available():
                from lenet.training.backends.kernels import backend_for

                return backend_for(net, self.batch_size, has_callbacks=bool(self.own.callbacks))
        if device.type == "cuda" and not self.plain:
            from lenet.training.backends.graphs import Graphs, can_record

            if can_record(self.definition, self.own):
                return Graphs()
        return Backend()


@torch.no_grad()
def kernels_cover(network: Network) -> bool:
    """Whether the network can run on the CPU, and every layer then has a kernel."""
    from lenet import kernels

    with restoring(network, network.example(0).device), suppress(RuntimeError):
        report = kernels.explain(network.cpu().train(), network.example())
        return all(row.fused for row in report.layers)
    return False  # its forward names another device
