"""The files that a student gets: one of our Functions each, with its backward pass taken out."""

import ast
import os
import re
import textwrap
from functools import cache
from pathlib import Path

from lenet.errors import LenetError
from lenet.exercises.source import PACKAGE, Excerpt, module
from lenet.exercises.steps import STEPS, Step

README = """\
# Backpropagation by hand

Each file holds one layer with its forward pass, a hint and an empty `backward`. Fill them in, in
order. `backward` receives δ, the gradient of the loss at the layer's output, and returns the
gradient at each input. Rename δ if your keyboard lacks it; the marks call it `delta`.

    lenet gradcheck .               mark every step
    lenet gradcheck {first:16}mark one
    lenet train --layers .          train LeNet-5 on your Functions
    lenet explore --layers .        watch them in the browser

Use torch's forward operations, such as `@`, `sum`, `flip` and `F.conv2d`, or plain loops. A
backward that calls autograd, one of torch's backward kernels (`conv_transpose2d` and `max_unpool2d`
among them) or lenet's finished layers earns nothing. What you print is shown when a step fails.

The answers are public: `lenet exercises --solved` writes them. The derivations are in lenet's
`docs/backprop.md`.

| File | Step |
|---|---|
{steps}
"""


def write(folder: str | os.PathLike[str], solved: bool = False) -> list[Path]:
    """Write the exercises that the folder lacks, and return their paths. Nothing is overwritten."""
    folder = Path(folder)
    rows = "\n".join(f"| `{step.file}` | {step.title} |" for step in STEPS)
    sheets = {folder / step.file: sheet(step, solved) for step in STEPS}
    for path, text in sheets.items():
        if solved and path.exists() and path.read_text("utf-8", errors="replace") != text:
            raise LenetError(f"{path} may hold someone's work; write the answers to a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    readme = {folder / "README.md": README.format(first=STEPS[0].file, steps=rows)}
    missing = {path: text for path, text in (sheets | readme).items() if not os.path.lexists(path)}
    for path, text in missing.items():
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    return [path for path in missing if path in sheets]


def sheet(step: Step, solved: bool) -> str:
    excerpt, methods = _given(step)
    home = module(step.module)
    backward = home.method(step.function, "backward")
    methods.append(excerpt.copy(home, backward) if solved else _blank(step, backward))
    function = f"class {step.function}(torch.autograd.Function):\n" + "\n\n".join(methods)
    return f'"""{_docstring(step, solved)}\n"""\n\n{excerpt.text()}\n\n\n{function}\n'


@cache
def tools_of(step: Step) -> frozenset[str]:
    """The names that the blank file defines."""
    return frozenset(_given(step)[0].definitions)


def _given(step: Step) -> tuple[Excerpt, list[str]]:
    excerpt, home = Excerpt(), module(step.module)
    excerpt.need(home, "torch")
    excerpt.imports["import torch.nn.functional as F"] = set()  # for the student
    methods = [home.method(step.function, name) for name in ("forward", "setup_context")]
    texts = [excerpt.copy(home, method) for method in methods]
    for tool in step.tools:
        origin, _, name = tool.rpartition(".")
        excerpt.need(module(f"{PACKAGE}.{origin}"), name)
    return excerpt, texts


def _blank(step: Step, backward: ast.FunctionDef) -> str:
    home = module(step.module)
    inputs = [f"d{argument.arg}" for argument in home.method(step.function, "forward").args.args]
    returned = ", ".join(name if name in step.gradients.split() else "None" for name in inputs)
    lines = [
        "    @staticmethod",
        f"    def backward({ast.unparse(backward.args)}):",
        *(line for line in map(home.lines, backward.body) if line.endswith("ctx.saved_tensors")),
        f"        # Replace the next line with your code, and return {returned}.",
        "        raise NotImplementedError",
    ]
    return "\n".join(lines)


def _docstring(step: Step, solved: bool) -> str:
    """Ours, which for a blank is cut off where the backward rule begins."""
    ours = ast.get_docstring(module(step.module).tree) or ""
    paragraphs = [
        f"Step {step.number} of {len(STEPS)}. {step.title}.",
        ours if solved else re.split(r"\nbackward  ", ours)[0],
        textwrap.fill(f"Hint: {step.hint}", 100),
        f"Derivation: docs/backprop.md#{step.section}",
    ]
    if solved:
        paragraphs.append(
            "The answer is lenet's own, so it may handle more than the step asks for."
        )
    return "\n\n".join(paragraphs)
