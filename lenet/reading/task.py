"""The task of reading whole lines, as training, the dashboard and the export see it.

A swept network names this module. Each function in `__all__` then takes the place of the core's
function of that name, which is marked `@by_task`.
"""

from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torch.nn import Module

from lenet.data.retina import brighten
from lenet.export import Interface
from lenet.functional._texts import PADDING
from lenet.models.swept import Swept, is_answer
from lenet.reading.decoding import read_strips, spelled
from lenet.reading.distortion import LineInputs, every_line
from lenet.reading.setup import samples_again, samples_to_test, set_up
from lenet.reading.strips import HEIGHT, Lines, Strips
from lenet.training.batches import Batch
from lenet.training.callbacks import figures
from lenet.training.recipe import Recipe

__all__ = [
    "interface_of",
    "of_answers",
    "of_data",
    "samples_again",
    "samples_to_test",
    "set_up",
    "task_of",
]

# Of the accepted lines, the share that may be wrong: as expected, and a standard deviation above.
EXPECTED_WRONG, MOST_WRONG = 0.025, 0.05
MOST_FITTED = 5000  # lines; plenty to fit two parameters
LEAST, CAUTIOUS = 0.5, 0.99  # the lowest threshold on confidence, and the one without evidence
DRAWN_LINES, DRAWN_COLUMNS = 6, 300  # at most, on the dashboard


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
        """How many lines were wrong, in the batches that have a share."""
        pairs = zip(batches, scores, strict=True)
        counts = (misspelt(y, batch.labels).sum() for batch, y in pairs if batch.share)
        return sum(counts, scores[0].new_zeros((), dtype=torch.int64))

    def monitored(self, train: Lines) -> Lines:
        return train[:500]

    def score(self, samples: Lines, forward: Module | None = None) -> Readings:
        """Without the twin, which would make and check a plan for every single width."""
        return Readings(self.network, samples)


def task_of(network: Swept) -> Transcription:
    return Transcription(network)


def misspelt(penalties: Tensor, labels: Tensor) -> Tensor:
    """(N,): whether the best path spells another text, for the running error of training.

    Unlike the decoder, it reads no value back from a GPU.
    """
    path, blank = penalties.argmin(2), penalties.shape[2] - 1
    begins = (path != blank) & (path != F.pad(path, (1, -1), value=blank))
    expected = F.pad(labels, (1, path.shape[1]), value=PADDING).gather(1, begins.cumsum(1))
    return (begins & (path != expected)).any(1) | (begins.sum(1) != (labels != PADDING).sum(1))


def confidence_to_accept(confidence: Tensor, wrong: Tensor) -> float:
    """The lowest threshold that keeps few of the accepted wrong, from lines not trained on.

    A count of the few mistakes above a threshold would swing with each one. So all the lines fit a
    curve, logit P(wrong) = b − a · logit(confidence), and each (a, b) of a grid counts as much as
    it is likely. The fewer the lines, the more the curves differ, and the higher the threshold.
    """
    confidence, order = confidence[:MOST_FITTED].double().sort(descending=True)
    a, b = torch.cartesian_prod(torch.linspace(0, 1.5, 31), torch.linspace(-4, 4, 41)).T
    odds = b[:, None] - a[:, None] * confidence.logit(1e-7).float()
    prior = -(((a - 0.6) / 0.3) ** 2 + b**2) / 2  # networks are surer than they should be: a < 1
    weights = (prior + F.logsigmoid(odds.where(wrong[order], -odds)).sum(1)).softmax(0)
    shares = odds.sigmoid().cumsum(1) / torch.arange(1, len(order) + 1)  # wrong among the first n
    mean = weights @ shares
    deviation = (weights @ (shares - mean).square()).sqrt()
    safe = confidence[(mean <= EXPECTED_WRONG) & (mean + deviation <= MOST_WRONG)]
    return max(LEAST, float(safe[-1])) if len(safe) else max([CAUTIOUS, *confidence[:1].tolist()])


def of_data(network: Swept, train: Lines) -> Image.Image:
    some = train[:DRAWN_LINES]
    return _drawn(some.pictures, [spelled(text, network.classes) for text in some.texts()])


def of_answers(network: Swept, scored: Readings) -> dict[str, Image.Image]:
    """The wrong readings that the network was surest of, and its layers on the start of a line."""
    surest = scored.confidence.argsort(descending=True)
    worst, classes = surest[scored.wrong[surest]][:DRAWN_LINES], network.classes
    captions = [
        figures.verdict(spelled(scored.truths[n], classes), spelled(scored.texts[n], classes))
        for n in worst.tolist()
    ]
    x = brighten(scored.lines.pictures[:1].pictures(64).float(), network.retina)
    mistakes = _drawn(scored.lines.pictures[worst], captions)
    return {"results/worst_mistakes": mistakes} | figures.of_layers(network, x)


def _drawn(lines: Strips, captions: Sequence[str]) -> Image.Image:
    width = min(max([3 * HEIGHT, *lines.widths.tolist()]), DRAWN_COLUMNS)
    tiles = lines.pictures(width).cpu().expand(-1, 3, -1, -1).permute(0, 2, 3, 1)
    return figures.sheet(tiles, captions)


def interface_of(network: Swept) -> Interface:
    channels, rows, _ = network.retina.shape
    return Interface(
        example=network.example().repeat(1, 1, 1, 3),
        free_axes={0: "batch", 3: "width"},
        input_shape=f"(batch, {channels}, {rows}, width)",
        input_in_words="Take a line as lenet.pictures.strip.strip_of gives it",
        scores_shape=f"(batch, width // {network.stride}, {len(network.classes) + 1})",
        scores_in_words="one for each class and last the blank, at each position",
    )
