"""The user's own loss, optimiser, scheduler and callbacks: what they see, and how they resume."""

import copy
from collections import deque
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.nn.utils import prune
from torch.optim import lr_scheduler
from torch.testing import assert_close

import lenet
from lenet import LenetError
from lenet.models import LeNet5
from lenet.training.own import HOOKS

pytestmark = pytest.mark.usefixtures("no_pictures", "trusted_kernels")

SHORT = {"limit": 64, "batch_size": 32, "epochs": 3}


@pytest.fixture
def few(few):
    return replace(few, test=few.test[:20])


def network():
    torch.manual_seed(0)
    features = nn.Conv2d(1, 4, 5), nn.ReLU(), nn.MaxPool2d(4)
    return nn.Sequential(*features, nn.Flatten(), nn.Dropout(0.2), nn.Linear(144, 10))


def test_the_hooks_come_in_order_and_watching_changes_no_bit(train):
    calls = []

    def note(hook):
        return lambda run: calls.append((hook, run.step, len(run.history)))

    watcher = SimpleNamespace(**{hook: note(hook) for hook in HOOKS if hook != "on_log"})
    watched = train(callbacks=[watcher], limit=64, batch_size=32)
    assert calls == [
        *(("before_training", 0, 0), ("before_epoch", 0, 0)),
        *(("before_forward", 0, 0), ("after_backward", 0, 0), ("after_step", 1, 0)),
        *(("before_forward", 1, 0), ("after_backward", 1, 0), ("after_step", 2, 0)),
        *(("after_epoch", 2, 1), ("after_training", 2, 1)),
    ]
    alone = train(limit=64, batch_size=32)
    assert_close(watched.model.state_dict(), alone.model.state_dict(), rtol=0, atol=0)


def test_what_is_logged_reaches_the_history_the_checkpoint_and_the_dashboard(train, few):
    losses = []

    class Logger:
        def after_step(self, run):
            losses.append(float(run.loss))
            run.log("batch", run.loss)

        def after_epoch(self, run):
            run.log("twice", np.float32(2) * run.history[-1]["batch"])

    run = train(callbacks=[Logger()], **SHORT)
    assert [row["batch"] for row in run.history] == losses[1::2]
    assert run.history[0]["loss"] == pytest.approx(np.mean(losses[:2]))
    events = EventAccumulator(str(run.folder)).Reload()
    assert [(e.step, e.value) for e in events.Scalars("batch")] == list(enumerate(losses, 1))
    assert [e.value for e in events.Scalars("twice")] == [2 * loss for loss in losses[1::2]]
    assert lenet.train(data=few, resume=run, callbacks=[]).history == run.history


@pytest.mark.parametrize("recipe", ["default", "boosted"])
@pytest.mark.parametrize(
    ("hook", "steps"), [("after_step", 3), ("after_epoch", 4), ("before_epoch", 4)]
)
def test_a_stopped_run_is_finished(train, few, recipe, hook, steps):
    stop = SimpleNamespace(**{hook: lambda run: run.step >= 3 and run.stop("enough")})
    run = train(recipe=recipe, callbacks=[stop], **SHORT)
    assert (run.step, run.metrics["epochs"], run.metrics["outcome"]) == (steps, 2, "enough")
    assert_close(lenet.load(run).state_dict(), run.model.state_dict(), rtol=0, atol=0)
    assert lenet.train(data=few, resume=run, callbacks=[stop]).metrics == run.metrics


class Warming:
    """A loss with a state, and with no `state_dict`."""

    def __init__(self):
        self.calls = 0

    def __call__(self, scores, labels):
        self.calls += 1
        return F.cross_entropy(scores, labels, label_smoothing=1 / (1 + self.calls))


class Shrinking:
    """A callback with a `state_dict`."""

    factor = 1.0

    def after_backward(self, run):
        self.factor *= 0.8
        run.model[0].weight.grad *= self.factor

    def state_dict(self):
        return {"factor": np.float64(self.factor)}

    def load_state_dict(self, state):
        self.factor = state["factor"]


class Averaging:
    """A callback with plain attributes, a part that has a state, and the model's parameters."""

    def __init__(self, model, fail_at):
        self.average, self.fail_at = torch.optim.swa_utils.AveragedModel(model), fail_at
        self.parameters = list(model.parameters())

    def after_step(self, run):
        if run.step == self.fail_at:
            raise KeyboardInterrupt
        self.average.update_parameters(run.model)
        self.norms.append(self.parameters[0].detach().norm())
        self.decay.last_epoch += 1
        self.aliases[0].clamp_(-0.1, 0.1)

    def before_training(self, run):
        self.decay = lr_scheduler.StepLR(torch.optim.SGD(self.parameters), 3)
        self.aliases = list(run.model.state_dict().values())
        self.norms = []


def own_code(fail_at=None):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=6)
    callbacks = [Shrinking(), Averaging(model, fail_at)]
    return {"model": model, "loss": Warming(), "optimizer": optimizer} | {
        "scheduler": scheduler,
        "callbacks": callbacks,
    }


@pytest.mark.parametrize("fail_at", [1, 4, 5])
def test_a_resumed_run_restores_their_state_and_ends_bit_equal(train, few, fail_at):
    whole, again = own_code(), own_code()
    train(**whole, **SHORT)
    with pytest.raises(KeyboardInterrupt):
        train(**own_code(fail_at), **SHORT, out="broken")
    run = lenet.train(data=few, resume="broken", **again)
    assert run.metrics["backend"] == "kernels"
    ends = [
        (
            own["model"].state_dict(),
            own["callbacks"][1].average.state_dict(),
            own["callbacks"][1].norms,
        )
        for own in (whole, again)
    ]
    assert_close(*ends, rtol=0, atol=0)
    assert again["callbacks"][1].decay.last_epoch == 6


def test_what_a_resume_cannot_bring_back_is_named(train, few, interrupt, capsys):
    class Keeper:
        def __init__(self):
            self.recent, self.late, self.constant = deque(), None, deque([1])

        def after_step(self, run):
            self.recent.append(1)
            self.late = self.late or nn.Linear(1, 1)

    interrupt(2)
    with pytest.raises(KeyboardInterrupt):
        train(network(), callbacks=[Keeper(), Shrinking()], out="run", **SHORT)
    lenet.train(data=few, resume="run", callbacks=[Keeper()], quiet=True)
    said = capsys.readouterr().err
    assert "Keeper's recent, late cannot be restored" in said
    assert "goes on without its callback Shrinking" in said


@pytest.mark.parametrize("hook", ["after_epoch", "after_training"])
def test_the_metrics_are_those_of_the_weights_that_a_callback_leaves(train, few, hook):
    start = network().state_dict()
    back = SimpleNamespace(**{hook: lambda run: run.model.load_state_dict(start)})
    run, still = train(network(), callbacks=[back]), train(network(), lr=1e-30, weight_decay=0)
    for key in ("test_error", "validation_error"):
        assert run.metrics[key] == still.metrics[key]
    assert lenet.load(run).lenet_record["thresholds"] == still.network.thresholds


def test_our_optimiser_follows_a_new_layer_a_pruned_one_and_a_new_rate(train, few, interrupt):
    class Surgery:
        def before_epoch(self, run):
            if len(run.history) == 1:
                run.model[-1] = nn.Linear(144, 10)
                nn.init.zeros_(run.model[-1].weight)
                prune.l1_unstructured(run.model[0], "weight", 0.5)

        def after_epoch(self, run):
            rates.append(run.optimizer.param_groups[0]["lr"])
            run.optimizer.param_groups[0]["lr"] /= 2

    rates, settings = [], {"schedule": "paper", "lr": 0.01, **SHORT}
    whole = train(network(), callbacks=[Surgery()], **settings).model
    assert whole[-1].weight.any()
    assert rates == pytest.approx([0.001, 0.0001, 0.0025])  # the schedule starts again at its end
    interrupt(3)
    with pytest.raises(KeyboardInterrupt):
        train(network(), callbacks=[Surgery()], out="run", **settings)
    prune.identity((model := network())[0], "weight")
    lenet.train(model, few, resume="run", callbacks=[Surgery()])
    assert_close(model.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_a_run_that_fails_before_its_first_update_leaves_its_folder_free(train):
    with pytest.raises(ZeroDivisionError):
        train(network(), loss=lambda *_: 1 / 0, out="run")
    assert train(network(), out="run").metrics["epochs"] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loss": None}, "loss is your own Warming; to resume, give it again as loss="),
        ({"scheduler": None}, "scheduler is your own OneCycleLR"),
        ({"optimizer": None, "scheduler": None}, "optimizer is your own Adam"),
        ({"callbacks": None}, r"has callbacks \(Shrinking, Averaging\)"),
        ({"epochs": 9}, "keeps the run's own epochs"),
        (
            {
                "data": torch.utils.data.TensorDataset(
                    torch.eye(28).expand(80, 28, 28), torch.arange(80) % 10
                )
            },
            "is not the data",
        ),
    ],
)
def test_a_resume_that_lacks_some_is_refused_and_leaves_the_model(train, few, change, message):
    with pytest.raises(KeyboardInterrupt):
        train(**own_code(3), **SHORT, out="broken")
    own = own_code() | {"data": few} | change
    with pytest.raises(LenetError, match=message):
        lenet.train(resume="broken", **{name: v for name, v in own.items() if v is not None})
    assert_close(own["model"].state_dict(), network().state_dict(), rtol=0, atol=0)


def test_a_named_schedule_drives_an_own_optimiser_on_request(train):
    model, rates = network(), []
    optimizer = torch.optim.SGD(model.parameters(), 0.5)
    note = SimpleNamespace(after_backward=lambda _: rates.append(optimizer.param_groups[0]["lr"]))
    train(model, optimizer=optimizer, schedule="paper", callbacks=[note], **SHORT)
    assert rates == pytest.approx([0.5, 0.1, 0.05, 0.05, 0.01, 0.01])


def test_a_named_schedule_takes_a_new_group_and_hands_the_rates_back(train):
    model, rates = network(), []
    optimizer = torch.optim.SGD(model[-1].parameters(), 0.5)

    def thaw(run):
        if len(optimizer.param_groups) == 1:
            optimizer.add_param_group({"params": model[0].parameters(), "lr": 0.1})

    def note(run):
        rates.append([group["lr"] for group in optimizer.param_groups])

    callbacks = [SimpleNamespace(after_epoch=thaw, after_backward=note)]
    train(model, optimizer=optimizer, schedule="paper", callbacks=callbacks, **SHORT)
    assert rates[-1] == pytest.approx([0.01, 0.002])
    assert [group["lr"] for group in optimizer.param_groups] == [0.5, 0.1]

    rates.clear()
    optimizer.param_groups[0]["lr"] = 0.02
    run = train(model, optimizer=optimizer, schedule="paper", callbacks=callbacks, **SHORT)
    assert (rates[0], run.recipe.lr) == ([0.02, 0.1], 0.02)


def scheduled(train, make, epochs=2):
    model = network()
    scheduler = make(torch.optim.SGD(model.parameters(), 0.1))
    return train(model, scheduler=scheduler, limit=100, batch_size=2, epochs=epochs)


@pytest.mark.parametrize(
    "make",
    [
        lambda optimizer: lr_scheduler.StepLR(optimizer, 1, 0.7),
        lambda optimizer: lr_scheduler.ExponentialLR(optimizer, 0.86),
        lambda optimizer: lr_scheduler.PolynomialLR(optimizer, 10),
    ],
)
def test_a_scheduler_that_counts_epochs_is_stopped_with_the_remedy(train, make):
    with pytest.raises(LenetError, match=r"took the rate from 0.1 .* an epoch has 50.*after_epoch"):
        scheduled(train, make)
    assert scheduled(train, make, epochs=1).step == 50


def test_also_where_the_first_epoch_is_too_short_to_show_it(train):
    scheduler = lr_scheduler.StepLR(torch.optim.SGD((model := network()).parameters()), 1, 0.7)
    with pytest.raises(LenetError, match="an epoch has 10;"):
        train(model, scheduler=scheduler, limit=20, batch_size=2, epochs=10)


@pytest.mark.parametrize(
    "make",
    [
        lambda optimizer: lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 50),
        lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, 50),
        lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=100),
        lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda step: float(step > 60)),
    ],
)
def test_a_rate_that_comes_back_or_ends_with_the_run_is_left_alone(train, make):
    assert scheduled(train, make).step == 100


def test_an_own_loss_trains_distances_and_the_explorer_opens_the_run(train):
    from lenet.explorer.subject import open_subject

    run = train(loss=lambda d, labels: F.cross_entropy(-d / 16, labels), epochs=3, batch_size=16)
    assert run.history[-1]["validation_error"] < 0.3
    assert open_subject(run.folder).objective.loss == "rbf_map"


def sgd(model):
    return torch.optim.SGD(model.parameters())


class Hoarding:
    def after_step(self, run): ...

    def state_dict(self):
        return {"what": object()}


@pytest.mark.parametrize(
    ("own", "message"),
    [
        (lambda _: {"loss": nn.CrossEntropyLoss}, "give a name, or a function"),
        (lambda _: {"loss": nn.CrossEntropyLoss(reduction="none")}, r"returns shape \(32,\)"),
        (lambda _: {"loss": lambda scores, labels, x: 0}, "'x'.* run.labels in a callback's"),
        (lambda _: {"model": LeNet5(), "loss": F.cross_entropy}, "rewards the largest"),
        (lambda _: {"loss": F.cross_entropy, "temperature": 2}, "would be ignored"),
        (lambda _: {"optimizer": torch.optim.SGD}, "give an instance"),
        (lambda m: {"optimizer": sgd(copy.deepcopy(m))}, "none of the model's parameters"),
        (lambda m: {"model": None, "optimizer": sgd(m)}, "give that model too"),
        (lambda m: {"optimizer": sgd(m), "lr": 0.01}, "your SGD has its own"),
        (lambda m: {"optimizer": torch.optim.LBFGS(m.parameters())}, "'closure'"),
        (lambda m: {"scheduler": lr_scheduler.ReduceLROnPlateau(sgd(m))}, "after_epoch"),
        (lambda m: {"optimizer": sgd(m), "scheduler": lr_scheduler.StepLR(sgd(m), 1)}, "another"),
        (lambda m: {"optimizer": "sgd", "scheduler": lr_scheduler.StepLR(sgd(m), 1)}, "ignored"),
        (lambda _: {"callbacks": Shrinking()}, "give a list"),
        (lambda _: {"callbacks": [Shrinking]}, "give an instance"),
        (lambda _: {"callbacks": [SimpleNamespace(on_epoch_end=print)]}, "after_epoch"),
        (lambda _: {"callbacks": [SimpleNamespace(after_epoch=lambda: 0)]}, "must take run"),
        (lambda _: {"callbacks": [Hoarding()]}, "the state of Hoarding has .* object"),
        (lambda _: {"callbacks": [SimpleNamespace(after_step=lambda r: r.log("loss", 1))]}, "name"),
    ],
)
def test_a_mistake_in_them_gets_one_line(train, own, message):
    model = network()
    with pytest.raises(LenetError, match=message):
        train(**{"model": model, **SHORT, **own(model)})
