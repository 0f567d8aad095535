"""A course in backpropagation: write each backward pass yourself, have it marked, train with it.

steps.py, steps.toml       what each step asks for
examples.py                the inputs that it is marked on
sheets.py, source.py       the files that are handed out, cut from our source or a teacher's
marks.py                   marking a folder, in a process of its own
marking.py                 marking one step: a Function
networks.py, graphs.py     and those of plain functions
mistakes/                  the usual mistakes in each step, which the checker is given to name
rules.py                   failing a backward pass that is borrowed or estimated, or breaks in use
stand_ins.py               our layers, running the student's Functions
finale.py                  training on the student's engine, with no autograd
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lenet.exercises.marks import mark
from lenet.exercises.sheets import autograder, write

if TYPE_CHECKING:
    from lenet.exercises.finale import train
    from lenet.exercises.stand_ins import using

__all__ = ["autograder", "mark", "train", "using", "write"]


def __getattr__(name: str) -> Any:
    """Only these need torch, which is slow to import."""
    if home := {"train": "finale", "using": "stand_ins"}.get(name):
        return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
