"""The run's test samples, and which of them the network gets wrong."""

from dataclasses import dataclass

from lenet.data.dataset import Samples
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
    if dataset.classes != subject.network.classes:
        raise LenetError(f"the network's classes are not those of {dataset.source}")
    answers = penalties_of(subject.network, dataset.test.pictures).argmin(1)
    return Marked(dataset.test, (answers != dataset.test.labels).nonzero()[:, 0].tolist())
