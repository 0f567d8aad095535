"""`lenet gradcheck FILE.py:Class` on a file or a Function that cannot be checked."""

import re
import sys

import pytest
import torch


def assert_refused(result, message):
    status, out, err = result
    assert (status, out) == (1, "")
    assert re.fullmatch(f"lenet: .*{message}.*\n", err), err


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (["2 * x", "δ", "randn(3)"], r"returns a Tensor; return a tuple, such as \(x,\)"),
        (["2 * x", "δ", "torch.arange(3),"], "give it a floating-point tensor"),
        (["2 * x", "δ", "randn(0),"], "not empty"),
        (["2 * x", "δ", "[]"], "gives no cases"),
        (["2 * x", "δ", "iter(lambda: (randn(1),), None)"], "too many cases; give from 1 to 20"),
        (["x @ x", "2 * δ * x", "[(randn(2),), (randn(2, 3),)]"], "example 2 of 2: Layer.forward"),
        (["2 * x", "δ", "oops,"], "Layer.example raised NameError.*line 18 of mine.py"),
        (["2 * x", "δ", "randn(3), 1"], "Layer.forward raised TypeError"),
        (["x @ x", "δ"], "Layer.forward raised RuntimeError.*line 9 of mine.py"),
        (["2 * x", "δ @ δ"], "Layer.backward raised RuntimeError.*line 14 of mine.py"),
        (["x * __import__('random').SystemRandom().random()", "δ"], "another output each time"),
        (["x.argmax()", "None"], "nothing to differentiate"),
        (["x.log()", "δ / x"], "NaN or infinity; move the example"),
        (["2 * x", "δ, δ"], r"returns 2 values.*\(x\)"),
        (["n * x", "n * δ", "randn(3), 2", "x, n"], r"returns 1 value.*\(x, n\)"),
        (["n * x", "n * δ, δ", "randn(3), 2", "x, n"], "n is no tensor"),
        (["2 *", "δ"], "SyntaxError.*line 9"),
    ],
)
def test_a_broken_function_gets_one_line(parts, message, check):
    assert_refused(check(*parts), message)


BARE = "import torch\nclass Bare(torch.autograd.Function): pass\nclass Net(torch.nn.Module): pass"


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (BARE, "Bear", "no torch.autograd.Function Bear; choose from Bare"),
        (BARE, "Net", "no torch.autograd.Function Net; choose from Bare"),
        (BARE, "Bare", "Bare has no example; give it"),
        (BARE, "", "write it as FILE.py:Class"),
        ("", "Layer", "define one there"),
        ("import no_such_module", "Layer", "ModuleNotFoundError.*line 1 of mine.py"),
        ("raise SystemExit(0)", "Layer", "raised SystemExit"),
    ],
)
def test_a_file_without_the_function_gets_one_line(source, name, message, check_file):
    assert_refused(check_file(source, name), message)


def test_a_missing_file_or_class_name_gets_one_line(cli, tmp_path):
    assert_refused(cli("gradcheck", f"{tmp_path}/absent.py:Layer"), "there is no file .*absent.py")
    assert_refused(cli("gradcheck", "mine.py"), "write it as FILE.py:Class")


def test_the_process_is_left_as_it_was(check):
    before = torch.get_default_dtype(), sys.path[:], torch.get_rng_state().tolist()
    check("2 * x", "δ @ δ")
    assert (torch.get_default_dtype(), sys.path, torch.get_rng_state().tolist()) == before
