"""A part of the course, a teacher's own steps, and the autograder."""

import json
import os
import re
import subprocess
import sys
from zipfile import ZipFile

import pytest

from lenet.exercises import write
from lenet.exercises.marking import mark_step
from lenet.exercises.steps import STEPS, added, added_at, steps_at
from tests.exercises.students import changed, filled, hand_in

TEACHERS = '''
"""SECRET: the derivation."""
import torch as th
from torch.autograd import Function
from helpers import centred, secret_projection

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
        return (centred(x).square().mean(-1, True) + EPS).rsqrt()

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
        return secret_projection(g, y) * Norm.scale(x)
'''
HELPERS = """
def centred(x):
    return x - x.mean(-1, True)


def secret_projection(g, y):
    return centred(g) - y * (g * y).mean(-1, True)
"""
ANSWER = """
d = g * w
return (centred(d) - y * (d * y).mean(-1, True)) * Norm.scale(x), (g * y).sum(0)
"""


@pytest.fixture
def norm(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "teacher").mkdir()
    (tmp_path / "teacher" / "layers.py").write_text(TEACHERS)
    (tmp_path / "teacher" / "helpers.py").write_text(HELPERS)
    yield "teacher/layers.py:Norm"
    sys.modules.pop("helpers", None)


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
    (file,) = write(tmp_path / "course", steps=[], add=[norm])
    blank = file.read_text("utf-8")
    assert ("secret" in blank.lower(), "The mean moves too." in blank) == (False, True)

    for step in (*added(norm), *added_at(file.parent)):  # as the teacher marks, and as the student
        file.write_text(filled(blank, ANSWER), "utf-8")
        assert mark_step(step, file.parent).state == "ok"
        file.write_text(filled(blank, changed(ANSWER, "sum(0)", "mean(0)")), "utf-8")
        mark = mark_step(step, file.parent)
        assert re.match(r"dw\[\d\] is .*0.5 times", " ".join([mark.finding, *mark.details]))
        file.write_text(blank, "utf-8")
        assert mark_step(step, file.parent).state == "blank"

    file.write_text(filled(changed(blank, "return y * w", "return 0 * y"), "return 0 * x, 0 * w"))
    assert "forward has been changed" in mark_step(*added(norm), file.parent).finding
    (solved,) = write(tmp_path / "answers", solved=True, steps="none", add=norm)
    assert mark_step(*added(norm), solved.parent).state == "ok"


@pytest.mark.parametrize(
    ("options", "edit", "message"),
    [
        (["--steps", "0-4"], None, "'0-4' names no steps; give numbers from 1 to 26"),
        (["--steps", "4-1"], None, "names no steps"),
        (["--steps", "1,x"], None, "'x' names no steps"),
        (["--steps", "none"], None, "no step is chosen"),
        (["--add", "teacher/layers.py"], None, "write it as FILE.py:Class"),
        (["--add", "layers.py:Norm"], None, "there is no file layers.py"),
        (["--add", "teacher/layers.py:Nor"], None, "has no torch.autograd.Function Nor"),
        ([], ("sum(0)", "mean(0)"), "Norm fails its own gradient check"),
        ([], ("def example", "def sample"), "Norm has no example"),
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
    environment = os.environ | {"AUTOGRADER": str(tmp_path)}
    subprocess.run(["bash", "source/run_autograder"], env=environment, check=True)
    results = json.loads((tmp_path / "results" / "results.json").read_text())
    assert [test["score"] for test in results["tests"]] == [1, 0, 1]
