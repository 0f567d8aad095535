"""The ways to run LeNet-5. Each makes a function that does one step, or one inference, when called.

A step is forward, the default recipe's loss, backward and AdamW, on a batch that is ready. Only the
trainer's own step also fetches and distorts its batch.
"""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor

import lenet
from benchmarks.twin import stock_twin
from lenet import functional as LF
from lenet.checking import stock
from lenet.data.retina import present
from lenet.data.sources import open_dataset
from lenet.models import LeNet5
from lenet.training.loop import take_step
from lenet.training.recipes import default as RECIPE
from lenet.training.run import Run
from lenet.training.team import Team

Timed = Callable[[], object]
RATE = 1e-4
STOCK = ("stock eager", "stock channels-last", "stock torch.compile")


def batch_of(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    samples = open_dataset("mnist").train[:size].to(device)
    return present(samples.pictures, LeNet5.retina), samples.labels


def in_torch(name: str, training: bool, size: int, device: torch.device) -> Timed:
    x, labels = batch_of(size, device)
    model: torch.nn.Module = LeNet5().to(device)
    loss: Callable[..., Tensor] = LF.rbf_map_loss
    if name in STOCK:
        model, loss = stock_twin(model).to(device), stock.rbf_map_loss
    if name == "stock channels-last":
        model = model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        x = torch.empty_like(x, memory_format=torch.channels_last).copy_(x)
    if name == "lenet.accelerate":
        model = lenet.accelerate(model)

    def forward() -> Tensor:
        return loss(model(x), labels, RECIPE.rubbish, RECIPE.temperature) if training else model(x)

    run = torch.compile(forward, dynamic=False) if name == "stock torch.compile" else forward
    if not training:
        return torch.inference_mode()(run)
    optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        run().backward()
        optimizer.step()

    return step


def trainer(training: bool, size: int, device: torch.device) -> Timed:
    recipe = replace(RECIPE, limit=max(size, 10), batch_size=size, lr=RATE)
    run = Run.start(recipe, Team(device))
    step, run.batch = run.next_step(), next(run.batches())
    return partial(take_step, run, step)


def in_jax(training: bool, size: int, device: torch.device) -> Timed:
    from benchmarks.speed import jax_lenet

    return jax_lenet.make(training, *batch_of(size, device), RATE)


def in_onnx_runtime(training: bool, size: int, device: torch.device) -> Timed:
    import onnxruntime

    x, _ = batch_of(size, device)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "lenet5.onnx"
        torch.onnx.export(
            stock_twin(LeNet5()).eval(), (x,), path, external_data=False, verbose=False
        )
        session = onnxruntime.InferenceSession(path.read_bytes(), options)
    return partial(session.run, None, {session.get_inputs()[0].name: x.numpy()})


def contenders(training: bool, device: torch.device) -> dict[str, Callable[..., Timed]]:
    """By name, functions of (training, batch size, device)."""
    found: dict[str, Callable[..., Timed]] = {name: partial(in_torch, name) for name in STOCK}
    on_cpu = device.type == "cpu"
    if on_cpu and find_spec("jax"):
        found["JAX jit"] = in_jax
    if on_cpu and not training and find_spec("onnxruntime") and find_spec("onnxscript"):
        found["ONNX Runtime"] = in_onnx_runtime
    found["lenet, plain layers"] = partial(in_torch, "plain")
    if on_cpu:
        found["lenet.accelerate"] = partial(in_torch, "lenet.accelerate")
    if training:
        found["lenet, the trainer's step"] = trainer
    return found
