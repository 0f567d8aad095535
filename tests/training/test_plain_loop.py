"""Whatever works in a plain torch loop gives the same weights under `lenet.train`."""

import ast
import copy
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import prune
from torch.optim import lr_scheduler
from torch.testing import assert_close

import lenet
from lenet.models.objective import Objective
from lenet.training.batches import generator, seed_for
from tests.manual import ROOT, blocks

pytestmark = pytest.mark.usefixtures("no_pictures")

SAMPLES, BATCH, EPOCHS, RATE, DECAY = 96, 32, 3, 0.003, 0.1
AS_IN_A_LOOP = {"limit": SAMPLES, "batch_size": BATCH, "epochs": EPOCHS, "distortion": None}
ADAMW = {"lr": RATE, "weight_decay": DECAY, "schedule": "constant"}


def convolutional(last=nn.Linear):
    """Every layer has a kernel."""
    features = nn.Conv2d(1, 4, 5), nn.Tanh(), nn.AvgPool2d(4)
    return nn.Sequential(*features, nn.Flatten(), last(144, 10))


class Bounded(nn.Linear):
    def forward(self, x):
        self.weight.data = self.weight.data.clamp(-0.08, 0.08)
        return super().forward(x)


def clamped_by_a_hook():
    def clamp(layer, _):
        layer.weight.data = layer.weight.data.clamp(-0.08, 0.08)

    model = convolutional()
    model[-1].register_forward_pre_hook(clamp)
    return model


def pruned():
    model = convolutional()
    prune.l1_unstructured(model[-1], "weight", 0.5)
    return model


class Adversarial(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = convolutional()

    def forward(self, x):
        if self.training:
            x = x.detach().requires_grad_()
            self.body(x).square().sum().backward()
            x = (x + 0.1 * x.grad.tanh()).detach()
            self.zero_grad()
        return self.body(x)


class Branching(nn.Module):
    """One layer is used by some batches, and another by none."""

    def __init__(self):
        super().__init__()
        self.body, self.extra, self.unused = convolutional(), nn.Linear(10, 10), nn.Linear(2, 2)

    def forward(self, x):
        return self.extra(self.body(x)) if x[0].mean() > 0.12 else self.body(x)


def by_hand(model, samples, optimizer, loss=F.cross_entropy, scheduler=None, callbacks=()):
    run = SimpleNamespace(model=model, step=0)

    def call(hook):
        for callback in callbacks:
            getattr(callback, hook, lambda _: None)(run)

    for epoch in range(EPOCHS):
        torch.manual_seed(seed_for(0, epoch, 1))
        model.train()
        for batch in torch.randperm(SAMPLES, generator=generator(0, epoch)).split(BATCH):
            run.x, run.labels = samples.pictures[batch] / 255, samples.labels[batch]
            call("before_forward")
            optimizer.zero_grad()
            loss(model(run.x), run.labels).backward()
            call("after_backward")
            optimizer.step()
            run.step += 1
            if scheduler:
                scheduler.step()
            call("after_step")
        call("after_epoch")
        model.eval()(samples.pictures[:2] / 255)  # as validation does


def twins(make):
    for _ in range(2):
        torch.manual_seed(0)
        yield make()


def assert_same(ours, theirs, start):
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=5e-5)
    assert any((theirs.state_dict()[n] - t).abs().max() > 1e-3 for n, t in start.items())


@pytest.fixture
def few(few):
    return replace(few, test=few.test[:20])


@pytest.mark.parametrize(
    "make",
    [
        convolutional,
        lambda: convolutional(Bounded),
        clamped_by_a_hook,
        pruned,
        Adversarial,
        Branching,
    ],
)
@pytest.mark.parametrize("plain", [False, True])
def test_a_network(train, make, plain):
    ours, theirs = twins(make)
    start = copy.deepcopy(ours.state_dict())
    run = train(ours, plain=plain, **AS_IN_A_LOOP, **ADAMW)
    adamw = torch.optim.AdamW(theirs.parameters(), RATE, weight_decay=DECAY)
    by_hand(theirs, run.splits.train, adamw)
    assert_same(ours, theirs, start)


def clip(run):
    nn.utils.clip_grad_norm_(run.model.parameters(), 0.05)


def rebind_gradients(run):
    run.model[0].weight.grad = run.model[0].weight.grad.abs()
    run.model[-1].weight.grad.data = run.model[-1].weight.grad.flip(0)


def rebind_weights(run):
    for p in run.model.parameters():
        p.data = 0.9 * p.data


def transpose_memory(run):
    weight = run.model[-1].weight
    weight.data = weight.data.T.contiguous().T if run.step % 2 else weight.data.contiguous()


def prune_once(run):
    if not prune.is_pruned(run.model):
        prune.l1_unstructured(run.model[-1], "bias", 0.5)


def add_last_gradient(run):
    gradient = run.model[0].weight.grad
    run.model[0].weight.grad, run.last = gradient - getattr(run, "last", 0), gradient


def with_a_mirrored_copy(run):
    run.x, run.labels = torch.cat([run.x, run.x.flip(3)]), run.labels.repeat(2)


def every_other(run):
    run.x, run.labels = run.x[::2], run.labels[::2]


CALLBACKS = {
    "other pictures": {"before_forward": lambda run: run.x.mul_(run.step % 3)},
    "more samples": {"before_forward": with_a_mirrored_copy},
    "fewer samples": {"before_forward": every_other},
    "a kept gradient": {"after_backward": add_last_gradient},
    "clipping": {"after_backward": clip},
    "other gradients": {"after_backward": rebind_gradients},
    "zero_grad": {"after_step": lambda run: run.model.zero_grad()},
    "other weights": {"after_step": rebind_weights},
    "another layout": {"after_step": transpose_memory},
    "freezing and thawing": {"after_epoch": lambda r: r.model[0].requires_grad_(r.step > 3)},
    "another layer": {"after_epoch": lambda run: run.model.__setitem__(1, nn.Sigmoid())},
    "pruning": {"after_epoch": prune_once},
    "a hook": {"after_epoch": lambda r: r.model[0].weight.register_hook(torch.neg)},
}


@pytest.mark.parametrize("name", CALLBACKS)
def test_a_callback_beside_the_kernels(train, name):
    (ours, theirs), callbacks = twins(convolutional), [SimpleNamespace(**CALLBACKS[name])]
    start = {"0.weight": ours[0].weight.detach().clone()}
    run = train(ours, callbacks=callbacks, **AS_IN_A_LOOP, **ADAMW)
    adamw = torch.optim.AdamW(theirs.parameters(), RATE, weight_decay=DECAY)
    by_hand(theirs, run.splits.train, adamw, callbacks=callbacks)
    assert run.metrics["backend"] == "kernels"
    assert_same(ours, theirs, start)


@pytest.fixture(scope="module")
def manual():
    """The classes and functions that the page on hooks defines."""
    namespace = {"torch": torch, "F": F}
    for block in blocks(ROOT / "docs" / "hooks.md", "python"):
        page = ast.parse(block["code"])
        page.body = [node for node in page.body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
        exec(compile(page, "hooks.md", "exec"), namespace)
    return SimpleNamespace(**namespace)


def mixup_by_hand(model, x, labels):
    share, other = torch.rand(()), torch.randperm(len(x))
    scores = model(share * x + (1 - share) * x[other])
    losses = F.cross_entropy(scores, labels), F.cross_entropy(scores, labels[other])
    return share * losses[0] + (1 - share) * losses[1]


def distillation_by_hand(model, x, labels, teacher):
    scores = model(x)
    soft = F.kl_div((scores / 4).log_softmax(1), (teacher(x) / 4).softmax(1), reduction="batchmean")
    return F.cross_entropy(scores, labels) + 16 * soft


@pytest.mark.parametrize("name", ["mixup", "distillation", "accumulation"])
def test_the_manuals_callbacks(train, manual, name):
    (ours, theirs), teacher = twins(convolutional), convolutional().requires_grad_(False)
    start = copy.deepcopy(ours.state_dict())
    own, loss_of, every = {
        "mixup": ({"callbacks": [manual.Mixup()]}, mixup_by_hand, 1),
        "distillation": (
            {"callbacks": [manual.Teacher(teacher)], "loss": manual.distillation},
            partial(distillation_by_hand, teacher=teacher),
            1,
        ),
        "accumulation": (
            {"callbacks": [manual.Accumulate(2)]},
            lambda model, x, labels: F.cross_entropy(model(x), labels) / 2,
            2,
        ),
    }[name]
    run = train(ours, **own, **AS_IN_A_LOOP, **ADAMW)
    assert run.metrics["backend"] == "kernels"

    adamw = torch.optim.AdamW(theirs.parameters(), RATE, weight_decay=DECAY)
    samples, steps = run.splits.train, 0
    for epoch in range(EPOCHS):
        torch.manual_seed(seed_for(0, epoch, 1))
        for batch in torch.randperm(SAMPLES, generator=generator(0, epoch)).split(BATCH):
            loss_of(theirs, samples.pictures[batch] / 255, samples.labels[batch]).backward()
            if (steps := steps + 1) % every == 0:
                adamw.step()
                adamw.zero_grad()
    assert_same(ours, theirs, start)


@pytest.mark.parametrize("change", [lambda run: run.labels.fill_(3), every_other])
def test_the_training_error_is_counted_against_the_true_labels(train, change):
    still = {"lr": 1e-30, "weight_decay": 0, **AS_IN_A_LOOP}
    changed, usual = (
        train(model, callbacks=callbacks, **still).history[0]
        for model, callbacks in zip(
            twins(convolutional), ([SimpleNamespace(before_forward=change)], []), strict=True
        )
    )
    assert changed["train_error"] == usual["train_error"]
    assert changed["loss"] != pytest.approx(usual["loss"])


@pytest.mark.parametrize("name", ["rbf_map", "rbf_mse", "softmax_cross_entropy", "log_likelihood"])
def test_a_loss_of_soft_labels_is_the_mean_of_those_of_the_classes(name):
    scores, loss = torch.rand(6, 10, requires_grad=True), Objective(name, 2.0, 3.0)
    first, second = torch.randint(10, (2, 6))
    mixed = loss(scores, 0.3 * F.one_hot(first, 10) + 0.7 * F.one_hot(second, 10))
    expected = 0.3 * loss(scores, first) + 0.7 * loss(scores, second)
    assert_close(*([some, *torch.autograd.grad(some, scores)] for some in (mixed, expected)))


@pytest.mark.parametrize("name", ["sigmoid_cross_entropy", "squared_error", "margin"])
def test_soft_labels_are_the_targets_of_the_other_losses(name):
    scores, labels = torch.randn(6, 10), torch.randint(10, (6,))
    loss = Objective(name)
    assert_close(loss(scores, F.one_hot(labels, 10).float()), loss(scores, labels))
    with pytest.raises(lenet.LenetError, match="give a loss of your own"):
        loss(scores, (labels, labels))


class ByAssignment(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {"lr": 0.5})

    def step(self):
        for p in self.param_groups[0]["params"]:
            p.data = p.data - 0.5 * p.grad


def nesterov(model):
    groups = [{"params": model[0].parameters(), "lr": 0.3}, {"params": model[-1].parameters()}]
    optimizer = torch.optim.SGD(groups, 0.1, momentum=0.8, nesterov=True)
    return {"optimizer": optimizer, "scheduler": lr_scheduler.MultiStepLR(optimizer, [2, 5])}


def learnt_scale(model):
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = nn.Parameter(torch.ones(1))

        def forward(self, scores, labels):
            return self.scale * F.cross_entropy(self.scale * scores, labels, label_smoothing=0.2)

    loss = Scaled()
    return {"loss": loss, "optimizer": torch.optim.SGD([*model.parameters(), loss.scale], 0.1)}


@pytest.mark.parametrize(
    "own", [nesterov, learnt_scale, lambda model: {"optimizer": ByAssignment(model.parameters())}]
)
def test_an_own_loss_optimiser_and_scheduler(train, own):
    ours, theirs = twins(convolutional)
    start = copy.deepcopy(ours.state_dict())
    run = train(ours, **own(ours), **AS_IN_A_LOOP)
    by_hand(theirs, run.splits.train, **own(theirs))
    assert run.metrics["backend"] == "kernels"
    assert_same(ours, theirs, start)


@pytest.mark.parametrize("given", [{}, {"momentum": 0.9}, {"momentum": 0.5}])
def test_sgd_has_a_momentum_only_when_one_is_given(train, given):
    ours, theirs = twins(convolutional)
    start, settings = copy.deepcopy(ours.state_dict()), {"lr": 0.1, "weight_decay": 0, **given}
    run = train(ours, optimizer="sgd", schedule="constant", **settings, **AS_IN_A_LOOP)
    by_hand(theirs, run.splits.train, torch.optim.SGD(theirs.parameters(), **settings))
    assert_same(ours, theirs, start)


@pytest.mark.parametrize(
    "recipe",
    [
        lenet.Recipe("mine", "", lr=0.01),
        lenet.Recipe("mine", "", "LeNet5", {}, lr=0.01),
        replace(lenet.RECIPES["default"], lr=0.01, weight_decay=0),
        replace(copy.deepcopy(replace(lenet.RECIPES["default"], lr=0.01)), weight_decay=0),
    ],
)
def test_a_rate_that_was_written_out_is_kept_though_it_is_the_recipes_own(train, recipe):
    ours, theirs = twins(convolutional)
    start = copy.deepcopy(ours.state_dict())
    run = train(ours, recipe=recipe, schedule="constant", **AS_IN_A_LOOP)
    by_hand(theirs, run.splits.train, torch.optim.Adam(theirs.parameters(), 0.01))
    assert_same(ours, theirs, start)
