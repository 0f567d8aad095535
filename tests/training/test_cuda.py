from dataclasses import replace

import pytest
import torch

import lenet
from lenet.data.warp import Inputs, draw_control
from lenet.training.initialisation import initial_model
from lenet.training.loop import Learner
from lenet.training.recipes import RECIPES
from lenet.training.run import Run
from lenet.training.team import Team

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CUDA = torch.device("cuda")


@pytest.fixture(autouse=True)
def full_float32():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("name", ["default", "modern", "paper-distorted", "mlp", "lecun89"])
def test_a_step_never_waits_for_the_gpu(mnist, name):
    recipe, samples = RECIPES[name], mnist.train[:64].to(CUDA)
    model = initial_model(recipe, mnist.classes).to(CUDA)
    inputs = Inputs(samples.pictures, model.retina)
    learner = Learner(model, recipe, inputs, samples.labels, Team(CUDA), plain=False)
    limits = recipe.distortion
    control = limits and draw_control(64, limits, model.retina, torch.Generator()).to(CUDA)
    factors = torch.tensor(learner.optimizer.factors(1e-4, 1, 64), device=CUDA)
    arguments = torch.arange(64, device=CUDA), control, factors
    learner.step(*arguments)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss, _ = learner.step(*arguments)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@pytest.mark.parametrize("name", ["default", "paper-distorted", "mlp", "lenet4"])
def test_the_gpu_follows_the_cpu(mnist, tmp_path, name):
    recipe = replace(RECIPES[name], limit=330, epochs=2, batch_size=32, validation=0)
    recipe = replace(recipe, lr=recipe.lr / 10)
    losses = []
    for device in ("cpu", "cuda"):
        run = Run.start(recipe, Team(torch.device(device)), tmp_path / device, dataset=mnist)
        run.train(quiet=True)
        losses.append([row["loss"] for row in run.state.history])
    assert losses[1] == pytest.approx(losses[0], rel=2e-3)


@pytest.mark.parametrize("name", ["default", "boosted"])
def test_cuda_is_the_default_and_its_checkpoint_opens_on_the_cpu(cli, tmp_path, name):
    flags = ["--recipe", name, "--limit", 8000, "--epochs", 2]
    status, _, progress = cli("train", *flags, "--out", tmp_path / "run")
    assert status == 0
    assert "on cuda" in progress
    assert next(lenet.load(tmp_path / "run").parameters()).is_cpu
    on_cpu, on_cuda = (cli("eval", tmp_path / "run", "--device", d)[1] for d in ("cpu", "cuda"))
    errors = [float(text.split()[2].rstrip("%")) for text in (on_cpu, on_cuda)]
    assert errors[0] < 15
    assert errors[1] == pytest.approx(errors[0], abs=0.05)
