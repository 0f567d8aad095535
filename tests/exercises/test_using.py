"""Our layers on a student's Functions: `using`, and the commands' --layers."""

import json
import re

import pytest
import torch

import lenet
from lenet import functional as LF
from lenet.errors import LenetError
from lenet.exercises import using, write
from lenet.exercises.stand_ins import Student
from lenet.exercises.steps import LAYERS, steps_at
from lenet.functional.convolution import Conv2d
from lenet.functional.linear import Linear
from lenet.models import LeNet5
from tests.exercises.students import ANSWERS, changed, hand_in
from tests.exercises.test_marking import AUTOGRAD, MANY

NEEDED = ("linear", "squash", MANY, "subsampling", "sparse_convolution", "rbf", "rbf_map_loss")


@pytest.fixture
def course(tmp_path):
    """Only the steps that LeNet-5 needs are filled in."""
    write(folder := tmp_path / "course")
    for name in NEEDED:
        hand_in(folder, name)
    return folder


@pytest.fixture
def train(cli, course, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = ["--limit", 256, "--epochs", 1, "--batch-size", 32, "--device", "cpu", "--out", "run"]
    return lambda *more: cli("train", "--layers", "course", *flags, *more)


def gradients(model):
    loss = LF.rbf_map_loss(model(torch.linspace(-1, 1, 2048).view(2, 1, 32, 32)), torch.arange(2))
    return torch.autograd.grad(loss, list(model.parameters()))


def test_lenet5_runs_the_students_backward_passes_and_afterwards_ours(course):
    model = LeNet5()
    ours = gradients(model)
    with using(course):
        torch.testing.assert_close(gradients(model), ours)
        assert not lenet.explain(model, model.example()).fused  # though they would agree
    hand_in(course, MANY, changed(ANSWERS[MANY], "δ.sum(", "-δ.sum("))
    with using(course):
        for network in (model, lenet.accelerate(model)):
            torch.testing.assert_close(gradients(network)[1], -ours[1])  # C1's bias
    torch.testing.assert_close(gradients(model), ours)
    assert "apply" not in vars(Conv2d)


@pytest.mark.parametrize(
    ("maps", "options", "file"),
    [
        (1, {}, "05_convolution_one_map.py"),
        (2, {"padding": 1}, "07_convolution_padding.py"),
        (1, {"stride": 2}, "08_convolution_stride.py"),
    ],
)
def test_a_call_runs_the_first_step_that_covers_it(maps, options, file, course):
    hand_in(course, file[3:-3], "return 1 / 0")
    w = torch.randn(maps, 1, 2, 2, requires_grad=True)
    with using(course), pytest.raises(LenetError, match=f"ZeroDivisionError.*{file}"):
        LF.conv2d(torch.randn(1, 1, 4, 4), w, **options).sum().backward()


def test_a_missing_bias_and_a_call_that_no_step_covers(course):
    x, w = torch.ones(2, 1, 3, 3, requires_grad=True), torch.ones(1, 1, 1, 1)
    with using(course):
        LF.avg_pool2d(LF.conv2d(x, w), 2, stride=1).sum().backward()
    assert x.grad[0, 0, 1].tolist() == [0.5, 1, 0.5]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (AUTOGRAD, "01_linear.py calls autograd"),
        ("return δ @ w, x.T @ δ, None", "01_linear.py.* invalid gradient.*lenet gradcheck"),
        ("return δ @ x", r"RuntimeError.*line \d+ of 01_linear.py"),
    ],
)
def test_a_backward_that_is_borrowed_or_broken_gets_one_line(body, message, course):
    hand_in(course, "linear", body)
    with pytest.raises(LenetError, match=message), using(course):
        LF.linear(torch.ones(2, 3), torch.ones(4, 3, requires_grad=True)).sum().backward()


def test_a_blank_step_runs_our_function(tmp_path):
    model = LeNet5()
    ours = gradients(model)
    write(tmp_path, steps=LAYERS)
    hand_in(tmp_path, "linear", "return δ @ w, δ.T @ x, -δ.sum(0)\nraise NotImplementedError")
    with using(tmp_path):
        torch.testing.assert_close(gradients(model), (*ours[:-1], -ours[-1]))  # F6's bias


def test_a_folder_with_no_needed_step_written_is_refused(train, cli, course):
    for name in NEEDED:
        hand_in(course, name, "raise NotImplementedError")
    hand_in(course, "relu")
    for status, out, err in (train(), cli("explore", "--layers", course, "--port", 0)):
        assert (status, out) == (1, "")
        assert re.fullmatch("lenet: .*01_linear.py is still blank; write .*04_squash.py.*\n", err)


def test_training_says_whose_functions_run_and_which_are_wrong(train, course, tmp_path):
    hand_in(course, MANY, changed(ANSWERS[MANY], "rot180(w)", "w"))
    hand_in(course, "relu", "a syntax error in a step that is not needed")
    hand_in(course, "rbf_map_loss", "raise NotImplementedError")
    hand_in(course, "rbf", "if len(x) == 0:\n    return x, w\nraise NotImplementedError")
    status, out, err = train()
    assert (status, "Test error" in out) == (0, True), err
    assert "with the Functions in course" in err
    assert len(re.search(r"Steps in use: (.*)", err)[1].split()) == len(NEEDED) - 2
    assert "blank, so lenet's own Functions run: 13_rbf.py, 18_rbf_map_loss.py" in err
    assert "In 06_convolution_many_maps.py, dx is wrong" in err
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["backend"] == "exercises"


@pytest.mark.parametrize(
    ("name", "body", "message"),
    [
        ("linear", AUTOGRAD, "01_linear.py.* calls autograd"),
        ("linear", "return δ @ w, δ.T @ x, δ.sum(0).numpy()", "db is a ndarray, not a tensor"),
        ("squash", "return δ *", "04_squash.py raised SyntaxError"),
    ],
)
def test_an_unusable_step_is_named_before_anything_is_trained(name, body, message, train, course):
    hand_in(course, name, body)
    status, out, err = train()
    assert (status, out) == (1, "")
    assert re.fullmatch(f"lenet: .*{message}.*\n", err), err
    assert not list(course.parent.rglob("*.pt"))


def test_a_nan_that_the_marks_miss_is_traced_to_its_function(train, course):
    hand_in(course, "squash", f"{ANSWERS['squash']} * (1 if len(δ) < 32 else torch.nan)")
    status, _, err = train("--limit", 64)
    assert status == 1
    assert re.search(r"not finite.* Squash.backward in course.04_squash.py returned NaN", err)
    assert "--lr" not in err


def test_a_right_backward_is_not_blamed_for_an_overflow(course):
    x, w = torch.ones(1, 2, requires_grad=True), torch.full((2, 2), 1e30)
    student = Student(*steps_at(course))
    student.apply(Linear, x, w, torch.zeros(2)).backward(w[:1])
    assert (x.grad.isinf().all(), student.fault) == (True, "")


def test_the_explorer_serves_inside_the_students_layers(cli, course, monkeypatch):
    hand_in(course, "relu", "return 1 / 0")

    def serve(server):
        server.server_close()
        LF.relu(torch.ones(1, requires_grad=True)).backward()

    monkeypatch.setattr("werkzeug.serving.BaseWSGIServer.serve_forever", serve)
    status, _, err = cli("explore", "--layers", course, "--port", 0, "--no-browser")
    assert (status, f"It runs the Functions in {course}" in err) == (1, True)
    assert re.search("ZeroDivisionError.*03_relu.py", err)
