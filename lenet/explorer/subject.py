"""The network on show, with what the page needs to know of its run and its test set."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lenet.data.dataset import Samples
from lenet.errors import LenetError
from lenet.models import BoostedLeNet4, Network, Swept, checkpoint
from lenet.models.objective import Objective
from lenet.models.tracing import TRACING
from lenet.models.wrapper import name_of, record_of, take_record
from lenet.scoring import penalties_of
from lenet.training.evaluation import evaluation_set
from lenet.training.recipes import reader
from lenet.training.settings import LOSSES, kind_of_output


@dataclass(frozen=True)
class Subject:
    network: Network
    smallest_wins: bool
    objective: Objective  # the run's loss, less any weight penalty: where δ starts
    run: str
    note: str = ""
    data: str | None = None  # where the run's data set is now, if it has moved
    label_column: str | None = None
    # Whose code the view of one convolution runs, at this stride and padding.
    about_convolution: Callable[[int, int], str] = lambda stride, padding: ""


def open_subject(
    run: checkpoint.RunPath,
    data: str | None = None,
    model: str | None = None,
    label_column: str | None = None,
) -> Subject:
    network, _ = checkpoint.read(run, model, data, label_column)
    if isinstance(network, Swept):
        raise LenetError(
            f"{run} holds a {name_of(network)}, which reads whole lines, and the page shows one "
            "character; give the run of a classifier, or none"
        )
    note, objective = "", network.objective
    if isinstance(network, BoostedLeNet4):
        note = "This is net 1 of a boosted LeNet-4: the answers and mistakes shown are its alone."
        take_record(network.net1, record_of(network))
        network = network.net1
    network.float().requires_grad_()  # the page shows the gradients of frozen layers too
    if objective is None:  # weights alone, as the bundled ones are, or a loss of the user's
        objective = Objective(
            LOSSES[kind_of_output(network)][0], reader.temperature, reader.rubbish
        )
    name = "the bundled weights" if run is None else str(Path(run))
    return Subject(network, network.smallest_wins, objective, name, note, data, label_column)


def mark_test_set(subject: Subject) -> tuple[Samples, list[int]]:
    """The samples, and the places of those that the network gets wrong."""
    with TRACING:  # a copy of its own, so that the pad can trace the network meanwhile
        network = copy.deepcopy(subject.network)
    try:
        samples = evaluation_set(network, subject.data, subject.label_column).samples
    except OSError as error:
        raise LenetError(f"{error.filename} cannot be read: {error.strerror}") from error
    answers = penalties_of(network, samples.pictures).argmin(1)
    return samples, (answers != samples.labels).nonzero()[:, 0].tolist()
