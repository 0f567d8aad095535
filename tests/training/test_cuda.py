from dataclasses import replace

import pytest
import torch

import lenet
from lenet import backends
from lenet.data.warp import draw_warps
from lenet.models import NETWORKS
from lenet.training.batches import Batch
from lenet.training.epochs import learner_for
from lenet.training.loop import train_on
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
    model = NETWORKS[recipe.model]().to(CUDA)
    learner = learner_for(model, recipe, samples.pictures)
    step, limits = backends.choose(learner, plain=False)[0].step(learner), recipe.distortion
    warps = limits and draw_warps(64, limits, model.retina, torch.Generator()).to(CUDA)
    factors = torch.tensor(learner.optimizer.factors(1e-4, 1, 64), device=CUDA)
    batch = Batch(torch.arange(64, device=CUDA), warps, samples.labels, 1, factors)
    steps = train_on([batch, batch], step, Team(CUDA))
    next(steps)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss, _ = next(steps)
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
def test_a_checkpoint_from_cuda_opens_on_the_cpu(cli, tmp_path, name):
    flags = ["--recipe", name, "--limit", 8000, "--epochs", 2, "--device", "cuda"]
    status, _, progress = cli("train", *flags, "--out", tmp_path / "run")
    assert status == 0
    assert "on cuda" in progress
    assert next(lenet.load(tmp_path / "run").parameters()).is_cpu
    on_cpu, on_cuda = (cli("eval", tmp_path / "run", "--device", d)[1] for d in ("cpu", "cuda"))
    errors = [float(text.split()[2].rstrip("%")) for text in (on_cpu, on_cuda)]
    assert errors[0] < 15
    assert errors[1] == pytest.approx(errors[0], abs=0.05)
