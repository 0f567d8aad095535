from dataclasses import replace

import pytest
import torch

import lenet
from lenet.training.loop import take_step
from lenet.training.recipes import RECIPES
from lenet.training.run import Run
from lenet.training.team import Team

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CUDA = torch.device("cuda")


@pytest.mark.parametrize("name", [n for n, r in RECIPES.items() if r.data in ("mnist", "cifar10")])
def test_the_gpu_passes_the_check_and_its_checkpoint_opens(train, name):
    run = train(recipe=name, device="cuda", limit=200)
    assert run.metrics["backend"] == "graphs"
    assert not [note for note in run.notes if "not checked" in note]
    lenet.load(run, lenet.load(run))


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("name", ["default", "modern", "paper-distorted", "mlp", "lecun89"])
def test_a_step_never_waits_for_the_gpu(mnist, name):
    run = Run.start(replace(RECIPES[name], limit=64), Team(CUDA), dataset=mnist)
    step, run.batch = run.next_step(), next(run.batches())
    for _ in range(3):  # the third is recorded
        take_step(run, step)
    torch.cuda.set_sync_debug_mode("error")
    try:
        take_step(run, step)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert run.loss.isfinite()


@pytest.mark.parametrize("name", ["default", "paper-distorted", "mlp", "lenet4"])
def test_the_gpu_follows_the_cpu(mnist, tmp_path, name):
    recipe = replace(RECIPES[name], limit=330, epochs=2, batch_size=32, validation=0)
    recipe = replace(recipe, lr=recipe.lr / 10)
    losses = []
    for device in ("cpu", "cuda"):
        run = Run.start(recipe, Team(torch.device(device)), tmp_path / device, dataset=mnist)
        run.train(quiet=True)
        losses.append([row["loss"] for row in run.history])
    assert losses[1] == pytest.approx(losses[0], rel=1e-2)  # convolutions are in TF32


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
