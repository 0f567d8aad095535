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
        self,
        definition: Step,
        network: Network,
        own: OwnCode,
        batch_size: int,
        plain: bool,
        device: torch.device,
    ) -> None:
        self.definition, self.network, self.own = definition, network, own
        self.batch_size, self.plain, self.device = batch_size, plain, device
        self.step, self.is_edited = replace(definition), False
        self.announced: set[str] = set()
        self.as_written = Backend(), definition, network
        self.fastest: tuple[Backend, Step, Module] | None = None  # made when it may first run
        if plain and not IMPOSED:
            self.fastest = self.as_written

    def review(self, announce: bool) -> None:
        """Call this before the first step, and whenever code of the user's has run."""
        edit = "" if self.plain or IMPOSED else shipped.edited(whole_step=True)
        if edit and edit not in self.announced:
            self.announced.add(edit)
            line = shipped.announcement(edit)
            if announce:
                tqdm.write(line, file=sys.stderr)
        if not (edit or self.fastest):
            backend = self._fastest()
            self.fastest = backend, backend.faster(self.definition), backend.forward(self.network)
        self.is_edited = bool(edit)
        self.backend, parts, self.forward = self.as_written if edit else self.fastest  # type: ignore[misc]
        vars(self.step).update(vars(parts))

    def _fastest(self) -> Backend:
        """Each is imported only here: a plain run needs none of them."""
        if IMPOSED:
            return IMPOSED[-1]
        if self.device.type == "cpu":
            from lenet import kernels

            if kernels.available():
                from lenet.training.backends.kernels import backend_for

                return backend_for(
                    self.definition.network, self.batch_size, bool(self.own.callbacks)
                )
        if self.device.type == "cuda":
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
