"""`tolerance=`, for code that is right only as far as its iteration has converged."""

import re
from functools import partial

import pytest
import torch
from torch import nn, randn

from lenet import LenetError, gradcheck
from tests.checking.functions import function, results


def fixed_point(b):
    """z = tanh(z / 2 + b), stopped early."""
    z = torch.zeros_like(b)
    while ((new := torch.tanh(z / 2 + b)) - z).abs().max() > 1e-5:
        z = new
    return new


def implicit(ctx, δ, b):
    slope = 1 - fixed_point(b) ** 2
    return δ * slope / (1 - slope / 2)


def test_a_narrow_miss_names_a_tolerance_that_lets_it_pass():
    solver, b = function(fixed_point, implicit), randn(5).double() / 4
    report = gradcheck(solver, b)
    assert not report
    tolerance = float(re.search(r"tolerance=(1e-\d)", repr(report))[1])
    assert tolerance <= 1e-3
    assert (
        "passes, in float64, with a tolerance of" in gradcheck(solver, b, tolerance=tolerance).text
    )


@pytest.mark.parametrize("size", [5, 500])
@pytest.mark.parametrize("reference", [None, torch.sin])
def test_an_error_passes_below_the_tolerance_and_fails_above_it(size, reference):
    def check(factor):
        layer = function(torch.sin, lambda ctx, δ, x: factor * δ * x.cos())
        return gradcheck(layer, randn(size), reference=reference, tolerance=1e-2)

    assert check(1.008)
    assert not check(1.02)
    assert "tolerance=" not in check(1.02).text


def test_a_bisection_whose_output_moves_in_jumps():
    def cube_root(x):
        low, width = torch.zeros_like(x), 2.0
        while (width := width / 2) > 1e-7:
            low = torch.where((low + width) ** 3 < x, low + width, low)
        return low

    def solver(factor):
        return function(cube_root, lambda ctx, δ, x: factor * δ / (3 * cube_root(x) ** 2))

    x = 1 + torch.rand(3).double()
    assert [bool(gradcheck(solver(factor), x, tolerance=1e-3)) for factor in (1, 1.01)] == [1, 0]


def test_a_modules_own_tolerance_is_given_through_partial():
    class Solver(nn.Linear):
        def forward(self, x, *, tolerance):
            return tolerance * super().forward(x)

    assert results(gradcheck(partial(Solver(2, 2), tolerance=3), randn(2)))["weight"] == "ok"


@pytest.mark.parametrize("tolerance", [-1e-4, 1, float("nan"), "1e-4"])
def test_a_tolerance_that_is_no_small_number_is_refused(tolerance):
    with pytest.raises(LenetError, match="give a number from 0"):
        gradcheck(torch.sin, randn(2), tolerance=tolerance)


def test_the_command_takes_it_for_a_function_of_ones_own(check, cli):
    assert check("x.sin()", "1.00005 * δ * x.cos()")[0] == 1
    assert cli("gradcheck", "mine.py:Layer", "--tolerance", "1e-4")[0] == 0
    status, _, err = cli("gradcheck", "linear", "--tolerance", "1e-4")
    assert (status, "give it as FILE.py:Class" in err) == (1, True)
