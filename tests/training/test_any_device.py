"""Tensors on the meta device hold no values and do not mix with the CPU's. So without a GPU, this
still catches a step that reads a value back, or leaves a tensor behind."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from lenet.training.samples import RunData

from lenet.data.splits import Splits
from lenet.errors import LenetError
from lenet.models import NETWORKS
from lenet.models.organising import organising_layers
from lenet.reading.strips import Lines
from lenet.training import trial
from lenet.training.backends.step import Backend
from lenet.training.batches import Batch
from lenet.training.loop import take_step
from lenet.training.own import OwnCode
from lenet.training.recipes import RECIPES, default
from lenet.training.run import Run
from lenet.training.team import Team, choose_device

META = torch.device("meta")


@pytest.mark.parametrize("name", RECIPES)
def test_a_step_stays_on_its_device_and_reads_nothing_back(mnist, name, monkeypatch):
    recipe, samples = RECIPES[name], mnist.train[:8]
    model = NETWORKS[recipe.model](**recipe.options).to(META)
    for layer in organising_layers(model):
        layer.pictures = 8
    if recipe.loss == "string":
        samples = Lines.of([(np.zeros((32, 40), np.uint8), "12")] * 8, model.classes)
    monkeypatch.setattr(trial, "fastest", lambda _, step: (Backend(), step))
    data = RunData(Splits(samples, samples, samples), None, [], 0, 0, None)
    run = Run(replace(recipe, batch_size=8), model, data, Team(META), OwnCode(), None, plain=False)
    indices, warps, labels, *sizes = next(run.task.batches(run.recipe, samples, 0))
    run.batch = Batch(
        indices.to(META), warps if warps is None else warps.to(META), labels.to(META), *sizes
    )
    step = run.next_step()
    scores = take_step(run, step)
    mistakes = run.task.mistakes([run.batch], [scores])
    assert (run.loss.device, scores.device, mistakes.device, len(scores)) == (META, META, META, 8)


def test_a_run_leaves_the_gpu_only_if_nobody_named_it_and_the_kernels_cover_it(few):
    def device(team, model=None, plain=False):
        run = Run.start(default, team, dataset=few, model=model, plain=plain)
        hints = [line for line in run.notes if "device='cuda'" in line]
        assert len(hints) == (run.team.device.type == "cpu")
        return run.team.device.type

    unnamed = Team(META, may_use_cpu=True)
    other = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, 10), torch.nn.GELU())
    assert device(unnamed) == "cpu"
    assert device(unnamed, other) == device(unnamed, plain=True) == "meta"
    assert device(replace(unnamed, may_use_cpu=False)) == "meta"


def test_a_gpu_that_reports_itself_but_cannot_run(monkeypatch, capsys):
    def ones(*_, device):
        raise RuntimeError("CUDA error: no kernel image is available\nfor execution")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)
    assert choose_device(None).type == "cpu"
    (line,) = capsys.readouterr().err.splitlines()
    assert "no kernel image" in line
    with pytest.raises(LenetError, match="no kernel image"):
        choose_device("cuda")
