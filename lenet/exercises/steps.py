"""The steps of the course, which steps.toml lists, and choosing among them."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lenet.errors import LenetError
from lenet.user_code import function_named

Numbers = str | int | Iterable[int] | None  # such as "1-4,7" or range(1, 5)
Additions = str | Iterable[str]  # each is FILE.py:Class


@dataclass(frozen=True)
class Exercise:
    name: str
    title: str
    source: str  # MODULE.Class under lenet.functional, or backprop.MODULE[.Class]
    blanks: str  # of a class, the gradients that the student must return; of a module, functions
    section: str  # of docs/backprop.md
    task: str  # what it is marked on
    hint: str
    tools: Sequence[str] = field(default=(), hash=False)  # [MODULE.]name of each helper it gives
    needs: Sequence[int] = field(default=(), hash=False)  # the steps whose Functions it imports

    @property
    def number(self) -> int:
        return STEPS.index(self) + 1

    @property
    def file(self) -> str:
        return f"{self.number:02}_{self.name}.py"

    @property
    def function(self) -> str:
        """The class, or "" if the step is a module of plain functions."""
        name = self.source.rpartition(".")[2]
        return name if name[0].isupper() else ""

    @property
    def module(self) -> str:
        package = "lenet" if self.source.startswith("backprop.") else "lenet.functional"
        return f"{package}.{self.source.removesuffix(f'.{self.function}')}"


@dataclass(frozen=True)
class Added:
    """A step made from a teacher's Function. It has no number, so the order of adding is free."""

    origin: Path  # the file whose forward and example it is marked by
    function: str
    blanks = ""
    needs = ()

    @property
    def file(self) -> str:
        return f"extra_{self.function}.py"

    @property
    def title(self) -> str:
        return self.function


TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
STEPS = tuple(Exercise(**entry) for entry in TABLE["step"])
LAYERS = STEPS[24].needs  # the steps of which LeNet-5 and its loss are made


def numbered(numbers: Numbers) -> list[Exercise]:
    """In the course's order. None is the whole course, and "none" no step of it."""
    if numbers is None:
        return list(STEPS)
    text = str(numbers) if isinstance(numbers, str | int) else ",".join(map(str, numbers)) or "none"
    steps: set[Exercise] = set()
    for part in text.split(",") if text != "none" else ():
        ends = re.fullmatch(r" *(\d{1,3})(?: *- *(\d{1,3}))? *", part)
        first, last = (int(ends[1]), int(ends[2] or ends[1])) if ends else (0, 0)
        if not 1 <= first <= last <= len(STEPS):
            raise LenetError(
                f"{part.strip()!r} names no steps; give numbers from 1 to {len(STEPS)}, as in 1-4,7"
            )
        steps.update(STEPS[first - 1 : last])
    return [step for step in STEPS if step in steps]


def chosen(numbers: Numbers, additions: Additions) -> list[Exercise | Added]:
    added: dict[str, Added] = {}
    for text in [additions] if isinstance(additions, str) else additions:
        file, name = function_named(text)
        step = Added(file.resolve(), name)
        if added.setdefault(name, step) != step:
            raise LenetError(f"two added Functions are called {name}; rename one")
    steps: list[Exercise | Added] = [*numbered(numbers), *added.values()]
    if not steps:
        raise LenetError("no step is chosen; give some steps, or add a Function")
    return steps


def with_needs(steps: list[Exercise | Added]) -> list[Exercise | Added]:
    needs = {number for step in steps for number in step.needs}
    ours = [step for step in STEPS if step in steps or step.number in needs]
    return [*ours, *(step for step in steps if isinstance(step, Added))]


def held(target: Path) -> list[Exercise | Added]:
    """The steps in a folder, or the one that a file is. An added one is its own origin."""
    steps: list[Exercise | Added] = []
    for file in filter(Path.is_file, sorted(target.glob("*.py")) or [target]):
        steps += [step for step in STEPS if step.file == file.name]
        if file.match("extra_*.py") and b"autograd.Function" in file.read_bytes():
            steps.append(Added(file.resolve(), file.stem.removeprefix("extra_")))
    return steps


def steps_at(
    target: Path, numbers: Numbers = None, additions: Additions | None = None
) -> tuple[Path, list[Exercise | Added]]:
    """The folder, and its steps. With no `numbers`, those are the ones that it holds or that its
    README lists, so that a lost file is missed. `target` may be one step's file."""
    if not (present := held(target)):
        raise LenetError(
            f"{target} holds no exercises, such as {STEPS[0].file}; give the folder that "
            "`lenet exercises` wrote"
        )
    if target.is_file():
        given = chosen(None, additions or ())
        return target.parent, [step for step in given if step.file == target.name] or present
    if numbers is None:
        readme = target / "README.md"
        text = readme.read_text("utf-8", errors="replace") if readme.is_file() else ""
        numbers = [step.number for step in STEPS if step in present or f"| `{step.file}` |" in text]
        if additions is None:
            return target, [*numbered(numbers), *(s for s in present if isinstance(s, Added))]
    return target, chosen(numbers, additions or ())
