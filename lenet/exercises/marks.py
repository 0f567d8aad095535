"""Marking a folder. The students' code runs in another process, so it can end only its own step."""

import json
import logging
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from lenet.errors import LenetError
from lenet.exercises.steps import Added, Additions, Exercise, Numbers, steps_at

OK, BLANK, FAILED = "ok", "blank", "FAILED"
SECONDS = 10  # for one step; a right answer takes a small part of one

# pytest cuts a long value out of a failed assertion, but shows what was logged.
LOG = logging.getLogger(__name__)
LOG.addHandler(logging.NullHandler())


class Failure(NamedTuple):
    finding: str
    causes: dict[str, str]  # for each wrong result, by its name; "" where none is known
    shown: dict[str, Any]  # the example, and both answers
    only_wrong: bool = False


@dataclass(frozen=True)
class Mark:
    file: str
    state: str
    finding: str = ""
    details: list[str] = field(default_factory=list)
    only_wrong: bool = False  # it fails, but it runs by the rules and so can be trained with


@dataclass(frozen=True, repr=False)
class Marks:
    """One point for each step. True if every step passes."""

    steps: list[Mark]

    def __bool__(self) -> bool:
        return self.score == len(self.steps)

    @property
    def score(self) -> int:
        return sum(mark.state == OK for mark in self.steps)

    def __repr__(self) -> str:
        lines, width = [], max(len(mark.file) for mark in self.steps)
        for mark in self.steps:
            lines.append(f"{mark.file:{width}}  {mark.state:6}  {mark.finding}".rstrip())
            lines += [f"    {line}" for line in mark.details]
        return "\n".join([*lines, f"{self.score} of {len(self.steps)} steps pass"])

    def gradescope(self) -> dict[str, Any]:
        """What Gradescope's results.json holds."""
        tests = [
            {
                "name": mark.file,
                "score": int(mark.state == OK),
                "max_score": 1,
                "status": "passed" if mark.state == OK else "failed",
                "output": "\n".join([mark.finding or mark.state, *mark.details]),
            }
            for mark in self.steps
        ]
        return {"score": self.score, "max_score": len(tests), "tests": tests}


def mark(
    target: str | os.PathLike[str],
    seconds: float = SECONDS,
    steps: Numbers = None,
    add: Additions | None = None,
) -> Marks:
    """Mark a folder of exercises, or one of its files. A step fails if it runs for `seconds`.

    `steps` and `add` are as for `write`. With neither, the folder says which steps there are, and
    an added one is marked by the forward pass and the example in the student's own file.
    """
    marks = marks_of(*steps_at(Path(target), steps, add), seconds)
    if failures := [mark for mark in marks if mark.state == FAILED]:
        LOG.warning("%s", Marks(failures))
    return Marks(marks)


def marks_of(folder: Path, steps: Sequence[Exercise | Added], seconds: float) -> list[Mark]:
    marks: list[Mark] = []
    while len(marks) < len(steps):
        marks += _until_one_ends_the_process(folder.resolve(), steps[len(marks) :], seconds)
    return marks


def is_blank(error: LenetError) -> bool:
    """A blank step raises a bare NotImplementedError; torch's own have a message."""
    return isinstance(error.__cause__, NotImplementedError) and not error.__cause__.args


def listed(names: Sequence[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def are_wrong(names: Sequence[str]) -> str:
    return f"{listed(names)} {'is' if len(names) == 1 else 'are'} wrong"


def _until_one_ends_the_process(
    folder: Path, steps: Sequence[Exercise | Added], seconds: float
) -> list[Mark]:
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        results, stack = Path(scratch, "results"), Path(scratch, "stack")
        arguments = [folder, results, stack, seconds]
        worker = subprocess.run(
            [sys.executable, "-P", "-m", "lenet.exercises.marking", *map(str, arguments)],
            input=pickle.dumps(steps),
            capture_output=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        if not results.exists():
            last_words = worker.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise LenetError(f"the marker did not start ({last_words}); check that torch imports")
        marks = [Mark(**json.loads(line)) for line in results.read_text("ascii").splitlines()]
        if len(marks) < len(steps):
            dump = stack.read_text("ascii", errors="replace")
            marks.append(_ended(steps[len(marks)].file, dump, worker.returncode, seconds))
    return marks


def _ended(file: str, stack: str, status: int, seconds: float) -> Mark:
    """`stack` is where the process stood, as `faulthandler` wrote it."""
    line = re.search(rf'({re.escape(file)}|\b\d\d_\w+\.py)", line (\d+)', stack)
    where = f" at line {line[2]}" if line else ""
    if line and line[1] != file:
        where += f" of {line[1]}"
    if stack.startswith("Timeout"):
        return Mark(file, FAILED, f"stopped{where} after {seconds:g} s; look for an endless loop")
    return Mark(
        file, FAILED, f"it ended Python{where}, with status {status}; raise or return instead"
    )
