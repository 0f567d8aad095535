"""What a checkpoint keeps of a run, besides the model and the recipe."""

from dataclasses import dataclass, field

from torch import Tensor


@dataclass
class State:
    fingerprint: int  # of the training samples
    plain: bool  # the user asked for no kernels
    backends: list[str] = field(default_factory=list)  # that have run it; none until it begins
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each epoch done
    optimizer: dict[str, Tensor] = field(default_factory=dict)
    stopped: str = ""  # why the run ended before its last epoch, if it did
