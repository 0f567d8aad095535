import random
import re
from itertools import product
from pathlib import Path

import pytest
import torch

import lenet.explorer
from lenet import exercises
from lenet.errors import LenetError
from lenet.explorer.worked import LIMITS, judged, worked

SETTINGS = product(*(range(least, most + 1) for least, most in list(LIMITS.values())[:4]))
VALID = [(size, s, k, p) for size, s, k, p in SETTINGS if s <= size + 2 * p]
START = Path(lenet.explorer.__file__).with_name("static") / "stepper" / "place.js"
OPENING = [int(n) for n in re.findall(r"\d", re.search("START = .*", START.read_text())[0])[:4]]
USUAL = {"size": 4, "kernel": 3, "stride": 2, "padding": 1, "seed": 0}
DX, SIZE = "input_gradient(unskipped, w, ctx.padding)", "[:2], *size)"
BORDER = "(w.shape[2] - 1, w.shape[3] - 1)"

# The text, the mistake, the step at fault, and the results that it spoils at the opening sizes.
MISTAKES = {
    "no rotation": ("rotated = rot180(w)", "rotated = w", "rotated", "dx"),
    "one flip": ("w.flip(-2, -1)", "w.flip(-1)", "rotated", "dx"),
    "rotated forward": ("F.conv2d(x, w, b,", "F.conv2d(x, rot180(w), b,", "z", "z"),
    "no last row": (SIZE, "[:2], *[(δ.shape[2] - 1) * stride[0] + 1] * 2)", "unskipped", "dx dw"),
    "k times δ": (SIZE, "[:2], *[δ.shape[2] * stride[0]] * 2)", "unskipped", "dx dw"),
    "zeros first": (
        "return unskipped",
        "return unskipped.roll((1, 1), (2, 3))",
        "unskipped",
        "dx dw",
    ),
    "dx not un-skipped": (DX, DX.replace("unskipped", "δ"), "unskipped", "dx"),
    "dw not un-skipped": ("kernel_gradient(unskipped,", "kernel_gradient(δ,", "dw", "dw"),
    "border of s": (BORDER, "w.shape[2:]", "padded", "dx"),
    "border of p": (BORDER, "padding", "padded", "dx"),
    "no border": ("correlate(padded,", "correlate(δ,", "padded", "dx"),
    "strided": ("correlate(padded, ", "F.conv2d(padded, stride=2, weight=", "full", "dx"),
    "no crop": ("return crop(full, padding)", "return full", "dx", "dx"),
    "mean": ("δ.sum((0, 2, 3))", "δ.mean((0, 2, 3))", "db", "db"),
}


def test_every_setting_leads_step_by_step_to_torchs_answer(monkeypatch):
    assert worked(**USUAL)["elsewhere"] is None
    monkeypatch.setattr("lenet.explorer.worked.SECOND_LOOKS", ())
    with pytest.raises(LenetError, match="does not fit"):
        worked(2, 5, 1, 1, seed=0)
    for size, kernel, stride, padding in VALID:
        example = worked(size, kernel, stride, padding, seed=0)
        grids = {name: torch.tensor(grid) for name, grid in example["grids"].items()}
        inside = slice(padding, padding + size)
        assert (example["differences"], example["blamed"], example["error"]) == ({}, [], "")
        # The code's own correlations are the ones on show, unless it takes its shortcut.
        assert example["unseen"] == (["dx"] if kernel == size + 2 * padding else [])
        assert grids["full"][inside, inside].tolist() == example["right"]["dx"]
        dw = torch.conv2d(grids["dwOver"][None], grids["dwKernel"][None, None])
        assert dw[0].tolist() == example["right"]["dw"]
        assert grids["δ"].all()  # the page takes a zero of δ′ for an inserted one


@pytest.mark.parametrize(("old", "new", "step", "spoilt"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_blamed_on_its_own_step_at_any_size(edit, old, new, step, spoilt):
    edit(old, new)
    assert set(worked(*OPENING, seed=0)["differences"]) == {step, *spoilt.split()}
    misjudged = {}
    for sizes in random.Random(new).sample(VALID, len(VALID) // 4):  # each mistake draws its own
        found = judged(*sizes, seed=0)
        results = [(found["grids"][name], found["right"][name]) for name in ("z", "dx", "dw", "db")]
        shows = found["error"] or not all(torch.equal(*pair) for pair in results)
        if found["blamed"] != ([step] if shows else []):
            misjudged[sizes] = found["blamed"]
    assert misjudged == {}


@pytest.mark.parametrize("crop", [": -2 * by[0], : -2 * by[1]", "2 * by[0] :, 2 * by[1] :"])
@pytest.mark.parametrize("sizes", [(4, 3, 4, 1), (2, 3, 2, 1), (3, 5, 4, 2), (6, 3, 4, 1)])
def test_two_mistakes_are_both_marked_even_where_the_δ_has_one_entry(edit, sizes, crop):
    edit(*MISTAKES["no last row"][:2], "by[0] : -by[0] or None, by[1] : -by[1] or None", crop)
    assert set(judged(*sizes, seed=0)["blamed"]) == {"unskipped", "dx"}


@pytest.mark.parametrize("db", ["δ.sum((0, 2, 3)) * torch.nan", "δ.sum().item()", "None"])
def test_a_result_may_be_anything(edit, db):
    edit("δ.sum((0, 2, 3))", db)
    assert list(worked(**USUAL)["differences"]) == ["db"]


def test_sizes_that_hide_a_mistake_point_to_some_that_show_it(edit):
    edit(*MISTAKES["k times δ"][:2])
    hidden = worked(**USUAL)
    assert (hidden["blamed"], worked(**hidden["elsewhere"])["blamed"]) == ([], ["unskipped"])


def test_the_stages_are_those_that_the_code_used(edit):
    edit("rotated = rot180(w)", "rotated = w")
    example = worked(**USUAL)
    grids = example["grids"]
    assert grids["rotated"] == grids["w"] != example["right"]["rotated"]
    assert [row[1:-1] for row in grids["full"][1:-1]] == grids["dx"]


@pytest.mark.parametrize("text", ["return unskipped", "rot180(w)\n    full", "δ.sum((0, 2, 3))"])
def test_an_exception_is_given_with_its_line_and_blames_no_other_step(edit, text):
    edit(text, re.sub(r"unskipped|rot180|δ", "typo", text))
    example = worked(**USUAL)
    assert example["error"].startswith("NameError: name 'typo' is not defined; see line ")
    assert example["error"].endswith(" of convolution.py")
    assert (example["grids"]["dx"], example["blamed"], example["differences"]) == (None, [], {})


STUDENT = """
        δ2 = δ.new_zeros(1, 1, *windows(x, w, ctx.padding))
        δ2[..., ::2, ::2] = δ
        dx = F.conv2d(δ2, KERNEL, padding=1)
        dw = F.conv2d(pad(x, ctx.padding), δ, dilation=2)[..., :3, :3]
        return dx, dw, δ.sum((0, 2, 3)), None, None"""
ROTATED = STUDENT.replace("KERNEL", "w.flip(2, 3)")
HABITS = {
    "zeros of torch's default dtype": (
        ROTATED.replace("δ.new_zeros", "torch.zeros"),
        [],
        ["dx", "dw"],
        "",
    ),
    "padding by name": (
        STUDENT.replace("KERNEL, padding=1", "w, padding='same'"),
        ["rotated"],
        ["dw"],
        "",
    ),
    "a map as a matrix": (
        STUDENT.replace("δ2, KERNEL, padding=1", "F.pad(δ2[0, 0], (1,) * 4)[None, None], w"),
        ["rotated"],
        ["dw"],
        "",
    ),
    "the last row comes with the border": (
        STUDENT.replace("δ2, KERNEL, padding=1", "F.pad(δ2[..., :3, :3], (1, 2, 1, 2)), w"),
        ["rotated"],
        ["dw"],
        "",
    ),
    "no conv2d, and no last row": (
        """
        δ2 = δ.new_zeros(1, 1, 3, 3)
        δ2[..., ::2, ::2] = δ
        slide = lambda x, w: (x.unfold(2, 3, 1).unfold(3, 3, 1) * w[0, 0]).sum((4, 5))
        dx, dw = slide(pad(δ2, (1, 1)), rot180(w)), slide(pad(x, ctx.padding), δ2)
        return dx, dw, δ.sum((0, 2, 3)), None, None""",
        ["unskipped"],
        [],
        "",
    ),
    "raises before dw": (
        ROTATED.replace("δ2, w.flip(2, 3), padding=1", "F.pad(δ2, (0, 0, -1, -1)), w.flip(2, 3)"),
        ["padded"],
        ["dw"],
        "Kernel size",
    ),
}


@pytest.mark.parametrize(
    ("code", "blamed", "unseen", "error"),
    [
        (ROTATED, [], ["dx", "dw"], ""),
        (STUDENT.replace("KERNEL", "w"), ["rotated"], ["dw"], ""),
        ("raise NotImplementedError", [], [], ""),
        ("return 1 / 0", [], ["dx", "dw"], "ZeroDivisionError"),
        *HABITS.values(),
    ],
    ids=["right by another route", "wrong by another route", "blank", "raises", *HABITS],
)
def test_a_students_own_backward_is_shown_as_it_is(tmp_path, code, blamed, unseen, error):
    [file] = exercises.write(tmp_path, steps=8)
    file.write_text(file.read_text("utf-8").replace("raise NotImplementedError", code), "utf-8")
    with exercises.using(tmp_path):
        example = worked(**USUAL)
    assert (example["blamed"], example["unseen"]) == (blamed, unseen)
    assert error in example["error"] if error else not example["error"]
