"""The files that are handed out: for a student, our own code or a teacher's with the backward pass
taken out; for a teacher, an autograder."""

import ast
import os
import re
import shlex
import textwrap
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from lenet.errors import LenetError
from lenet.exercises.marks import OK, listed, marks_of
from lenet.exercises.source import METHODS, Excerpt, Module, module
from lenet.exercises.steps import STEPS, Added, Additions, Exercise, Numbers, chosen, with_needs
from lenet.wording import command

# The short route: the steps to write, what then trains on them alone, and the command for that.
ROUTE = (
    ((1, 2, 16), "a network of one hidden layer", "train --recipe mlp --epochs 2 --layers"),
    ((4, 5, 6, 9, 11, 12, 13, 17, 18), "LeNet-5", "train --epochs 1 --layers"),
    ((23, 24, 25, 26), "LeNet-5 with no autograd, on your engine", "exercises --train"),
)
README = """\
# Backpropagation by hand

Each file holds a forward pass, a task, a hint, and a gap for your code. A layer's `backward`
receives δ, the gradient of the loss at the layer's output, and returns the gradient at each input.
Rename δ if your keyboard lacks it; the marks call it `delta`.

    lenet gradcheck .               mark every step
    lenet gradcheck {first:15} mark one
    lenet train --layers .          train LeNet-5 on your Functions, and lenet's for blank steps
    lenet explore --layers .        watch them in the browser

{route}

Use torch's forward operations, such as `@`, `sum`, `flip` and `F.conv2d`, or plain loops. A
backward that calls autograd, one of torch's backward kernels (`conv_transpose2d` and `max_unpool2d`
among them) or lenet's finished layers earns nothing, and nor does one that estimates the gradient
by finite differences. What you print is shown when a step fails.

The derivations are in lenet's `docs/backprop.md`. The answers to the numbered steps are public:
`lenet exercises --solved` writes them.

| File | Step |
|---|---|
{steps}
"""
RULES = """
Rules: δ is the gradient of the loss at the output, and each gradient that you return has the shape
of its input. Work it out with torch's forward operations or loops, not with autograd, a backward
kernel such as conv_transpose2d, or finite differences. Change neither δ nor a saved tensor in
place. Tensors may be float32 or float64, and need not be contiguous, so prefer reshape to view.
forward may run again before backward, so keep nothing outside ctx."""
SETUP = """\
#!/usr/bin/env bash
# The image's Python may be older than lenet needs, so it only installs uv, which fetches another.
set -euo pipefail
cd "${AUTOGRADER:-/autograder}/source"
python3 -m pip install --target tools uv
tools/bin/uv venv --python 3.12 venv
tools/bin/uv pip install --python venv --compile-bytecode --torch-backend cpu torch numpy scipy
venv/bin/python -c "import lenet.exercises.marking"
"""
RUN = """\
#!/usr/bin/env bash
cd "${{AUTOGRADER:-/autograder}}/source"
venv/bin/python -m lenet gradcheck ../submission --json {options} > ../results/results.json
test -s ../results/results.json  # the marker's own status is 1 if any step fails
"""


def write(
    folder: str | os.PathLike[str], solved: bool = False, steps: Numbers = None, add: Additions = ()
) -> list[Path]:
    """Write the exercises that the folder lacks, and return their paths. Nothing is overwritten.

    `steps` chooses a part of the course, such as "1-4,7". Each "FILE.py:Class" in `add` is a step.
    """
    folder, course = Path(folder), with_needs(chosen(steps, add))
    sheets = {folder / name: text for name, text in sheets_of(course, solved).items()}
    for path, text in sheets.items():
        if solved and path.exists() and path.read_text("utf-8", errors="replace") != text:
            raise LenetError(f"{path} may hold someone's work; write the answers to a new folder")
    rows = "\n".join(f"| `{step.file}` | {step.title} |" for step in course)
    readme = README.format(first=course[0].file, steps=rows, route=route_through(course, "."))
    files = sheets | {folder / "README.md": readme}
    missing = {path: text for path, text in files.items() if not os.path.lexists(path)}
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in missing.items():
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    return [path for path in missing if path in sheets]


def autograder(file: str | os.PathLike[str], steps: Numbers = None, add: Additions = ()) -> None:
    """Write a zip file for Gradescope, which brings lenet's marker and its own Python to mark these
    steps. It holds an added step's blank, not its answer."""
    course, package = chosen(steps, add), Path(__file__).parents[1]
    if os.path.lexists(file):
        raise LenetError(f"{file} exists; remove it, or give another name")
    numbers = ",".join(str(step.number) for step in course if isinstance(step, Exercise))
    added: list[Exercise | Added] = [step for step in course if isinstance(step, Added)]
    options = ["--steps", numbers or "none", *(f"--add={s.file}:{s.function}" for s in added)]
    scripts = {"setup.sh": SETUP, "run_autograder": RUN.format(options=shlex.join(options))}
    files = scripts | sheets_of(added, solved=False)
    with ZipFile(file, "x", ZIP_DEFLATED) as archive:
        for name, text in files.items():
            entry = ZipInfo(name)
            entry.external_attr = 0o100755 << 16  # a file that may be run
            archive.writestr(entry, text)
        for source in sorted(package.rglob("*")):
            if source.suffix in (".py", ".json", ".toml"):
                archive.write(source, source.relative_to(package.parent))


def route_through(course: list[Exercise | Added], folder: str) -> str:
    """The short route, as far as the course has its steps."""
    lines = []
    for numbers, network, words in ROUTE:
        if any(STEPS[number - 1] not in course for number in numbers):
            break
        lines.append(f"  Steps {listed([str(number) for number in numbers])} train {network}:")
        lines.append(f"      {command('lenet', *words.split(), folder)}")
    if not lines:
        return "Take the steps in order."
    return "\n".join(["The short route, for which the other steps can wait:", *lines])


def sheets_of(course: list[Exercise | Added], solved: bool) -> dict[str, str]:
    """By file name. An added step is refused unless the teacher's own answer passes once it is cut
    out: on its own, as a student marks it, and then against the teacher's file."""
    added = [step for step in course if isinstance(step, Added)]
    with TemporaryDirectory() as folder:
        alone = [replace(step, origin=Path(folder, step.file)) for step in added]
        for step, cut in zip(added, alone, strict=True):
            cut.origin.write_text(sheet(step, solved=True), "utf-8")
        marks = marks_of(Path(folder), [*alone, *added], seconds=60)
    for step, mark in zip(added * 2, marks, strict=True):
        if mark.state != OK:
            raise LenetError(
                f"{step.function} fails once it is cut out of {step.origin.name} "
                f"({mark.finding or 'its backward is blank'}); it must pass lenet gradcheck, and "
                "need only what a def, a class, an = or an import gives at the top level"
            )
    return {step.file: sheet(step, solved) for step in course}


def sheet(step: Exercise | Added, solved: bool) -> str:
    if isinstance(step, Added):
        return _added_sheet(step, solved)
    ours = ast.get_docstring(module(step.module).tree) or ""
    ours = "\n\n".join(part for part in ours.split("\n\n") if "shortcuts" not in part)
    paragraphs = [
        f"Step {step.number} of {len(STEPS)}. {step.title}.",
        ours if solved else re.split(r"\nbackward  ", ours)[0],  # the rule is for the student
        _paragraph("Task", step.task),
        _paragraph("Hint", step.hint),
        f"Derivation: docs/backprop.md#{step.section}",
    ]
    if solved:
        paragraphs.append("The answer is lenet's own, so it may handle more than the task.")
    elif step.function:
        paragraphs.append(RULES.lstrip())
    return _file(paragraphs, _excerpt(step, solved))


@cache
def tools_of(step: Exercise) -> frozenset[str]:
    """The names of ours that the blank file gives, or the blanks of the steps that it imports."""
    imported = [STEPS[number - 1] for number in step.needs]
    withheld = {*step.blanks.split(), *(each.function for each in [step, *imported])}
    return frozenset(_excerpt(step, False).begun - withheld).union(*map(tools_of, imported))


def _excerpt(step: Exercise, solved: bool) -> Excerpt:
    excerpt, home = Excerpt(solved), module(step.module)
    excerpt.need(home, "torch")
    for other in (STEPS[number - 1] for number in step.needs):
        # An import statement cannot name a file that begins with a digit.
        excerpt.imports["from importlib import import_module"] = set()
        name, stem = other.function, Path(other.file).stem
        excerpt.define(name, f'{name} = import_module("{stem}").{name}')
    for tool in step.tools:
        origin, _, name = tool.rpartition(".")
        excerpt.need(module(f"lenet.functional.{origin}") if origin else home, name)
    if step.function:
        excerpt.imports["import torch.nn.functional as F"] = set()  # for the student
        excerpt.function(home, step.function, step.blanks.split())
    else:
        for name in step.blanks.split():
            cut = excerpt.copy if solved else excerpt.blank
            excerpt.define(name, cut(home, home.nodes[name]))
    return excerpt


def _added_sheet(step: Added, solved: bool) -> str:
    home, members = Module(step.origin), set(METHODS)
    while True:  # a member that is kept may mention others
        (excerpt := Excerpt(solved, members)).function(home, step.function)
        if excerpt.mentioned == members:
            break
        members = excerpt.mentioned
    _, hint = home.members(step.function).get("hint", (home, ast.Pass()))
    words = " ".join(str(part.value) for part in ast.walk(hint) if isinstance(part, ast.Constant))
    words = words.replace("\\", "\\\\").replace('"""', "'''")
    task = f"{step.title}. Write its backward pass; it is marked on what `example` gives."
    return _file([task, _paragraph("Hint", words)], excerpt)


def _paragraph(label: str, text: str) -> str:
    """Wrapped between words, but not inside a shape such as (N, in). "" if there is no text."""
    text = " ".join(text.split())
    text = re.sub(r"\([^()]{,40}\)", lambda shape: shape[0].replace(" ", "\0"), text)
    return textwrap.fill(f"{label}: {text}", 100).replace("\0", " ") if text else ""


def _file(paragraphs: list[str], excerpt: Excerpt) -> str:
    docstring = "\n\n".join(filter(None, paragraphs))
    return f'"""{docstring}\n"""\n\n{excerpt.text()}\n'
