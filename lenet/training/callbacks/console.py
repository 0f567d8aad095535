"""A run's progress, on stderr."""

import sys

from tqdm import tqdm

from lenet.models.tracing import warn_of_chance
from lenet.models.wrapper import name_of
from lenet.training.state import RunState

HEADER = "epoch      loss  train error  validation error  samples/s"


class Console:
    def __init__(self, quiet: bool) -> None:
        self.quiet, self.bar, self.header = quiet, tqdm(disable=True), [HEADER]

    def before_training(self, run: RunState) -> None:
        parameters, recipe = list(run.network.parameters()), run.recipe
        size = f"{sum(p.numel() for p in parameters):,} parameters"
        if frozen := sum(p.numel() for p in parameters if not p.requires_grad):
            size += f" ({frozen:,} frozen)"
        epochs = "1 epoch" if run.epochs == 1 else f"{run.epochs:,} epochs"
        self._say(
            f"{name_of(run.network)}, {size}, on {parameters[0].device} with {run.backend.words}",
            f"Loss {recipe.loss}, {recipe.optimizer} at a rate of {recipe.lr:g}, "
            f"{epochs} in batches of {recipe.batch_size:,}",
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

    def after_step(self, run: RunState) -> None:
        self.bar.update(run.batch.size)

    def after_epoch(self, run: RunState) -> None:
        if not run.reports:
            return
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
