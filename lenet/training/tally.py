"""An epoch's loss and training error, added up as it goes.

If the loss is not finite, the run ends, and the network gets back the weights of the epoch's start.
"""

import copy
import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from lenet import clock
from lenet.errors import LenetError
from lenet.training.batches import Batch
from lenet.wording import setting

if TYPE_CHECKING:
    from lenet.training.run import Run

SAMPLES_PER_READING = 8192  # reading a value makes the host wait for a GPU, so it is done seldom


class Tally:
    def __init__(self, run: "Run") -> None:
        self.run, self.started = run, clock.now()
        self.last_good = copy.deepcopy(run.network.state_dict())
        self.samples, self.loss, self.mistakes = 0, 0.0, 0.0
        self.unread: list[tuple[Batch, Tensor, Tensor]] = []
        self.unread_samples = 0

    def add(self, batch: Batch, loss: Tensor, scores: Tensor) -> None:
        self.unread.append((batch, loss, scores))
        self.unread_samples += batch.size
        if self.unread_samples >= SAMPLES_PER_READING or self.run.step % self.run.epoch_steps == 0:
            self._read()

    def totals(self) -> dict[str, float]:
        if self.unread:
            self._read()
        means = {"loss": self.loss / self.samples, "train_error": self.mistakes / self.samples}
        return means | {"samples": self.samples}

    def seconds(self) -> float:
        return clock.now() - self.started

    def require_finite(self, finite: bool) -> None:
        if not finite:
            self.run.network.load_state_dict(self.last_good)  # it may be the user's own Module
            done = len(self.run.history)
            remedy = self.run.backend.fault or f"Train again with a smaller {setting('lr')}"
            raise LenetError(
                f"the loss is not finite in epoch {done + 1}; the run keeps the checkpoint of "
                f"epoch {done}. {remedy}"
            )

    def _read(self) -> None:
        run, (batches, losses, scores) = self.run, zip(*self.unread, strict=True)
        stacked = torch.stack(losses)
        loss = float(stacked @ stacked.new_tensor([batch.size for batch in batches]))
        self.require_finite(math.isfinite(loss))
        self.mistakes += int(run.team.add_up(run.task.mistakes(batches, scores)))
        self.loss, self.samples = self.loss + loss, self.samples + self.unread_samples
        rate = float(run.optimizer.param_groups[0].get("lr") or 0)
        run.call("on_log", "train/loss", loss / self.unread_samples)
        run.call("on_log", "train/learning_rate", rate)
        self.unread, self.unread_samples = [], 0
