from itertools import product

import pytest
import torch

from lenet import exercises
from lenet.errors import LenetError
from lenet.explorer.worked import LIMITS, worked

SETTINGS = [range(least, most + 1) for least, most in list(LIMITS.values())[:4]]
USUAL = {"size": 4, "kernel": 3, "stride": 2, "padding": 1, "seed": 0}
DX = "input_gradient(unskipped, w, ctx.padding)"

# The text, the mistake, the steps at fault, and every grid that is then wrong.
MISTAKES = {
    "no rotation": ("rotated = rot180(w)", "rotated = w", "rotated", "dx rotated"),
    "one flip": ("w.flip(-2, -1)", "w.flip(-1)", "rotated", "dx rotated"),
    "rotated forward": ("F.conv2d(x, w, b,", "F.conv2d(x, rot180(w), b,", "z", "z"),
    "short un-skip": ("[:2], *size)", "[:2], 3, 3)", "unskipped", "dx dw unskipped"),
    "a row short": ("[:2], *size)", "[:2], 3, 4)", "unskipped", "dx dw unskipped"),
    "dx not un-skipped": (DX, DX.replace("unskipped", "δ"), "unskipped", "dx unskipped"),
    "dw not un-skipped": ("kernel_gradient(unskipped,", "kernel_gradient(δ,", "dw", "dw"),
    "wide border": ("w.shape[2] - 1, w.shape[3] - 1", "3, 3", "padded", "dx padded"),
    "no border": ("correlate(padded,", "correlate(δ,", "padded", "dx padded"),
    "strided": ("correlate(padded, ", "F.conv2d(padded, stride=2, weight=", "full", "dx full"),
    "no crop": ("return crop(full, padding)", "return full", "dx", "dx"),
    "cropped twice": ("w.shape[2] - 1, w.shape[3] - 1", "1, 1", "dx", "dx"),
    "mean": ("δ.sum((0, 2, 3))", "δ.mean((0, 2, 3))", "db", "db"),
    "NaN": ("δ.sum((0, 2, 3))", "δ.sum((0, 2, 3)) * torch.nan", "db", "db"),
    "a number": ("δ.sum((0, 2, 3))", "δ.sum().item()", "db", "db"),
}


def test_every_setting_leads_step_by_step_to_torchs_answer():
    for size, kernel, stride, padding in product(*SETTINGS):
        if kernel > size + 2 * padding:
            with pytest.raises(LenetError, match="does not fit"):
                worked(size, kernel, stride, padding, seed=0)
            continue
        example = worked(size, kernel, stride, padding, seed=0)
        grids = {name: torch.tensor(grid) for name, grid in example["grids"].items()}
        inside = slice(padding, padding + size)
        assert (example["differences"], example["blamed"], example["error"]) == ({}, [], "")
        # The code's own correlations are the ones on show, unless it takes its shortcut.
        assert example["unseen"] == (["dx"] if kernel == size + 2 * padding else [])
        assert example["appended"] == (size + 2 * padding - kernel) % stride
        assert grids["full"][inside, inside].tolist() == example["right"]["dx"]
        dw = torch.conv2d(grids["dwOver"][None], grids["dwKernel"][None, None])
        assert dw[0].tolist() == example["right"]["dw"]
        assert grids["δ"].all()  # the page takes a zero of δ′ for an inserted one


@pytest.mark.parametrize(("old", "new", "blamed", "wrong"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_blamed_on_its_own_step(edit, old, new, blamed, wrong):
    edit(old, new)
    example = worked(**USUAL)
    assert (example["blamed"], example["error"]) == ([blamed], "")
    assert set(example["differences"]) == set(wrong.split())


def test_the_stages_are_those_that_the_code_used(edit):
    edit("rotated = rot180(w)", "rotated = w")
    example = worked(**USUAL)
    grids = example["grids"]
    assert grids["rotated"] == grids["w"] != example["right"]["rotated"]
    assert [row[1:-1] for row in grids["full"][1:-1]] == grids["dx"]


def test_an_exception_is_given_with_its_line(edit):
    edit("rotated = rot180(w)", "rotated = rot90(w)")
    example = worked(**USUAL)
    assert example["error"].startswith("NameError: name 'rot90' is not defined; see line ")
    assert example["error"].endswith(" of convolution.py")
    assert example["grids"]["dx"] is None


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
        ("raise NotImplementedError", ["dx", "dw", "db"], ["dx", "dw"], "is still blank"),
        ("return 1 / 0", ["dx", "dw", "db"], ["dx", "dw"], "ZeroDivisionError"),
        *HABITS.values(),
    ],
    ids=["right by another route", "wrong by another route", "blank", "raises", *HABITS],
)
def test_a_students_own_backward_is_shown_as_it_is(tmp_path, code, blamed, unseen, error):
    [file] = [path for path in exercises.write(tmp_path) if "stride" in path.name]
    file.write_text(file.read_text("utf-8").replace("raise NotImplementedError", code), "utf-8")
    with exercises.using(tmp_path):
        example = worked(**USUAL)
    assert (example["blamed"], example["unseen"]) == (blamed, unseen)
    assert error in example["error"] if error else not example["error"]
