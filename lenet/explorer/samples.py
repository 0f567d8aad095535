"""The run's test samples, and which of them the network gets wrong."""

import copy
from dataclasses import dataclass

from lenet.data.dataset import Samples
from lenet.errors import LenetError
from lenet.explorer.subject import Subject
from lenet.models.tracing import TRACING
from lenet.scoring import penalties_of
from lenet.training.evaluation import evaluation_set


@dataclass(frozen=True)
class Marked:
    samples: Samples
    mistakes: list[int]


def mark_test_set(subject: Subject) -> Marked:
    with TRACING:  # a copy of its own, so that the pad can trace the network meanwhile
        network = copy.deepcopy(subject.network)
    try:
        samples = evaluation_set(network, subject.data, subject.label_column).samples
    except OSError as error:
        raise LenetError(f"{error.filename} cannot be read: {error.strerror}") from error
    answers = penalties_of(network, samples.pictures).argmin(1)
    return Marked(samples, (answers != samples.labels).nonzero()[:, 0].tolist())
