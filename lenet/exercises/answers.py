"""A student's file of plain functions, and whether what they return is right."""

import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lenet.errors import LenetError
from lenet.exercises.by_hand import ByHand
from lenet.exercises.sheets import tools_of
from lenet.exercises.steps import STEPS, Exercise
from lenet.user_code import call, run_file


class Answer:
    """The folder must be on the path, since one step imports others."""

    def __init__(self, step: Exercise, file: Path) -> None:
        self.file, self.tools = file, tools_of(step)
        for other in (file.with_name(STEPS[number - 1].file) for number in step.needs):
            if not other.is_file():
                raise LenetError(f"it uses {other.name}, which is missing; put that beside it")
            sys.modules.pop(other.stem, None)  # it may be another folder's, or an older edit
        self.names = call(file.name, str(file), run_file, file)

    def __getitem__(self, name: str) -> Any:
        if name not in self.names:
            raise LenetError(f"{self.file.name} has no {name}; keep the names that it came with")
        return self.names[name]

    def call(self, name: str, *arguments: Any) -> Any:
        with ByHand(self.tools, name):
            return call(name, str(self.file), self[name], *arguments)


def agrees(found: Any, right: Tensor, tolerance: float = 1e-5) -> bool:
    """A Python number will do for a tensor of no axes."""
    found = torch.tensor(found) if isinstance(found, int | float) else found
    if not isinstance(found, Tensor) or found.shape != right.shape:
        return False
    return bool((found - right).abs().max() <= tolerance * right.abs().max())
