"""The learning rate over a run."""

import math
from bisect import bisect_right
from typing import Any

WARM_UP = 0.1  # of the run

# The paper's η relative to its first value, 5e-4, and the passes out of 20 at which it drops.
PAPER_RATES = (1, 0.4, 0.2, 0.1, 0.02)
PAPER_DROPS = (2 / 20, 5 / 20, 8 / 20, 12 / 20)


class Schedule:
    """Sets an optimiser's rates as a torch scheduler does. Those that it finds are the peaks.

    A group keeps its peak as `initial_lr` while the run lasts, so that a checkpoint has it.
    """

    def __init__(self, optimizer: Any, name: str, steps: int, done: int) -> None:
        self.optimizer, self.name, self.steps, self.done = optimizer, name, steps, done
        for group in optimizer.param_groups:
            if not (done and "initial_lr" in group):  # a resumed optimiser has its rate already
                group["initial_lr"] = group["lr"]
                group["lr"] = self._rate(group["initial_lr"], done)

    def step(self) -> None:
        for group in self.optimizer.param_groups:
            if "initial_lr" not in group:  # a callback has added the group
                group["initial_lr"] = group["lr"]
            elif group["lr"] != self._rate(group["initial_lr"], self.done):
                # A callback has set the rate, and the schedule goes on from there.
                group["initial_lr"] = group["lr"] / self._rate(1, self.done)
            group["lr"] = self._rate(group["initial_lr"], self.done + 1)
        self.done += 1

    def close(self) -> None:
        """Hands the optimiser back with the rates that it came with."""
        for group in self.optimizer.param_groups:
            group["lr"] = group.pop("initial_lr", group["lr"])

    def _rate(self, peak: float, done: int) -> float:
        """Each boosted net starts again."""
        return learning_rate(self.name, peak, (done % self.steps + 0.5) / self.steps)


def learning_rate(schedule: str, peak: float, progress: float) -> float:
    """The rate when the share `progress` of the run is done."""
    if schedule == "paper":
        return peak * PAPER_RATES[bisect_right(PAPER_DROPS, progress)]
    if progress < WARM_UP:
        return peak * progress / WARM_UP
    return peak * (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2
