"""`lenet exercises`: the files that it writes, and those that it leaves alone."""

import ast
import re

import pytest

from lenet.exercises import source, write
from lenet.exercises.examples import COVERS, EXAMPLES
from lenet.exercises.marking import mark_step
from lenet.exercises.sheets import sheet
from lenet.exercises.steps import STEPS
from tests.exercises.students import ANSWERS, LOOPS, hand_in
from tests.test_docs import ROOT, anchors

every_step = pytest.mark.parametrize("step", STEPS, ids=lambda step: step.name)


@every_step
def test_a_step_starts_blank_and_both_our_answer_and_a_students_pass(step, tmp_path):
    for number in step.needs:
        hand_in(tmp_path, STEPS[number - 1].name)
    for solved, state in [(False, "blank"), (True, "ok")]:
        (tmp_path / step.file).write_text(sheet(step, solved), "utf-8")
        assert (mark := mark_step(step, tmp_path)).state == state, mark
    hand_in(tmp_path, step.name)
    assert (mark := mark_step(step, tmp_path)).state == "ok", mark


def test_plain_loops_pass(tmp_path):
    assert mark_step(hand_in(tmp_path, "convolution_many_maps", LOOPS), tmp_path).state == "ok"


@pytest.mark.parametrize("step", STEPS[5:8], ids=lambda step: step.name)
def test_each_step_of_convolution_asks_for_more_than_the_last(step, tmp_path):
    hand_in(tmp_path, step.name, ANSWERS[STEPS[step.number - 2].name])
    assert mark_step(step, tmp_path).state == "FAILED"


@every_step
def test_a_blank_stands_alone_and_keeps_the_rule_to_itself(step):
    blank = sheet(step, solved=False)
    assert not re.search(r"^(from|import) lenet|^backward  ", blank, re.MULTILINE)
    assert not re.search(
        r"def (unskip|(input|kernel|bias)_gradient|slope|spread|collect|share)\(", blank
    )
    docstring = ast.get_docstring(ast.parse(blank))
    assert "\nforward  " in docstring or step.name == "numerical_gradient"
    assert " ".join(docstring.split()).count(" ".join(step.hint.split())) == 1
    assert step.section in anchors(ROOT / "docs" / "backprop.md")


@every_step
def test_no_sheet_shows_a_shortcut(step):
    assert "shortcut" not in sheet(step, solved=False) + sheet(step, solved=True)


@pytest.mark.parametrize("step", [s for s in STEPS if s.function], ids=lambda step: step.name)
def test_a_step_is_marked_on_several_calls_that_it_covers(step):
    assert len(EXAMPLES[step.name]) >= 3
    assert all(COVERS.get(step.name, lambda *_: True)(*given) for given in EXAMPLES[step.name])


def test_the_answers_follow_the_source_of_our_layers(monkeypatch):
    ours = source.module("lenet.functional.sigmoid")
    monkeypatch.setattr(ours, "text", ours.text.replace("δ * a * (1 - a)", "δ * (a - a * a)"))
    assert "return δ * (a - a * a)" in sheet(STEPS[1], solved=True)


def test_no_work_is_overwritten_and_a_lost_file_comes_back(cli, tmp_path):
    folder = tmp_path / "new" / "course"
    assert cli("exercises", folder)[0] == 0
    work, lost = folder / STEPS[0].file, folder / STEPS[1].file
    work.write_text("mine")
    (folder / "README.md").write_text("my notes")
    lost.unlink()

    status, out, err = cli("exercises", folder, "--solved")
    assert (status, out, lost.exists()) == (1, "", False)
    assert re.fullmatch(r"lenet: .*01_linear.py may hold someone's work; .*new folder\n", err)

    status, out, _ = cli("exercises", folder)
    assert (status, f"kept the {len(STEPS) - 1} that were there" in out) == (0, True)
    assert (work.read_text(), (folder / "README.md").read_text()) == ("mine", "my notes")
    assert lost.read_text("utf-8") == sheet(STEPS[1], solved=False)


def test_the_short_route_is_named_as_far_as_the_folder_has_its_steps(cli, tmp_path):
    out = cli("exercises", tmp_path / "all")[1]
    for text in (out, (tmp_path / "all" / "README.md").read_text("utf-8")):
        assert re.search("Steps 1, 2 and 16 train .*\n.*--recipe mlp.*\n.*Steps 4, ", text)
    out = cli("exercises", tmp_path / "some", "--steps", "1-17")[1]
    assert re.findall("Steps .* train", out) == ["Steps 1, 2 and 16 train"]


def test_the_answers_may_be_asked_for_twice(tmp_path):
    assert len(write(tmp_path, solved=True)) == len(STEPS)
    assert write(tmp_path, solved=True) == []
