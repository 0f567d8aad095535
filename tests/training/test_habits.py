"""What people do in a notebook: sweeps, second tries, subclasses and hooks."""

from dataclasses import astuple

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import lenet
from lenet import LenetError
from lenet.models import LeNet5, Retina
from lenet.models.blueprint import construct

pytestmark = pytest.mark.usefixtures("trusted_kernels")

SUBCLASSES = """
from lenet.models import LeNet5

class Fixed(LeNet5):
    def __init__(self, p=0.2):
        super().__init__()
        self.p = p

class Open(LeNet5):
    def __init__(self, p=0.2, **others):
        super().__init__(**others)
        self.p = p
"""


def linear(inputs=784, p=0.0):
    return nn.Sequential(nn.Flatten(), nn.Dropout(p), nn.Linear(inputs, 10))


def test_naming_the_loss_that_would_be_taken_changes_nothing(train):
    named, unnamed = train(linear(), loss="softmax_cross_entropy"), train(linear())
    assert named.metrics["recipe"] == unnamed.metrics["recipe"]


def test_a_recipe_written_in_full_keeps_its_rate(train):
    recipe = lenet.Recipe("mine", "", loss="softmax_cross_entropy", lr=0.01)
    assert train(linear(), recipe=recipe).recipe.lr == 0.01


def test_numpy_scalars_are_saved_and_a_run_stands_for_its_folder(train):
    model = linear(np.int64(196), np.float64(0.1))
    model.retina = Retina(14, 14, background=np.float32(-0.5))
    again = lenet.load(train(model))
    assert (again[1].p, again.lenet_record["retina"]["background"]) == (0.1, -0.5)
    assert lenet.load(train(LeNet5(np.arange(10).astype(str)), limit=20)).classes[3] == "3"


def test_a_winner_set_by_hand_is_not_lost_in_silence(train, few):
    def distances():
        model = linear()
        model[-1].smallest_wins = True
        return model

    run = train(distances())
    for model in (None, linear()):
        with pytest.raises(LenetError, match=r"needs your code|other outputs"):
            lenet.load(run, model)
    assert lenet.evaluate(lenet.load(run, distances()), few) == lenet.evaluate(run)


def test_a_subclass_gets_the_classes_only_if_it_takes_them(tmp_path):
    (file := tmp_path / "subclasses.py").write_text(SUBCLASSES)
    fixed, opened = (construct(f"{file}:{name}", "abc", {}) for name in ("Fixed", "Open"))
    assert (fixed.p, len(fixed.classes), opened.p, len(opened.classes)) == (0.2, 10, 0.2, 3)


def test_a_model_that_diverged_can_be_trained_again(train):
    model = linear()
    before = {name: t.clone() for name, t in model.state_dict().items()}
    with pytest.raises(LenetError, match="not finite"):
        train(model, lr=1e30, optimizer="sgd")
    assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_loaded_model_trains_on_with_the_input_that_it_knows(train):
    model = linear(196)
    model.retina = Retina(14, 12, background=-1.0)
    again = train(lenet.load(train(model))).network.retina
    assert astuple(again)[:5] == pytest.approx(astuple(model.retina)[:5])


def test_a_retina_and_a_normalised_dataset_train_and_score_on_the_same_values(train, few):
    data = torch.utils.data.TensorDataset(few.train.pictures / 64 - 2, few.train.labels)
    model, shown = linear(), []
    model.retina = Retina(28, 28)
    run = train(model, data)
    model.register_forward_pre_hook(lambda _, xs: shown.append(xs[0]))
    lenet.evaluate(model, data)
    assert_close(torch.stack(max(shown, key=len).aminmax()), torch.tensor([-2, 255 / 64 - 2]))
    assert lenet.evaluate(model, data) == lenet.evaluate(run)


def test_a_hook_on_a_parameter_sees_every_step(train):
    model, calls = LeNet5(), []
    model.c1[0].weight.register_hook(lambda gradient: calls.append(None))
    train(model, limit=40, batch_size=4)
    assert len(calls) >= 10


def test_half_precision_is_refused(train):
    with pytest.raises(LenetError, match=r"bfloat16; call its float\(\)"):
        train(linear().bfloat16())


def test_init_does_not_pour_weights_into_other_layers(train):
    edited = LeNet5()
    edited.c1[-1] = lenet.nn.ReLU()
    with pytest.raises(LenetError, match=r"c1.1 was ReLU\(\), and is Squash\(\)"):
        train(init=train(edited, limit=20))
    assert train(linear(p=0.3), init=train(linear())).model[1].p == 0.3
