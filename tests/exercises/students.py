"""Answers as a student might write them into the blank files, with no help from lenet's."""

import re
import textwrap

from lenet.exercises.sheets import sheet
from lenet.exercises.steps import STEPS

STEP = {step.name: step for step in STEPS}

CONVOLUTION = """
kh, kw = w.shape[2:]
d = δ
dx = correlate(pad(d, (kh - 1, kw - 1)), rot180(w).transpose(0, 1))
dw = correlate(x.transpose(0, 1), d.transpose(0, 1)).transpose(0, 1)
return dx, dw, δ.sum((0, 2, 3)), None, None
"""
PADDED = CONVOLUTION.replace("(x.transpose", "(pad(x, ctx.padding).transpose").replace(
    "return dx", "return crop(dx, ctx.padding)"
)
UNSKIP = """
(down, across), (rows, columns) = ctx.stride, δ.shape[2:]
d = δ.new_zeros(*δ.shape[:2], *windows(x, w, ctx.padding))
d[:, :, ::down, ::across] = δ
"""
ENLARGE = ".repeat_interleave({}, 2).repeat_interleave({}, 3)"

ANSWERS = {
    "linear": "return δ @ w, δ.T @ x, δ.sum(0)",
    "sigmoid": "return δ * a * (1 - a)",
    "relu": "return δ * (a > 0)",
    "squash": "return δ * A * S * (1 - (a / A) ** 2)",
    "convolution_one_map": """
kh, kw = w.shape[2:]
dx = correlate(pad(δ, (kh - 1, kw - 1)), rot180(w))
return dx, correlate(x, δ), δ.sum().view(1), None, None
""",
    "convolution_many_maps": CONVOLUTION,
    "convolution_padding": PADDED,
    "convolution_stride": PADDED.replace("\nd = δ\n", UNSKIP),
    "average_pooling": f"""
(h, w), (rows, columns) = ctx.size, ctx.padded_size
dx = δ{ENLARGE.format("h", "w")} / (h * w)
return F.pad(dx, (0, columns % w, 0, rows % h)), None, None, None
""",
    "max_pooling": """
dx = torch.zeros(*δ.shape[:2], *ctx.map_size)
dx.flatten(2).scatter_add_(2, winners.flatten(2), δ.flatten(2))
return dx, None, None, None
""",
    "subsampling": f"""
dx = (c[:, None, None] * δ){ENLARGE.format(2, 2)}
dx = F.pad(dx, (0, x.shape[3] % 2, 0, x.shape[2] % 2))
return dx, (δ * block_sum(x, BLOCK)).sum((0, 2, 3)), δ.sum((0, 2, 3))
""",
    "sparse_convolution": "w = lay_out(w, numbers)"
    + CONVOLUTION.replace("dw, δ.sum((0, 2, 3)),", "dw[numbers > 0], δ.sum((0, 2, 3)), None,"),
    "rbf": "pull = 2 * δ[:, :, None] * (x[:, None] - w)\nreturn pull.sum(1), -pull.sum(0)",
    "squared_error": "return δ * (a - y) / len(a), None",
    "perceptron": "return -δ * y * (y * z < ctx.b) / len(z), None, None",
    "sigmoid_cross_entropy": "h = z.sigmoid()\nreturn δ * (h - y) / len(z), None",
    "softmax_cross_entropy": "return δ * (z.softmax(1) - one_hot(labels, z)) / len(z), None",
    "rbf_map_loss": """
P = evidence(y, ctx.j, ctx.T).softmax(1)[:, 1:]
return δ * (one_hot(labels, y) - P) / len(y) / ctx.T, None, None, None
""",
    "forward_penalty": """
graph, dy = graph_of(texts, y), torch.zeros_like(y)
df = δ[:, None] * (f_end[:, None] - f[:, -1] - graph.end).exp()
for t in reversed(range(y.shape[1])):
    shares = (f[:, t + 1, None] - graph.c[:, t] - at_sources(f[:, t], graph)).exp().nan_to_num(0)
    dc = df[:, None] * shares
    dy[:, t].scatter_add_(1, graph.classes[:, t], dc.sum(1))
    df = to_sources(dc, graph)
return dy, None
""",
    "numerical_gradient": """
x = x.contiguous().clone()
entries, slopes = x.view(-1), torch.zeros(x.numel())
for i in range(len(entries)):
    entries[i] += h
    above = f(x)
    entries[i] -= 2 * h
    slopes[i] = (above - f(x)) / (2 * h)
    entries[i] += h  # back
return slopes.view(x.shape)
""",
    "dropout": "return δ * m / (1 - ctx.p), None, None",
    "batch_norm": """
axes, n, s = batch_axes(x), count(x), per_map((v + ctx.ε).sqrt(), x)
u, du = (x - per_map(μ, x)) / s, δ * per_map(w, x)
dx = (du - du.sum(axes, True) / n - u * (du * u).sum(axes, True) / n) / s
return dx, (δ * u).sum(axes), δ.sum(axes), None, None, None, None
""",
    "two_layers": """
d2 = (h - y) / len(x)
d1 = (d2 @ w2) * a * (1 - a)
gradients = d1.T @ x, d1.sum(0), d2.T @ a, d2.sum(0)
return [g + λ * p for g, p in zip(gradients, θ)]
---
parameter -= rate * gradient
return parameter
""",
    "skip_connection": """
d2 = δ * h * (1 - h)
d1 = (δ + d2 @ w2) * a * (1 - a)
return d1 @ w1, d1.T @ x, d2.T @ a
""",
    "lenet5": """
d, found = back["RBF"](back["loss"](1.0)[0])[0], {}
for name in ["F6", "C5", "S4", "C3", "S2", "C1"]:
    d = d.reshape(-1, 120, 1, 1) if name == "C5" else d
    d = back[name + " squash"](d)[0]
    d, *rest = back[name](d)
    found[name] = rest[:2]
return found
""",
    "engine": """
y, back = run(function, *(getattr(x, "value", x) for x in inputs))
return Node(y, inputs, back)
---
order = []
for x in last.inputs:
    if isinstance(x, Node):
        order += [node for node in sort(x) if node not in order]
return order + [last]
---
nodes = sort(loss)
for node in nodes:
    node.grad = 0
loss.grad = torch.tensor(1.0)
for node in nodes[::-1]:
    for x, dx in zip(node.inputs, node.back(node.grad) if node.inputs else ()):
        if isinstance(x, Node) and dx is not None:
            x.grad = x.grad + dx
""",
}

LOOPS = """
dx, dw, (kh, kw) = torch.zeros_like(x), torch.zeros_like(w), w.shape[2:]
for n in range(len(x)):
    for i in range(δ.shape[2]):
        for j in range(δ.shape[3]):
            dx[n, :, i : i + kh, j : j + kw] += (δ[n, :, i, j, None, None, None] * w).sum(0)
            dw += δ[n, :, i, j, None, None, None] * x[n, :, i : i + kh, j : j + kw]
return dx, dw, δ.sum((0, 2, 3)), None, None
"""


def filled(text, body):
    """A blank file with `body` in its gap. A line of --- parts the answers for several gaps."""
    for part in body.strip().split("\n---\n"):
        gap = re.search(r"( *)raise NotImplementedError", text)
        text = text.replace(gap[0], textwrap.indent(part, gap[1]), 1)
    return text


def hand_in(folder, name, body=None, top=""):
    """Write the step's blank file with `body` as its backward; by default the right answer."""
    step = STEP[name]
    text = filled(sheet(step, solved=False), body or ANSWERS[name])
    folder.mkdir(exist_ok=True)
    (folder / step.file).write_text(f"{text}\n{top}\n", "utf-8")
    return step


def changed(text, old, new):
    assert old in text
    return text.replace(old, new)
