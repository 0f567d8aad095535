"""The same LeNet-5, loss and optimiser in JAX, each step one jitted function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch import Tensor

from lenet import functional as LF
from lenet.functional.sparse_convolution import full_grid
from lenet.models import LeNet5
from lenet.training.recipes import default as RECIPE

Array = Any


def translate(model: LeNet5) -> tuple[list[Array], Callable[..., Array], Callable[..., Array]]:
    """The model's parameters θ, and the functions forward(θ, x) and loss(θ, x, labels)."""
    table, centers = model.get_buffer("c3.0.table"), model.get_buffer("output.0.centers").numpy()
    tensors = [p.data for p in model.parameters()]
    tensors[4] = full_grid(tensors[4], table)
    mask = table[:, :, None, None].numpy()

    def squash(z: Array) -> Array:
        return 1.7159 * jnp.tanh(z * (2 / 3))

    def convolve(x: Array, w: Array, b: Array) -> Array:
        layout = ("NHWC", "OIHW", "NHWC")  # the layout that XLA's CPU backend wants
        return squash(jax.lax.conv_general_dilated(x, w, (1, 1), "VALID", None, None, layout) + b)

    def subsample(x: Array, c: Array, b: Array) -> Array:
        n, rows, columns, maps = x.shape
        return squash(c * x.reshape(n, rows // 2, 2, columns // 2, 2, maps).sum((2, 4)) + b)

    def forward(θ: list[Array], x: Array) -> Array:
        x = subsample(convolve(x, θ[0], θ[1]), θ[2], θ[3])
        x = subsample(convolve(x, θ[4] * mask, θ[5]), θ[6], θ[7])
        x = squash(x.transpose(0, 3, 1, 2).reshape(len(x), -1) @ θ[8].reshape(120, -1).T + θ[9])
        return ((squash(x @ θ[10].T + θ[11])[:, None] - centers) ** 2).sum(2)

    def loss(θ: list[Array], x: Array, y: Array) -> Array:
        logits = -forward(θ, x) / RECIPE.temperature
        logits = jnp.pad(logits, ((0, 0), (0, 1)), constant_values=-RECIPE.rubbish)
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[:, None], 1).mean()

    return [jnp.array(t.numpy()) for t in tensors], forward, loss


def check(model: LeNet5, inputs: Tensor, labels: Tensor) -> None:
    """Raises unless the scores, the loss and every gradient are those of our own Functions."""
    θ, forward, loss = translate(model)
    x, y = jnp.array(inputs.permute(0, 2, 3, 1).numpy()), jnp.array(labels.numpy())
    scores = model(inputs)
    ours = LF.rbf_map_loss(scores, labels, RECIPE.rubbish, RECIPE.temperature)
    gradients = list(torch.autograd.grad(ours, list(model.parameters())))
    gradients[4] = full_grid(gradients[4], model.get_buffer("c3.0.table"))
    theirs, their_gradients = jax.jit(jax.value_and_grad(loss))(θ, x, y)
    found = [jax.jit(forward)(θ, x), theirs, *their_gradients]
    for a, b in zip(found, [scores, ours, *gradients], strict=True):
        expected = b.detach().numpy()
        np.testing.assert_allclose(a, expected, rtol=0, atol=1e-4 * abs(expected).max())


def make(training: bool, inputs: Tensor, labels: Tensor, rate: float) -> Callable[[], object]:
    model = LeNet5()
    check(model, inputs[:8], labels[:8])
    θ, forward, loss = translate(model)

    def update(state: Any, x: Array, y: Array) -> Any:
        θ, m, v, t = state
        g = jax.grad(loss)(θ, x, y)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        keep, step = 1 - 0.01 * rate, rate * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        θ = jax.tree.map(lambda θ, m, v: keep * θ - step * m / (jnp.sqrt(v) + 1e-8), θ, m, v)
        return θ, m, v, t + 1

    x, y = jnp.array(inputs.permute(0, 2, 3, 1).numpy()), jnp.array(labels.numpy())
    if not training:
        infer = jax.jit(forward)
        return lambda: infer(θ, x).block_until_ready()
    state = (θ, *([jnp.zeros_like(t) for t in θ] for _ in "mv"), jnp.array(np.float32(1)))
    jitted = jax.jit(update, donate_argnums=0)

    def step() -> None:
        nonlocal state
        state = jitted(state, x, y)
        state[3].block_until_ready()

    return step
