"""What some optimisers, losses and schedulers need done as a run goes on."""

import math
from itertools import islice

import torch

from lenet.errors import LenetError
from lenet.training.curvature import curvature
from lenet.training.state import RunState

CURVATURE_SAMPLES = 500
FEW = 50  # updates
DEAD = 1e-3  # of the highest rate so far; a network learns next to nothing below it


class Curvature:
    """Gives Levenberg-Marquardt its curvature before every pass, and each batch's size."""

    def before_epoch(self, run: RunState) -> None:
        optimizer, recipe = run.optimizer, run.recipe
        first = islice(run.batches(), math.ceil(CURVATURE_SAMPLES / recipe.batch_size))
        x = torch.cat([run.inputs(batch.indices, batch.warps) for batch in first])
        h = curvature(run.network, x[:CURVATURE_SAMPLES], recipe.temperature)
        gains = torch.cat([optimizer.set_curvature(θ, h[θ]).flatten() for θ in h])
        for tag, gain in zip(("steps/smallest", "steps/largest"), gains.aminmax(), strict=True):
            run.call("on_log", tag, optimizer.param_groups[0]["lr"] * float(gain))

    def after_backward(self, run: RunState) -> None:
        run.optimizer.samples = run.batch.size


class PerceptronRule:
    """It stops when no sample falls short of the margin, which need never happen."""

    def after_epoch(self, run: RunState) -> None:
        if run.history[-1]["loss"] == 0:
            run.stop("every sample is beyond the margin")

    def after_training(self, run: RunState) -> None:
        inseparable = "some samples still fall short of the margin: they may not be separable"
        run.metrics["outcome"] = run.stopped or inseparable


class DeadRate:
    """Refuses a user's scheduler that kills the rate early, as one that counts epochs does.

    Early is within the first epoch, or within the first few updates if the epochs are very short.
    A cycle's rate comes near zero too, so it counts as dead only after a tenth of an epoch there.
    """

    highest, last_alive = 0.0, 0  # a rate, and a step

    def before_training(self, run: RunState) -> None:
        self.after_step(run)

    def after_step(self, run: RunState) -> None:
        if self.last_alive >= max(run.epoch_steps, min(FEW, run.epochs * run.epoch_steps / 4)):
            return
        rate = max(float(group["lr"]) for group in run.optimizer.param_groups)
        self.highest = max(self.highest, rate)
        if rate >= DEAD * self.highest:
            self.last_alive = run.step
        elif run.step - self.last_alive > max(4, run.epoch_steps / 10):
            raise LenetError(
                f"your {type(run.scheduler).__name__} took the rate from {self.highest:.2g} to "
                f"{rate:.2g} in {run.step} updates, as it is stepped after each, and an epoch has "
                f"{run.epoch_steps}; count its periods in updates, or leave scheduler= out and "
                "step it in a callback's after_epoch"
            )
