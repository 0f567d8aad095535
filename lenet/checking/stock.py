"""Each of our layers and losses made of torch's own operations, with autograd's backward."""

from itertools import groupby, product

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.functional import NO_CHARACTER


def conv2d_same(x: Tensor, w: Tensor, b: Tensor, stride: int, padding: str) -> Tensor:
    """What torch does for padding="same", without its warning about even kernels."""
    rows, columns = w.shape[2:]
    sides = (columns - 1) // 2, columns // 2, (rows - 1) // 2, rows // 2
    return F.conv2d(F.pad(x, sides), w, b, stride)


def sparse_conv2d(
    x: Tensor, w: Tensor, b: Tensor | None, table: Tensor, stride: int = 1, padding: int = 0
) -> Tensor:
    full = w.new_zeros(*table.shape, *w.shape[1:]).index_put(table.nonzero(as_tuple=True), w)
    return F.conv2d(x, full, b, stride, padding)


def subsample(x: Tensor, c: Tensor, b: Tensor) -> Tensor:
    return F.avg_pool2d(x, 2) * (4 * c)[:, None, None] + b[:, None, None]


def squash(x: Tensor) -> Tensor:
    return 1.7159 * torch.tanh(x * (2 / 3))


def dropout(x: Tensor, p: float, training: bool, inplace: bool, mask: Tensor) -> Tensor:
    return x.masked_fill(~mask, 0) / (1 - p)


def rbf(x: Tensor, centers: Tensor) -> Tensor:
    return (x.unsqueeze(1) - centers).pow(2).sum(-1)


def pad2d(x: Tensor, padding: int, value: float) -> Tensor:
    return F.pad(x, (padding,) * 4, value=value)


def sigmoid_cross_entropy(z: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(z, targets, reduction="sum") / len(z)


def squared_error(a: Tensor, targets: Tensor) -> Tensor:
    return F.mse_loss(a, targets, reduction="sum") / (2 * len(a))


def rbf_mse_loss(y: Tensor, labels: Tensor) -> Tensor:
    return -F.nll_loss(y, labels)


def rbf_map_loss(y: Tensor, labels: Tensor, j: float = 1.0, temperature: float = 1.0) -> Tensor:
    logits = -torch.cat([y / temperature, y.new_full((len(y), 1), j)], dim=1)
    return F.cross_entropy(logits, labels.where(labels != NO_CHARACTER, y.shape[1]))


def l2_penalty(w: Tensor, strength: float) -> Tensor:
    return strength / 2 * (w * w).sum()


def perceptron_loss(z: Tensor, targets: Tensor, margin: float = 1.0) -> Tensor:
    return F.relu(margin - targets * z).sum() / len(z)


def forward_penalty(y: Tensor, texts: Tensor) -> Tensor:
    """By listing every path, since F.ctc_loss has no second derivative."""
    positions, blank = y.shape[1], y.shape[2] - 1
    paths = list(product(range(blank + 1), repeat=positions))
    spelled = [[c for c, _ in groupby(path) if c != blank] for path in paths]
    totals = y[:, torch.arange(positions), torch.tensor(paths)].sum(2)
    wanted = [[text == [c for c in row if c >= 0] for text in spelled] for row in texts.tolist()]
    return -(-totals).masked_fill(~torch.tensor(wanted, device=y.device), -torch.inf).logsumexp(1)


def string_loss(y: Tensor, texts: Tensor) -> Tensor:
    repeats = (texts[:, 1:] == texts[:, :-1]) & (texts[:, 1:] >= 0)
    fits = (texts >= 0).sum(1) + repeats.sum(1) <= y.shape[1]
    return forward_penalty(-(-y[fits]).log_softmax(2), texts[fits]).sum() / len(y)
