"""Boosting by filtering: choosing the patterns that the second and the third net train on.

Net 1 trains as usual. Net 2 trains on patterns of which net 1 gets half wrong, and net 3 on
patterns on which nets 1 and 2 disagree. Trained nets seldom err on their own training samples, so
the patterns are sifted from fresh distortions of them, anew for every epoch.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from lenet.data import augment
from lenet.data.distortion import Distortion
from lenet.models import Network
from lenet.models.network import evaluating
from lenet.training import loop
from lenet.training.backends.step import Step
from lenet.training.batches import CHUNK, Batch, cut, generator
from lenet.training.recipe import Recipe
from lenet.training.state import RunState

BUDGET = 8  # distortions tried in an epoch, for each training sample


class Shortage(Exception):
    """Too few patterns were found to train the next net."""


def boost(run: RunState, step: Step) -> None:
    """Train the nets that are left. `step` is that of the first of them."""
    nets = run.network.nets()
    while run.unfinished:
        number, epoch = divmod(len(run.history), run.recipe.epochs)
        if epoch == 0:
            nets[number].load_state_dict(nets[0].state_dict())  # hard patterns alone train badly
        try:
            loop.fit(run, step, partial(_patterns, run, number))
        except Shortage as shortage:
            run.stop(str(shortage))
        if run.unfinished:
            step = run.next_step()


def _patterns(run: RunState, number: int) -> Iterable[Batch]:
    """The next epoch's batches for the net of this number, which from now on has a say."""
    if earlier := [run.backend.forward(net) for net in run.network.nets()[:number]]:
        with evaluating(run.network):
            labels, epoch = run.splits.train.labels, len(run.history)
            batches = run.batches(filtered(earlier, run.recipe, run.inputs, labels, epoch))
    else:
        batches = run.batches()
    run.network.options["trained"] = number + 1
    return batches


@torch.no_grad()
def filtered(
    earlier: Sequence[Network],
    recipe: Recipe,
    inputs: Callable[[Tensor, Tensor], Tensor],
    labels: Tensor,
    epoch: int,
) -> Iterator[Batch]:
    """An epoch's worth of patterns for the net that follows the one or two `earlier` ones."""
    rng, count = generator(recipe.seed, epoch), len(labels)
    limits, retina = recipe.distortion or Distortion(), earlier[0].retina
    wanted = count // 2 if len(earlier) == 1 else count
    hard, easy = _Pool(wanted), _Pool(count - wanted)
    for _ in range(0, BUDGET * count, CHUNK):
        indices = torch.randint(count, (min(CHUNK, BUDGET * count),), generator=rng)
        warps = augment.draw_warps(len(indices), limits, retina, rng)
        here = indices.to(labels.device)
        parts = zip(here.split(512), warps.to(labels.device).split(512), strict=True)
        batches = (inputs(*part) for part in parts)
        scores = torch.cat([torch.stack([net(x) for net in earlier], 1) for x in batches])
        guesses = earlier[0].penalties(scores).argmin(2)
        differs = (guesses[:, 0] != (labels[here] if len(earlier) == 1 else guesses[:, 1])).cpu()
        hard.add(indices[differs], warps[differs])
        easy.add(indices[~differs], warps[~differs])
        if hard.full and easy.full:
            break

    for pool in (hard, easy):
        if pool.found < min(pool.wanted, recipe.batch_size) or hard.found == 0:
            raise Shortage(
                f"patterns ran short for net {len(earlier) + 1}: {pool.found} found in "
                f"{BUDGET} distortions of each sample"
            )
    indices, warps = (torch.cat(p) for p in zip(hard.filled(), easy.filled(), strict=True))
    order = torch.randperm(count, generator=rng)
    return cut(indices[order], warps[order], labels, recipe.batch_size)


class _Pool:
    """The first `wanted` patterns of one kind."""

    def __init__(self, wanted: int) -> None:
        self.wanted, self.found = wanted, 0
        self.parts: list[tuple[Tensor, Tensor]] = []

    @property
    def full(self) -> bool:
        return self.found >= self.wanted

    def add(self, indices: Tensor, warps: Tensor) -> None:
        if not (self.full and self.parts):
            self.parts.append((indices, warps))
            self.found += len(indices)

    def filled(self) -> tuple[Tensor, Tensor]:
        """Exactly `wanted` patterns: if fewer were found, they repeat."""
        indices, warps = (torch.cat(part) for part in zip(*self.parts, strict=True))
        which = torch.arange(self.wanted) % max(1, self.found)
        return indices[which], warps[which]
