"""A part of the course, a teacher's own steps, and the autograder."""

import json
import os
import re
import subprocess
import sys
from zipfile import ZipFile

import pytest

from lenet.exercises import sheets, write
from lenet.exercises.marking import mark_step
from lenet.exercises.steps import STEPS, chosen, held, steps_at
from tests.exercises.students import changed, filled, hand_in
from tests.test_docs import ROOT, blocks

TEACHERS = '''
"""SECRET: the derivation."""
import torch as th
from torch.autograd import Function
from tools.helpers import Maths, centred

EPS = 1e-5
y = "SECRET, under the name of a local variable"


class Base(Function):
    @staticmethod
    def example():
        return th.randn(2, 4), th.randn(4)


class Norm(Base):
    """SECRET"""

    hint = "The mean moves too."

    @staticmethod
    def scale(x):
        """SECRET"""
        return (Maths.variance(x) + EPS).rsqrt()  # SECRET

    @staticmethod
    def forward(ctx, x, w):
        y = centred(x) * Norm.scale(x)
        ctx.save_for_backward(x, y, w)
        return y * w

    @staticmethod
    def backward(ctx, g):
        """SECRET"""
        x, y, w = ctx.saved_tensors  # SECRET
        return Norm.secret(g * w, x, y), (g * y).sum(0)

    @staticmethod
    def secret(g, x, y):
        return Maths.secret_projection(g, y) * Norm.scale(x)
'''
HELPERS = """
def mean(x):
    return x.mean(-1, True)


def centred(x):
    return x - mean(x)


class Maths:
    square = staticmethod(lambda x: x * x)

    @classmethod
    def variance(cls, x):
        return mean(cls.square(centred(x)))

    @staticmethod
    def secret_projection(g, y):
        return centred(g) - y * mean(g * y)
"""
ANSWER = """
d = g * w
return (centred(d) - y * (d * y).mean(-1, True)) * Norm.scale(x), (g * y).sum(0)
"""


@pytest.fixture
def norm(tmp_path, monkeypatch):
    def marks_of(folder, steps, seconds):  # in this process, which is quicker
        return [mark_step(step, folder) for step in steps]

    monkeypatch.setattr(sheets, "marks_of", marks_of)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "teacher" / "tools").mkdir(parents=True)
    (tmp_path / "teacher" / "layers.py").write_text(TEACHERS)
    (tmp_path / "teacher" / "tools" / "helpers.py").write_text(HELPERS)
    yield "teacher/layers.py:Norm"
    for name in ("tools", "tools.helpers"):
        sys.modules.pop(name, None)


def numbers_at(folder, steps=None):
    return [step.number for step in steps_at(folder, steps)[1]]


def test_a_folder_is_marked_on_the_steps_that_it_was_written_with(tmp_path):
    assert [path.name[:2] for path in write(tmp_path, steps="1-3, 7")] == ["01", "02", "03", "07"]
    (tmp_path / STEPS[1].file).unlink()
    assert numbers_at(tmp_path) == [1, 2, 3, 7]
    assert numbers_at(tmp_path, range(3, 5)) == [3, 4]
    write(tmp_path, steps=25)
    assert numbers_at(tmp_path) == sorted({2, 3, 7, 25, *STEPS[24].needs})


def test_a_step_from_a_teachers_function_keeps_the_answer_out(norm, tmp_path):
    (teachers,) = chosen([], [norm])
    (file := tmp_path / teachers.file).write_text(
        blank := sheets.sheet(teachers, solved=False), "utf-8"
    )
    assert re.findall(".*import.*", blank) == ["import torch", "import torch as th"]
    assert ("secret" in blank.lower(), "The mean moves too." in blank) == (False, True)

    for step in (*held(file.parent), teachers):  # as the student marks, and as the teacher
        file.write_text(filled(blank, ANSWER), "utf-8")
        assert mark_step(step, file.parent).state == "ok"
        file.write_text(filled(blank, changed(ANSWER, "sum(0)", "mean(0)")), "utf-8")
        mark = mark_step(step, file.parent)
        assert re.match(r"dw\[\d\] is .*0.5 times", " ".join([mark.finding, *mark.details]))
        file.write_text(blank, "utf-8")
        assert mark_step(step, file.parent).state == "blank"

    file.write_text(filled(changed(blank, "return y * w", "return 0 * y"), "return 0 * x, 0 * w"))
    assert "forward has been changed" in mark_step(teachers, file.parent).finding


@pytest.mark.parametrize(
    ("options", "edit", "message"),
    [
        (["--steps", "0-4"], None, "'0-4' names no steps; give numbers from 1 to 26"),
        (["--steps", "4-1"], None, "names no steps"),
        (["--steps", "1,x"], None, "'x' names no steps"),
        (["--steps", "none"], None, "no step is chosen"),
        (["--add", "teacher/layers.py"], None, "write it as FILE.py:Class"),
        (["--add", "layers.py:Norm"], None, "there is no file layers.py"),
        (["--add", "teacher/layers.py:Nor"], None, "has no class Nor with a def forward"),
        ([], ("sum(0)", "mean(0)"), r"Norm fails .*dw\[\d\] is"),
        (
            [],
            ("    hint =", "    backward = print\nclass Rest(Base):\n    hint ="),
            "no class Norm with .* a def backward",
        ),
        ([], ("EPS = 1e-5", "EPS = "), "layers.py raised SyntaxError"),
        ([], ("def example", "def sample"), "Norm has no example"),
        ([], ("    y = centred", "    import tools.helpers\n        y = centred"), "No module"),
        ([], ("EPS = 1e-5", "if True: EPS = 1e-5"), "fails once it is cut out.*NameError"),
        (["--train", "--solved"], None, "give it no other option"),
    ],
)
def test_a_wrong_choice_gets_one_line_and_writes_nothing(
    options, edit, message, norm, cli, tmp_path
):
    if edit:
        (tmp_path / "teacher" / "layers.py").write_text(changed(TEACHERS, *edit))
    status, out, err = cli("exercises", "course", *options or ["--add", norm])
    assert (status, out, (tmp_path / "course").exists()) == (1, "", False)
    assert re.fullmatch(f"lenet: .*{message}.*\n", err), err


@pytest.mark.skipif(os.name == "nt", reason="it is a shell script")
def test_the_autograder_marks_the_chosen_steps_and_holds_no_answer(norm, cli, tmp_path):
    options = ["--steps", "1-2", "--add", norm, "--gradescope", "autograder.zip"]
    assert cli("exercises", "submission", *options)[0] == 0
    assert "autograder.zip exists" in cli("exercises", "submission", *options)[2]
    written = {path.name for path in (tmp_path / "submission").rglob("*")}
    assert written == {"01_linear.py", "02_sigmoid.py", "README.md", "extra_Norm.py"}
    with ZipFile("autograder.zip") as archive:
        assert not any(b"SECRET" in archive.read(name) for name in archive.namelist())
        archive.extractall("source")
    (python := tmp_path / "source/venv/bin/python").parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"')  # in place of setup.sh
    python.chmod(0o755)
    (tmp_path / "results").mkdir()

    for name in ("linear", "relu"):  # the second is not set
        hand_in(tmp_path / "submission", name)
    file = tmp_path / "submission" / "extra_Norm.py"
    file.write_text(filled(file.read_text("utf-8"), ANSWER), "utf-8")
    (tmp_path / "absent").mkdir()  # setup.sh installs only what the marker imports
    for name in ("numba", "PIL", "matplotlib", "pyarrow", "torchvision", "platformdirs", "regex"):
        (tmp_path / "absent" / f"{name}.py").write_text("raise ImportError")
    environment = os.environ | {"AUTOGRADER": str(tmp_path), "PYTHONPATH": str(tmp_path / "absent")}
    subprocess.run(["bash", "source/run_autograder"], env=environment, check=True)
    results = json.loads((tmp_path / "results" / "results.json").read_text())
    assert [test["score"] for test in results["tests"]] == [1, 0, 1]


def test_the_manuals_function_becomes_a_step(norm, tmp_path):
    source = blocks(ROOT / "docs" / "exercises.md", "python")[0]["code"]
    (tmp_path / "layers.py").write_text(source, "utf-8")
    (file,) = write(tmp_path / "course", steps="none", add=f"{tmp_path}/layers.py:Normalise")
    blank = file.read_text("utf-8")
    assert ("Hint: Only the part" in blank, "δ * y" in blank) == (True, False)
