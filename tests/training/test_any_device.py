"""Tensors on the meta device hold no values and do not mix with the CPU's. So without a GPU, this
still catches a step that reads a value back, or leaves a tensor behind."""

import pytest
import torch

from lenet.data.warp import Inputs, draw_control
from lenet.training.curvature import curvature
from lenet.training.initialisation import initial_model
from lenet.training.recipes import RECIPES
from lenet.training.step import Step
from lenet.training.team import Team

META = torch.device("meta")


@pytest.mark.parametrize("name", RECIPES)
def test_a_step_stays_on_its_device_and_reads_nothing_back(mnist, name):
    recipe, samples = RECIPES[name], mnist.train[:8].to(META)
    model = initial_model(recipe, mnist.classes).to(META)
    inputs, indices = Inputs(samples.pictures, model.retina), torch.arange(8, device=META)
    step = Step(model, recipe, inputs, samples.labels, Team(META), plain=False)
    limits = recipe.distortion
    control = limits and draw_control(8, limits, model.retina, torch.Generator()).to(META)
    if recipe.optimizer == "levenberg_marquardt":
        step.optimizer.set_curvature(curvature(model, inputs(indices, control), recipe.temperature))
    factors = torch.tensor(step.optimizer.factors(1e-4, 1, 8), device=META)
    loss, scores = step(indices, control, factors)
    assert (loss.device, scores.device, scores.shape) == (META, META, (8, 10))
