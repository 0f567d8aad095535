from itertools import product

import pytest
import torch

from lenet.errors import LenetError
from lenet.explorer.worked import LIMITS, worked
from lenet.functional import convolution

SETTINGS = [range(least, most + 1) for least, most in list(LIMITS.values())[:4]]


def test_every_setting_leads_step_by_step_to_torchs_answer():
    for size, kernel, stride, padding in product(*SETTINGS):
        if kernel > size + 2 * padding:
            with pytest.raises(LenetError, match="does not fit"):
                worked(size, kernel, stride, padding, seed=0)
            continue
        example = worked(size, kernel, stride, padding, seed=0)
        grids = {name: torch.tensor(grid) for name, grid in example["grids"].items()}
        inside = slice(padding, padding + size)
        assert example["agrees"] == {"dx": True, "dw": True, "db": True}
        assert example["appended"] == (size + 2 * padding - kernel) % stride
        assert torch.equal(grids["full"][inside, inside], grids["dxTorch"])
        dw = torch.conv2d(grids["paddedX"][None], grids["unskipped"][None, None])
        assert torch.equal(dw[0], grids["dwTorch"])
        assert grids["δ"].all()  # the page takes a zero of δ′ for an inserted one


def test_a_mistake_in_the_real_backward_shows_against_torch(monkeypatch):
    monkeypatch.setattr(convolution, "rot180", lambda w: w)
    example = worked(size=4, kernel=3, stride=2, padding=1, seed=0)
    assert example["grids"]["rotated"] == example["grids"]["w"]
    assert example["agrees"] == {"dx": False, "dw": True, "db": True}
