"""The files that a student gets: our own code or a teacher's, with the backward pass taken out."""

import ast
import os
import re
import textwrap
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from lenet.errors import LenetError
from lenet.exercises.source import Excerpt, Module, module, module_at
from lenet.exercises.steps import STEPS, Added, Additions, Numbers, Step, chosen

README = """\
# Backpropagation by hand

Each file holds a forward pass, a hint, and a gap for your code. Fill them in, in order. A layer's
`backward` receives δ, the gradient of the loss at the layer's output, and returns the gradient at
each input. Rename δ if your keyboard lacks it; the marks call it `delta`.

    lenet gradcheck .               mark every step
    lenet gradcheck {first:15} mark one
    lenet train --layers .          train LeNet-5 on your Functions
    lenet explore --layers .        watch them in the browser
{ending}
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
ENDING = (
    "    lenet exercises . --train       at the end: train it with no autograd, on your engine\n"
)


def write(
    folder: str | os.PathLike[str], solved: bool = False, steps: Numbers = None, add: Additions = ()
) -> list[Path]:
    """Write the exercises that the folder lacks, and return their paths. Nothing is overwritten.

    `steps` chooses a part of the course, such as "1-4,7". Each "FILE.py:Class" in `add` is a step.
    """
    folder, course = Path(folder), with_needs(chosen(steps, add))
    sheets = {folder / step.file: sheet(step, solved) for step in course}
    for path, text in sheets.items():
        if solved and path.exists() and path.read_text("utf-8", errors="replace") != text:
            raise LenetError(f"{path} may hold someone's work; write the answers to a new folder")
    rows = "\n".join(f"| `{step.file}` | {step.title} |" for step in course)
    readme = README.format(first=course[0].file, steps=rows, ending=ENDING * (STEPS[-1] in course))
    files = sheets | {folder / "README.md": readme}
    missing = {path: text for path, text in files.items() if not os.path.lexists(path)}
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in missing.items():
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    return [path for path in missing if path in sheets]


def with_needs(steps: list[Step | Added]) -> list[Step | Added]:
    needs = {number for step in steps if isinstance(step, Step) for number in step.needs}
    ours = [step for step in STEPS if step in steps or step.number in needs]
    return [*ours, *(step for step in steps if isinstance(step, Added))]


def sheet(step: Step | Added, solved: bool) -> str:
    if isinstance(step, Added):
        return _added_sheet(step, solved)
    ours = ast.get_docstring(module(step.module).tree) or ""
    paragraphs = [
        f"Step {step.number} of {len(STEPS)}. {step.title}.",
        ours if solved else re.split(r"\nbackward  ", ours)[0],  # the rule is for the student
        textwrap.fill(f"Hint: {step.hint}", 100),
        f"Derivation: docs/backprop.md#{step.section}",
        "The answer is lenet's own, so it may handle more than the step asks for." * solved,
    ]
    return _file(paragraphs, _excerpt(step, solved))


@cache
def tools_of(step: Step) -> frozenset[str]:
    """The names of ours that the blank file gives, or the blanks of the steps that it imports."""
    imported = [STEPS[number - 1] for number in step.needs]
    withheld = {*step.blanks.split(), *(each.function for each in [step, *imported])}
    return frozenset(_excerpt(step, False).begun - withheld).union(*map(tools_of, imported))


def _excerpt(step: Step, solved: bool) -> Excerpt:
    excerpt, home = Excerpt(solved), module(step.module)
    excerpt.need(home, "torch")
    for other in (STEPS[number - 1] for number in step.needs):
        # An import statement cannot name a file that begins with a digit.
        excerpt.imports["from importlib import import_module"] = set()
        name, stem = other.function, Path(other.file).stem
        excerpt.define(name, f'{name} = import_module("{stem}").{name}')
    for tool in step.tools:
        origin, _, name = tool.rpartition(".")
        excerpt.need(module(f"{step.package}.{origin}"), name)
    if step.function:
        excerpt.imports["import torch.nn.functional as F"] = set()  # for the student
        gradients = [f"d{name}" for name in _inputs(home, step.function)]
        returned = (name if name in step.blanks.split() else "None" for name in gradients)
        excerpt.function(home, step.function, ", ".join(returned))
    else:
        for name in step.blanks.split():
            excerpt.begun.add(name)
            excerpt.define(
                name, (excerpt.copy if solved else excerpt.blank)(home, home.nodes[name])
            )
    return excerpt


def _added_sheet(step: Added, solved: bool) -> str:
    """It is refused unless the teacher's own answer is right, and the file works on its own."""
    from lenet.exercises.marking import mark_step, verified  # only now is torch needed

    hint = getattr(verified(step), "hint", "")
    excerpt, home = Excerpt(solved), module_at(step.origin)
    remedy = "define it with a class statement, and what it needs at the top level of that file"
    if not {"forward", "backward"} <= home.members(step.function).keys():
        raise LenetError(f"{step.function} cannot be cut out of {step.origin}; {remedy}")
    inputs = ", ".join(_inputs(home, step.function))
    excerpt.function(home, step.function, f"a gradient or None for each of {inputs}")
    paragraphs = [
        f"{step.title}. Write its backward pass; it is marked on the inputs that `example` gives.",
        textwrap.fill(f"Hint: {hint}", 100).replace("\\", "\\\\").replace('"""', "'''")
        * bool(hint),
    ]
    text = _file(paragraphs, excerpt)
    with TemporaryDirectory() as folder:
        Path(folder, step.file).write_text(text, "utf-8")
        if finding := mark_step(step, Path(folder)).finding:
            raise LenetError(f"{step.function} fails once it is cut out ({finding}); {remedy}")
    return text


def _inputs(home: Module, function: str) -> list[str]:
    members = home.members(function)
    names = [argument.arg for argument in members["forward"][1].args.args]
    return names if "setup_context" in members else names[1:]  # less ctx


def _file(paragraphs: list[str], excerpt: Excerpt) -> str:
    docstring = "\n\n".join(filter(None, paragraphs))
    return f'"""{docstring}\n"""\n\n{excerpt.text()}\n'
