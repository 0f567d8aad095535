"""The check of a user's own Function, on each of its examples, as `lenet gradcheck` prints it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lenet.checking.loading import examples_of, function_in, importing_from, in_float64, is_function
from lenet.checking.second import REFUSED, RIGHT, WRONG, Second, second_derivatives
from lenet.checking.trial import Trial
from lenet.checking.verdict import Verdict, check
from lenet.errors import LenetError

Row = tuple[str, str, str, str]  # what was checked, the result, the finding and its cause

ENDINGS = {  # the worst first
    WRONG: "but its second derivatives are wrong",
    REFUSED: "but it has no second derivatives",
    RIGHT: "and so do its second derivatives",
}


@dataclass(frozen=True, repr=False)
class Report:
    passed: bool  # the first derivatives
    second_derivatives: str | None  # "right", "wrong" or "refused"; None unless the first pass
    text: str

    def __repr__(self) -> str:
        return self.text


def gradcheck(function: Any) -> Report:
    """Check a `torch.autograd.Function` that has a static `example()`, in float64."""
    if not is_function(function):
        raise LenetError(f"{function!r} is no torch.autograd.Function; give the class itself")
    lines, states = [], set()
    with in_float64():
        examples = examples_of(function)
        for number, example in enumerate(examples, 1):
            heading = [f"example {number} of {len(examples)}"] * (len(examples) > 1)
            try:
                rows, state = _check(Trial(function, example))
            except LenetError as error:
                raise LenetError(": ".join([*heading, str(error)])) from error.__cause__
            lines += [*heading, *table(rows)]
            states.add(state)
    if None in states:
        return Report(False, None, "\n".join([*lines, f"{function.__name__} fails, in float64"]))
    worst = next(state for state in ENDINGS if state in states)
    ending = f"{function.__name__} passes, in float64, {ENDINGS[worst]}"
    return Report(True, worst, "\n".join([*lines, ending]))


def gradcheck_file(target: str) -> Report:
    """The same for the Function that `FILE.py:Class` names."""
    file, colon, name = target.rpartition(":")
    if not (file and colon and name.isidentifier()):
        raise LenetError(f"{target} names no Function; write it as FILE.py:Class")
    with importing_from(Path(file).parent), in_float64():
        return gradcheck(function_in(Path(file), name))


def _check(trial: Trial) -> tuple[list[Row], str | None]:
    verdicts = check(trial)
    rows = [row_of(verdict, trial) for verdict in verdicts]
    if not all(verdict.passed for verdict in verdicts):
        return rows, None
    second = second_derivatives(trial)
    return rows + rows_of_second(second), second.state


def row_of(verdict: Verdict, trial: Trial) -> Row:
    label = f"{trial.names[verdict.position]} {tuple(trial.arguments[verdict.position].shape)}"
    return label, "ok" if verdict.passed else "FAILED", verdict.finding, verdict.cause


def rows_of_second(second: Second) -> list[Row]:
    result = "wrong" if second.state == WRONG else "none"
    return [] if second.state == RIGHT else [("second order", result, second.finding, second.cause)]


def table(rows: list[Row]) -> list[str]:
    lines, width = [], max((len(row[0]) for row in rows), default=0)
    for label, result, finding, cause in rows:
        lines.append(f"{label:{width}}  {result:6}  {finding}")
        if cause:
            lines.append(f"{'':{width + 10}}{cause}")
    return lines
