"""Boosting by filtering: choosing the patterns that the second and the third net train on.

Net 1 trains as usual. Net 2 trains on patterns of which net 1 gets half wrong, and net 3 on
patterns on which nets 1 and 2 disagree. Trained nets seldom err on their own training samples, so
the patterns are sifted from fresh distortions of them, anew for every epoch.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from lenet.data.distortion import Distortion
from lenet.data.warp import Inputs, draw_control
from lenet.models import Network
from lenet.training.patterns import CHUNK, Patterns, chunk_size, generator
from lenet.training.recipe import Recipe

BUDGET = 8  # distortions tried in an epoch, for each training sample


class PatternsRanShort(Exception):
    """The earlier nets leave too little for the next one to learn from."""


@torch.no_grad()
def filtered(
    earlier: Sequence[Network], recipe: Recipe, inputs: Inputs, labels: Tensor, epoch: int
) -> list[Patterns]:
    """An epoch's worth of patterns for the net that follows the one or two `earlier` ones."""
    rng, count = generator(recipe.seed, epoch), len(labels)
    limits, retina = recipe.distortion or Distortion(), inputs.retina
    wanted = count // 2 if len(earlier) == 1 else count
    hard, easy = _Pool(wanted), _Pool(count - wanted)
    for _ in range(0, BUDGET * count, CHUNK):
        indices = torch.randint(count, (min(CHUNK, BUDGET * count),), generator=rng)
        control = draw_control(len(indices), limits, retina, rng)
        here = indices.to(labels.device)
        parts = zip(here.split(512), control.to(labels.device).split(512), strict=True)
        batches = (inputs(*part) for part in parts)
        guesses = torch.cat(
            [torch.stack([net.penalties(net(x)).argmin(1) for net in earlier], 1) for x in batches]
        )
        differs = (guesses[:, 0] != (labels[here] if len(earlier) == 1 else guesses[:, 1])).cpu()
        hard.add(indices[differs], control[differs])
        easy.add(indices[~differs], control[~differs])
        if hard.full and easy.full:
            break

    for pool in (hard, easy):
        if pool.found < min(pool.wanted, recipe.batch_size) or hard.found == 0:
            raise PatternsRanShort(
                f"patterns ran short for net {len(earlier) + 1}: {pool.found} found in "
                f"{BUDGET} distortions of each sample"
            )
    indices, control = (torch.cat(p) for p in zip(hard.filled(), easy.filled(), strict=True))
    order = torch.randperm(count, generator=rng).split(chunk_size(recipe))
    return [Patterns(indices[part], control[part]) for part in order]


class _Pool:
    """The first `wanted` patterns of one kind."""

    def __init__(self, wanted: int) -> None:
        self.wanted, self.found = wanted, 0
        self.parts: list[tuple[Tensor, Tensor]] = []

    @property
    def full(self) -> bool:
        return self.found >= self.wanted

    def add(self, indices: Tensor, control: Tensor) -> None:
        if not (self.full and self.parts):
            self.parts.append((indices, control))
            self.found += len(indices)

    def filled(self) -> tuple[Tensor, Tensor]:
        """Exactly `wanted` patterns: if fewer were found, they repeat."""
        indices, control = (torch.cat(part) for part in zip(*self.parts, strict=True))
        which = torch.arange(self.wanted) % max(1, self.found)
        return indices[which], control[which]
