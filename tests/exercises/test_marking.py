"""`lenet gradcheck DIR`: what earns nothing, and code that tries to take the marker with it."""

import json
import re

import pytest

from lenet.exercises import mark, write
from lenet.exercises.marking import mark_step
from tests.exercises.students import ANSWERS, STEP, changed, hand_in

MANY = "convolution_many_maps"
DX = "correlate(pad(d, (kh - 1, kw - 1)), rot180(w).transpose(0, 1))"
AUTOGRAD = """
with torch.enable_grad():
    inputs = [t.detach().requires_grad_() for t in (x, w)]
    dx, dw = torch.autograd.grad((inputs[0] @ inputs[1].T * δ).sum(), inputs)
return dx, dw, δ.sum(0)
"""
SWALLOWED = """
try:
    dx = getattr(torch, "conv_" + "transpose2d")(δ, w)
except BaseException:
    pass
"""
IMPORTS = "from lenet import functional as LF\nfrom lenet.functional import convolution as ours"


@pytest.mark.parametrize(
    ("name", "body", "culprit"),
    [
        ("linear", AUTOGRAD, "autograd"),
        ("sigmoid", "return torch.func.vjp(torch.sigmoid, a.logit())[1](δ)", "autograd"),
        ("sigmoid", "return torch.ops.aten.sigmoid_backward(δ, a)", "kernel sigmoid_backward"),
        (MANY, changed(ANSWERS[MANY], DX, "F.conv_transpose2d(δ, w)"), "kernel conv_transpose"),
        (MANY, SWALLOWED + ANSWERS[MANY], "kernel conv_transpose"),
        (
            MANY,
            changed(ANSWERS[MANY], DX, "torch.nn.grad.conv2d_input(x.shape, w, δ)"),
            "kernel convolution_backward",
        ),
        (
            "max_pooling",
            "return F.max_unpool2d(δ, winners, 2, output_size=ctx.map_size), None, None, None",
            "kernel max_unpool2d",
        ),
        (MANY, "return ours.Conv2d.backward(ctx, δ)", "finished code"),
        (
            MANY,
            changed(ANSWERS[MANY], DX, "ours.input_gradient(δ, w, (0, 0))"),
            "finished code",
        ),
    ],
)
def test_a_borrowed_backward_earns_nothing(name, body, culprit, tmp_path):
    found = mark_step(hand_in(tmp_path, name, body, IMPORTS), tmp_path)
    assert found.state == "FAILED"
    assert re.search(f"backward calls .*{culprit}, which earns nothing", found.finding), found


def test_forward_mode_and_autograd_in_forward_earn_nothing(tmp_path):
    dual = "from torch.autograd import forward_ad as ad"
    body = "with ad.dual_level():\n    return (a * 1).new_zeros(a.shape)"
    assert "autograd" in mark_step(hand_in(tmp_path, "sigmoid", body, dual), tmp_path).finding
    early = """
def setup_context(ctx, inputs, output):
    with torch.enable_grad():
        z = inputs[0].detach().requires_grad_()
        ctx.save_for_backward(*torch.autograd.grad(z.sigmoid().sum(), z))
Sigmoid.setup_context = staticmethod(setup_context)
"""
    found = mark_step(hand_in(tmp_path, "sigmoid", "return δ * a", early), tmp_path)
    assert "forward calls autograd" in found.finding


def test_our_function_under_the_students_name_earns_nothing(tmp_path):
    step = hand_in(tmp_path, "linear", top="from lenet.functional.linear import Linear")
    assert "lenet's finished code" in mark_step(step, tmp_path).finding


def test_a_steps_tools_may_be_imported_and_a_module_beside_it(tmp_path):
    (tmp_path / "my_tools.py").write_text("from lenet.functional.convolution import pad, rot180")
    step = hand_in(tmp_path, MANY, top="from my_tools import pad, rot180")
    assert mark_step(step, tmp_path).state == "ok"


@pytest.mark.parametrize(
    ("body", "top", "finding"),
    [
        ("return δ * 0", "Sigmoid.forward = staticmethod(lambda z: 0 * z)", "forward has been"),
        ("pass", "", "dz is wrong"),
        ("return 'text'", "", "dz is a str, not a tensor"),
        ("return δ, δ", "", "returns 2 values"),
        ("return a.mul_(1 - a) * δ", "", "changes .* in place"),
        ("return δ @ δ[:2]", "", r"raised RuntimeError.*line \d+ of 02_sigmoid.py"),
        ("raise NotImplementedError('for Long')", "", "raised NotImplementedError"),
        (None, "del Sigmoid", "has no torch.autograd.Function Sigmoid"),
    ],
)
def test_a_broken_step_says_why(body, top, finding, tmp_path):
    found = mark_step(hand_in(tmp_path, "sigmoid", body, top), tmp_path)
    assert (found.state, bool(re.search(finding, found.finding))) == ("FAILED", True), found


COPY = "dx = torch.zeros_like(a)\ndx.reshape(-1)[:] = (δ * (a > 0)).flatten()\nreturn dx"
SHARED = "ReLU.setup_context = lambda ctx, _, a: (ctx.save_for_backward(a), LAST.append(a))"
FROZEN = "\nif not ctx.needs_input_grad[0]:\n    return None, None, None\n"


@pytest.mark.parametrize(
    ("name", "body", "finding"),
    [
        ("relu", COPY, "dz is wrong when the tensors are not contiguous"),
        ("relu", "return δ.view(-1).view(a.shape) * (a > 0)", "not contiguous, it raised"),
        ("relu", "return δ * (LAST[-1] > 0)", "dz is wrong when forward has run again"),
        ("linear", "return δ.double() @ w, δ.T @ x, δ.sum(0)", "in float32, it raised"),
        ("linear", FROZEN + ANSWERS["linear"], "dw and db are wrong when the first input"),
        ("sigmoid_cross_entropy", "return δ * (z.sigmoid() - y.round()) / len(z), None", "dz is"),
        ("two_layers", changed(ANSWERS["two_layers"], "(h - y)", "-y.sub_(h)"), "in place"),
        (
            "numerical_gradient",
            changed(ANSWERS["numerical_gradient"], "x.contiguous().clone()", "x.clone()").replace(
                "x.view(-1)", "x.reshape(-1)"
            ),
            "gradient is wrong",
        ),
        (
            "numerical_gradient",
            ANSWERS["numerical_gradient"].replace("f(x)", "f(entries)"),
            "gradient is wrong",
        ),
    ],
)
def test_an_answer_that_only_real_use_would_expose_fails(name, body, finding, tmp_path):
    top = f"LAST = []\n{SHARED}" if "LAST" in body else ""
    found = mark_step(hand_in(tmp_path, name, body, top), tmp_path)
    assert (found.state, finding in found.finding) == ("FAILED", True), found


def test_what_a_failing_step_prints_is_shown_once_and_cut_short(tmp_path, capsys):
    body = "print('my delta', δ.tolist())\nprint('x' * 10**6)\nreturn δ"
    details = "\n".join(mark_step(hand_in(tmp_path, "sigmoid", body), tmp_path).details)
    assert (details.count("my delta"), "my delta [1.0, 0.0, 0.0]" in details) == (1, True)
    assert len(details) < 2000
    assert capsys.readouterr() == ("", "")


def test_each_disaster_fails_its_own_step_and_the_json_stays_whole(cli, tmp_path):
    steps = len(write(tmp_path, solved=True, steps="1-4,10,13-15"))
    (tmp_path / "extra_Free.py").write_text("class Free(torch.autograd.Function): ...")
    noise = "import os, sys\nprint('{')\nos.write(1, b'[')\nos.write(2, b'[')\nos.chdir('..')"
    untimed = "assert 'sympy' in sys.modules"  # a slow machine can take 10 s to import it
    hand_in(tmp_path, "linear", top=f"{noise}\n{untimed}")
    hand_in(tmp_path, "sigmoid", "return δ *")
    hand_in(tmp_path, "relu", top="import sys\ntorch.set_grad_enabled(False)\nsys.exit(0)")
    hand_in(tmp_path, "squash", "return input()")
    hand_in(tmp_path, "rbf", "os._exit(0)", "import os")
    hand_in(tmp_path, "perceptron", "raise NotImplementedError")
    (tmp_path / STEP["max_pooling"].file).unlink()

    status, out, err = cli("gradcheck", tmp_path, "--json")
    results = json.loads(out)
    failed = {test["name"]: test["output"] for test in results["tests"] if not test["score"]}
    expected = {
        "sigmoid": "SyntaxError",
        "relu": "SystemExit",
        "squash": "EOFError",
        "max_pooling": "the file is missing",
        "rbf": "it ended Python",
        "perceptron": "blank",
    }
    assert (status, err) == (1, "")
    assert list(failed) == [STEP[name].file for name in expected]
    assert all(words in failed[STEP[name].file] for name, words in expected.items()), failed
    assert (results["score"], results["max_score"]) == (steps - len(expected), steps)
    assert {(t["score"], t["max_score"], t["status"]) for t in results["tests"]} == {
        (1, 1, "passed"),
        (0, 1, "failed"),
    }


def test_a_submission_in_a_folder_of_its_own_still_gets_results(cli, tmp_path):
    hand_in(tmp_path / "course", "linear")
    status, out, _ = cli("gradcheck", tmp_path, "--json")
    results = json.loads(out)
    assert (status, results["score"], "not their folder" in results["output"]) == (1, 0, True)


def test_an_endless_loop_is_stopped_even_if_it_catches_everything(tmp_path, caplog):
    loop = "while True:\n    try: 10**10**10\n    except BaseException: pass"
    file = tmp_path / hand_in(tmp_path, "sigmoid", top=loop).file
    marks = mark(file, seconds=1.5)
    assert not marks
    assert "endless loop" in caplog.text  # where pytest shows it
    (found,) = marks.steps
    line = re.fullmatch(r"stopped at line (\d+) after 1.5 s; .*endless loop", found.finding)
    assert "10**10**10" in file.read_text("utf-8").splitlines()[int(line[1]) - 1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["."], "holds no exercises"),
        (["absent/course"], "there is no folder"),
        (["course"], "is no folder and no layer"),
        (["conv2d", "--json"], "--json is for exercises"),
    ],
)
def test_a_wrong_target_gets_one_line(words, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = cli("gradcheck", *words)
    assert (status, out) == (1, "")
    assert re.fullmatch(f"lenet: .*{message}.*\n", err)


ESTIMATE = """
def estimate(f, x, δ, h):
    x, dx = x.detach().numpy().copy(), torch.zeros_like(x)
    for i in np.ndindex(x.shape):
        step = np.zeros_like(x)
        step[i] = h
        dx[i] = (δ * (f(torch.tensor(x + step)) - f(torch.tensor(x - step)))).sum() / (2 * h)
    return dx
import numpy as np
"""


@pytest.mark.parametrize("h", [2**-20, 1e-4, 1e-3])
@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("linear", "return estimate(lambda x: x @ w.T, x, δ, H * 1000), δ.T @ x, δ.sum(0)"),
        ("relu", "return δ * (a > 0) * ((a + H).relu() - a) / H"),
        ("sigmoid", "z = a.logit()\nreturn δ * ((z + H).sigmoid() - (z - H).sigmoid()) / (2 * H)"),
        (
            "rbf",
            "return estimate(lambda x: RBF.forward(x, w), x, δ, H), "
            "-(2 * δ[:, :, None] * (x[:, None] - w)).sum(0)",
        ),
        (
            "softmax_cross_entropy",
            "return estimate(lambda z: F.cross_entropy(z, labels), z, δ, H), None",
        ),
        (
            "two_layers",
            "return [estimate(lambda q: loss(x, y, [q if t is p else t for t in θ], λ), p, 1, H) "
            "for p in θ]",
        ),
    ],
    ids=lambda value: value if value in STEP else "",
)
def test_finite_differences_earn_nothing(name, body, h, tmp_path):
    found = mark_step(hand_in(tmp_path, name, body, f"{ESTIMATE}H = {h}"), tmp_path)
    assert "by finite differences, which earns nothing" in found.finding, found


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("squash", "A * S", "1.14393333"),
        ("sigmoid", "a * (1 - a)", "(a + 1e-30) * (1 - a).float()"),
        ("softmax_cross_entropy", "z.softmax(1)", "(z - z.logsumexp(1, True)).exp()"),
        ("squared_error", "(a - y) / len(a)", "(a - y) * (1 / torch.tensor(len(a)).float())"),
    ],
)
def test_a_formula_that_rounds_is_not_taken_for_an_estimate(name, old, new, tmp_path):
    found = mark_step(hand_in(tmp_path, name, changed(ANSWERS[name], old, new)), tmp_path)
    assert found.state == "ok", found
