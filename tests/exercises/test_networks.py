"""Whole networks: our answers against autograd, the marks for a chain and an engine, the finale."""

import re

import pytest
import torch

from lenet import exercises
from lenet.backprop import engine, lenet5, two_layers
from lenet.backprop.skip import Skip
from lenet.checking import gradcheck
from lenet.errors import LenetError
from lenet.exercises import finale
from lenet.exercises.examples import EXAMPLES, TWO_LAYERS
from lenet.exercises.marking import mark_step
from lenet.exercises.marks import Marks
from lenet.exercises.steps import STEPS
from lenet.functional import rbf_map_loss
from lenet.functional.add import Add
from lenet.functional.sparse_convolution import kernel_numbers
from lenet.models import LeNet5
from tests.exercises.students import ANSWERS, LOOPS, STEP, changed, hand_in

MANY = "convolution_many_maps"


@pytest.fixture
def course(tmp_path, monkeypatch):
    def mark(folder, steps):  # in this process, which is quicker
        return Marks([mark_step(STEPS[number - 1], folder) for number in steps])

    monkeypatch.setattr(finale, "mark", mark)
    for number in (*STEP["lenet5"].needs, 23, 25, 26):
        hand_in(tmp_path, STEPS[number - 1].name)
    return tmp_path


def marked(folder, name):
    mark = mark_step(STEP[name], folder)
    return "\n".join([f"{mark.state}: {mark.finding}", *mark.details])


def test_the_two_layers_and_the_skip_have_autograds_gradients():
    x, y, θ, λ = TWO_LAYERS[-1]
    leaves = [parameter.clone().requires_grad_() for parameter in θ]
    true = torch.autograd.grad(two_layers.loss(x, y, leaves, λ), leaves)
    torch.testing.assert_close(two_layers.backward(x, y, θ, λ), true)
    assert gradcheck(Skip, *EXAMPLES["skip_connection"][-1])


def test_the_chain_is_lenet5s():
    model, x, labels = LeNet5().double(), torch.randn(2, 1, 32, 32).double(), torch.tensor([3, 7])
    rbf_map_loss(model(x), labels, lenet5.J, lenet5.T).backward()
    trained = {name: [*getattr(model, name.lower()).parameters()] for name in lenet5.LAYERS}
    plain = (1, 1), (0, 0)
    constants = {"C1": plain, "C3": (kernel_numbers(model.c3[0].table), *plain), "C5": plain}
    θ = {name: (*pair, *constants.get(name, ())) for name, pair in trained.items()}
    with torch.no_grad():
        _, back = lenet5.forward(x, labels, θ | {"RBF": [model.output[0].centers]})
        found = lenet5.backward(back)
    torch.testing.assert_close(found, {name: (w.grad, b.grad) for name, (w, b) in trained.items()})


def test_the_engine_adds_up_a_ladder_of_doublings():
    x = first = engine.Node(torch.tensor(1.0))
    for _ in range(40):
        x = engine.record(Add, x, x)
    engine.backward(x)
    assert first.grad == 2**40


SQUASH = 'd = back[name + " squash"](d)[0]'


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (SQUASH, "", "layer is F6 squash\n.*left out.*F6.. is called in its turn"),
        (SQUASH, f"if name[0] != 'S':\n        {SQUASH}", "layer is S4 squash\n.*left out"),
        (SQUASH, SQUASH.replace("d =", "_ ="), "layer is F6\n.*it is that of F6 squash"),
        (SQUASH, SQUASH.replace("[0]", ""), "layer is F6\n.*returns a tuple"),
        ("d.reshape(-1, 120, 1, 1)", "d", "layer is C5 squash\n.*undo the flatten"),
        ("(1.0)", "(0.5)", "layer is loss\n.*E at E is 1"),
        ("(1.0)[0])[0]", "(1.0)[0])[1]", "layer is F6 squash\n.*its delta is wrong$"),
        ('"C1"]', '"C1"][::-1]', "layer is F6 squash\n.*too late.*C1 squash.. is called"),
        ('"S4", "C3", "S2", "C1"', '"S4", "C3", "S2"', "layer is C1 squash\n.*the chain ends"),
        ("(-1, 120,", "(2, 120,", "RuntimeError"),
        ("rest[:2]", "rest[1::-1]", "every delta is right, but the gradients of F6"),
        ("return found", "", "backward returns None"),
        ('back["RBF"]', 'back["rbf"]', r"KeyError.*line \d+ of 25_lenet5.py"),
        (
            "return found",
            "import lenet.backprop.lenet5 as l\nreturn l.backward(back)",
            "finished code",
        ),
    ],
)
def test_a_wrong_chain_is_named_at_its_first_wrong_layer(old, new, words, course):
    hand_in(course, "lenet5", changed(ANSWERS["lenet5"], old, new))
    assert re.match(f"FAILED: .*{words}", found := marked(course, "lenet5")), found


@pytest.mark.parametrize(
    ("name", "body", "words"),
    [
        (
            MANY,
            changed(ANSWERS[MANY], "rot180(w)", "w"),
            "is C5\n.*06_conv.* gives wrong",
        ),
        ("subsampling", "raise NotImplementedError", "is S4\n.*11_subsampling.py is still blank"),
        ("squash", "return δ @ a", "is F6 squash\n.*04_squash.py stops there.*RuntimeError"),
        (MANY, LOOPS, "^ok"),
    ],
)
def test_a_right_chain_names_the_step_that_lets_it_down(name, body, words, course):
    hand_in(course, name, body)
    assert re.search(words, found := marked(course, "lenet5")), found


BY_PATHS = (
    ANSWERS["engine"].rpartition("---")[0]
    + """---
def send(node, d):
    if isinstance(node, Node) and d is not None:
        node.grad = d if node.grad is None else node.grad + d
        for x, dx in zip(node.inputs, node.back(d) if node.back else ()):
            send(x, dx)
send(loss, torch.tensor(1.0))
"""
)
ADD = "x.grad = x.grad + dx"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (ADD, "x.grad = dx", "a is used twice, but keeps only one"),
        (ADD, "x.grad = x.grad.add_(dx) if torch.is_tensor(x.grad) else dx", "added to in place"),
        (" if node not in order", "", r"sort gives \[a, a, E\], which has a twice"),
        ("[last]", "[last] * bool(last.inputs)", "lacks a; list leaves too"),
        ("order = []", "return", "sort returns no list"),
        (ANSWERS["engine"], BY_PATHS, "exponential time.*\n.*called more than once"),
        ("nodes[::-1]", "nodes", "c has its turn before E"),
        ("order + [last]", "[last] + order", "has E before its input a"),
        ("nodes[::-1]", "nodes[:-2:-1]", "the back of c is never called"),
        ("torch.tensor(1.0)", "loss.value", "start with a gradient of 1"),
        ("y, inputs,", "y, [x for x in inputs if isinstance(x, Node)],", "a constant's gradient"),
        (" and dx is not None", "", "TypeError(?s:.*)gradient for b is None"),
        ("y, inputs,", "y, [getattr(x, 'value', x) for x in inputs],", "record keep the Nodes"),
        (ADD, "x.grad = dx if not x.grad else x.grad + dx", "Boolean value(?s:.*)`is None`"),
        (ADD, "x.grad = x.grad + dx.sum()", "u.grad and v.grad are wrong"),
        ('getattr(x, "value", x)', "x if torch.is_tensor(x) else x.value", "'tuple' object"),
        (ADD, "x.grad = None", "a gets no gradient"),
        ("return Node(y, inputs, back)", "return y", "record returns no Node"),
    ],
)
def test_a_wrong_engine_is_told_what_it_did(old, new, words, tmp_path):
    hand_in(tmp_path, "engine", changed(ANSWERS["engine"], old, new))
    assert re.match(f"FAILED: (?s:.*){words}", found := marked(tmp_path, "engine")), found


def test_the_course_ends_with_training_by_the_students_code_alone(cli, course, mnist, monkeypatch):
    few = type(mnist)(**vars(mnist) | {"train": mnist.train[:1280], "test": mnist.test[:250]})
    monkeypatch.setattr(finale, "open_dataset", lambda name: few)
    noting = "torch.noted.add(({!r}, torch.is_inference_mode_enabled()))\n"
    monkeypatch.setattr(torch, "noted", set(), raising=False)
    for name, line in [(MANY, "return dx"), ("engine", "nodes ="), ("two_layers", "parameter -=")]:
        hand_in(course, name, changed(ANSWERS[name], line, noting.format(name) + line))
    hand_in(course, "rbf", changed(ANSWERS["rbf"], "pull.sum(1)", "pull.sum(1).double()"))
    status, out, err = cli("exercises", course, "--train")
    assert status == 0, err
    assert float(re.search(r"Test error (\S+)%", out)[1]) < 30
    assert {name for name, is_off in torch.noted if is_off} == {MANY, "engine", "two_layers"}


def test_training_waits_for_the_steps_that_it_needs(course):
    hand_in(course, "two_layers", ANSWERS["two_layers"].partition("---")[0])
    with pytest.raises(LenetError, match=r"^23_two_layers.py must pass first"):
        exercises.train(course)
