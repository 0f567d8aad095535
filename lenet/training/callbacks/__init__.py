"""Our own callbacks. A user's have the same hooks, each a method that takes the run.

console.py      the lines on the terminal
dashboard.py    TensorBoard: events.py writes its file, with figures.py and graph.py
folder.py       the run's folder, with its checkpoint and its metrics
"""

from typing import TYPE_CHECKING

from lenet.training.callbacks.console import Console
from lenet.training.callbacks.dashboard import Dashboard
from lenet.training.callbacks.folder import Saver

if TYPE_CHECKING:
    from lenet.training.run import Run

__all__ = ["HOOKS", "Console", "Dashboard", "PerceptronRule", "Saver"]

HOOKS = (
    *("before_training", "before_epoch", "after_backward", "after_step", "after_epoch"),
    *("after_training", "on_log"),  # the last also takes a name and a value
)


class PerceptronRule:
    """It stops when no sample falls short of the margin, which need never happen."""

    def after_epoch(self, run: "Run") -> None:
        if run.history[-1]["loss"] == 0:
            run.stop("every sample is beyond the margin")

    def after_training(self, run: "Run") -> None:
        inseparable = "some samples still fall short of the margin: they may not be separable"
        run.metrics["outcome"] = run.stopped or inseparable
