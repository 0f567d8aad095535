"""The run's test samples, and which of them the network gets wrong."""

from dataclasses import dataclass

from lenet.data.dataset import Samples
from lenet.data.matching import matched
from lenet.data.sources import open_dataset
from lenet.errors import LenetError
from lenet.explorer.subject import Subject
from lenet.training.evaluation import penalties_of


@dataclass(frozen=True)
class Marked:
    samples: Samples
    mistakes: list[int]


def mark_test_set(subject: Subject) -> Marked:
    try:
        dataset = open_dataset(subject.recipe.data)
    except OSError as error:
        raise LenetError(f"{subject.recipe.data} cannot be read: {error.strerror}") from error
    if not len(dataset.test):
        raise LenetError(f"{dataset.source} has no test samples")
    samples, _ = matched(dataset.test, dataset, subject.network)
    answers = penalties_of(subject.network, samples.pictures).argmin(1)
    return Marked(samples, (answers != samples.labels).nonzero()[:, 0].tolist())
