"""The network on show, with what the page needs to know of its run."""

from dataclasses import dataclass
from pathlib import Path

from lenet import opening
from lenet.errors import LenetError
from lenet.models import BoostedLeNet4, Network, Swept, checkpoint
from lenet.models.objective import Objective
from lenet.models.wrapper import name_of, record_of, take_record
from lenet.training.recipes import reader
from lenet.training.resolve import LOSSES, kind_of_output


@dataclass(frozen=True)
class Subject:
    network: Network
    smallest_wins: bool
    objective: Objective  # the run's loss, less any weight penalty: where δ starts
    run: str
    note: str = ""
    data: str | None = None  # where the run's data set is now, if it has moved
    label_column: str | None = None


def open_subject(
    run: checkpoint.RunPath,
    data: str | None = None,
    model: str | None = None,
    label_column: str | None = None,
) -> Subject:
    network, _ = opening.read(run, model, data, label_column)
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
