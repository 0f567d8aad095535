"""What differs between classification, where a picture has a class, and transcription, where a
line has a text."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module

from lenet.data.augment import Inputs, LineInputs
from lenet.data.dataset import Samples
from lenet.data.strips import Lines
from lenet.functional import NO_CHARACTER
from lenet.functional._texts import PADDING
from lenet.models import Network, Swept
from lenet.models.decoding import spelled
from lenet.models.swept import is_answer
from lenet.scoring import (
    CAUTIOUS,
    calibrate,
    confidence_to_accept,
    penalties_of,
    read_strips,
    share_wrong,
)
from lenet.training.batches import Batch, every_line, every_sample
from lenet.training.recipe import Recipe
from lenet.training.team import Team

SAMPLES_PER_READING = 8192  # reading a value makes the host wait for a GPU, so it is done seldom


class Guesses:
    """A network's answers to some pictures."""

    def __init__(self, samples: Samples, penalties: Tensor) -> None:
        self.samples, self.penalties = samples, penalties
        self.error = share_wrong(penalties, samples.labels)
        self.finite = bool(penalties.isfinite().all())

    def thresholds(self, held_out: bool) -> dict[str, float]:
        """When to reject. A run that holds out no samples has to judge by some that it learnt."""
        return calibrate(self.penalties)

    def metrics(self) -> dict[str, float]:
        """Besides the error."""
        return {}


class Classification:
    def __init__(self, network: Network) -> None:
        self.network = network

    def inputs(self, train: Samples) -> Inputs:
        return Inputs(train.pictures, self.network.retina, self.network.example(0).dtype)

    def batches(self, recipe: Recipe, train: Samples, epoch: int) -> Iterator[Batch]:
        return every_sample(recipe, train, self.network.retina, epoch)

    def mistakes(self, batches: Sequence[Batch], scores: Sequence[Tensor]) -> Tensor:
        """How many samples were wrong, in the batches that have a share."""
        truth = torch.cat([b.labels if b.share else b.labels * 0 + NO_CHARACTER for b in batches])
        guesses = self.network.penalties(torch.cat(list(scores))).argmin(1)
        return ((guesses != truth) & (truth != NO_CHARACTER)).sum()

    def monitored(self, train: Samples) -> Samples:
        """The training samples to look at, in a run that holds out none."""
        some = train[:2000]
        return some[some.labels != NO_CHARACTER]

    def score(self, samples: Samples, forward: Module | None = None) -> Guesses:
        """`forward` may run in the network's place: its accelerated twin."""
        return Guesses(samples, penalties_of(self.network, samples.pictures, forward))


class Readings:
    """A swept network's answers to some lines."""

    def __init__(self, network: Swept, lines: Lines) -> None:
        self.network, self.lines, self.truths = network, lines, lines.texts()
        found = read_strips(network, lines.pictures)
        self.texts = [list(text.spelling) for text in found]
        self.confidence = torch.tensor([text.probability for text in found], dtype=torch.float64)
        self.wrong = torch.tensor([a != b for a, b in zip(self.texts, self.truths, strict=True)])
        self.error = int(self.wrong.sum()) / len(lines)
        self.finite = bool(self.confidence.isfinite().all())
        self.answers = torch.tensor([is_answer(spelled(t, network.classes)) for t in self.texts])

    def thresholds(self, held_out: bool) -> dict[str, float]:
        confidence, wrong = self.confidence[self.answers], self.wrong[self.answers]
        return {"confidence": confidence_to_accept(confidence, wrong) if held_out else CAUTIOUS}

    def metrics(self) -> dict[str, float]:
        least = self.network.threshold
        accepted = self.wrong[self.answers & (self.confidence >= least)]
        return {
            "confidence": least,
            "accepted": len(accepted) / len(self.lines),
            "wrong_among_accepted": int(accepted.sum()) / max(1, len(accepted)),
        }


class Transcription:
    def __init__(self, network: Swept) -> None:
        self.network = network

    def inputs(self, train: Lines) -> LineInputs:
        return LineInputs(train.pictures, self.network.retina, self.network.example(0).dtype)

    def batches(self, recipe: Recipe, train: Lines, epoch: int) -> Iterator[Batch]:
        return every_line(recipe, train, epoch)

    def mistakes(self, batches: Sequence[Batch], scores: Sequence[Tensor]) -> Tensor:
        pairs = zip(batches, scores, strict=True)
        return torch.stack([misspelt(y, b.labels).sum() * bool(b.share) for b, y in pairs]).sum()

    def monitored(self, train: Lines) -> Lines:
        return train[:500]

    def score(self, samples: Lines, forward: Module | None = None) -> Readings:
        """Without the twin, which would make and check a plan for every single width."""
        return Readings(self.network, samples)


Scored = Guesses | Readings


def task_of(network: Network) -> Any:
    """A Classification or a Transcription, each of which takes its own kind of samples."""
    return Transcription(network) if isinstance(network, Swept) else Classification(network)


def misspelt(penalties: Tensor, labels: Tensor) -> Tensor:
    """(N,): whether the best path spells another text, for the running error of training.

    Unlike the decoder, it reads no value back from a GPU.
    """
    path, blank = penalties.argmin(2), penalties.shape[2] - 1
    begins = (path != blank) & (path != F.pad(path, (1, -1), value=blank))
    expected = F.pad(labels, (1, path.shape[1]), value=PADDING).gather(1, begins.cumsum(1))
    return (begins & (path != expected)).any(1) | (begins.sum(1) != (labels != PADDING).sum(1))


class Tally:
    """An epoch's loss and training error. `report` gets the mean loss of every few batches."""

    def __init__(self, task: Any, team: Team, steps: int, report: Callable[[float], None]) -> None:
        self.task, self.team, self.steps_left, self.report = task, team, steps, report
        self.samples, self.loss, self.mistakes = 0, 0.0, 0
        self.unread: list[tuple[Batch, Tensor, Tensor]] = []
        self.unread_samples = 0

    def add(self, batch: Batch, loss: Tensor, scores: Tensor) -> None:
        self.unread.append((batch, loss, scores))
        self.unread_samples += batch.size
        self.steps_left -= 1
        if self.unread_samples >= SAMPLES_PER_READING or self.steps_left == 0:
            self._read()

    def totals(self) -> dict[str, float]:
        if self.unread:
            self._read()
        means = {"loss": self.loss / self.samples, "train_error": self.mistakes / self.samples}
        return means | {"samples": self.samples}

    def _read(self) -> None:
        batches, losses, scores = zip(*self.unread, strict=True)
        stacked = torch.stack(losses)
        loss = float(stacked @ stacked.new_tensor([batch.size for batch in batches]))
        self.report(loss / self.unread_samples)
        self.mistakes += int(self.team.add_up(self.task.mistakes(batches, scores)))
        self.loss, self.samples = self.loss + loss, self.samples + self.unread_samples
        self.unread, self.unread_samples = [], 0
