"""A run's progress, on stderr."""

import sys
from typing import TYPE_CHECKING

from tqdm import tqdm

from lenet.models.wrapper import name_of
from lenet.training.rehearsal import warn_of_chance

if TYPE_CHECKING:
    from lenet.training.run import Run

HEADER = "epoch      loss  train error  validation error  samples/s"


class Console:
    def __init__(self, quiet: bool) -> None:
        self.quiet, self.bar, self.header = quiet, tqdm(disable=True), [HEADER]

    def before_training(self, run: "Run") -> None:
        parameters, recipe = list(run.network.parameters()), run.recipe
        frozen = sum(p.numel() for p in parameters if not p.requires_grad)
        self._say(
            f"{name_of(run.network)}, {sum(p.numel() for p in parameters):,} parameters"
            f"{f' ({frozen:,} frozen)' * bool(frozen)}, on {parameters[0].device} "
            f"with {run.backend.words}",
            f"Loss {recipe.loss}, {recipe.optimizer} at a rate of {recipe.lr:g}",
            *run.notes,
            *run.backend.notes,
        )
        warn_of_chance(run.network)
        self.bar = tqdm(
            total=run.epochs * len(run.splits.train),
            initial=len(run.history) * len(run.splits.train),
            unit=" samples",
            unit_scale=True,
            leave=False,
            disable=self.quiet or None,  # None: only on a terminal
        )

    def after_step(self, run: "Run") -> None:
        self.bar.update(run.batch.size)

    def after_epoch(self, run: "Run") -> None:
        row = run.history[-1]
        validation = f"{row['validation_error']:.2%}" if "validation_error" in row else "-"
        self._say(
            *self.header,
            f"{len(run.history):5}  {row['loss']:8.4g}  {row['train_error']:11.2%}  "
            f"{validation:>16}  {row['samples'] / row['seconds']:9,.0f}",
        )
        self.header = []

    def close(self) -> None:
        self.bar.close()

    def _say(self, *lines: str) -> None:
        if not self.quiet:
            tqdm.write("\n".join(lines), file=sys.stderr)
