"""The mistakes that learners make, planted in a student's answers. Each gets its own cause."""

import re
from pathlib import Path

import pytest
import torch

from lenet.exercises.marking import mark_step
from lenet.exercises.marks import Marks
from lenet.exercises.mistakes import MISTAKES
from tests.exercises.students import ANSWERS, ENLARGE, LOOPS, changed, hand_in
from tests.test_docs import ROOT, blocks

ONE, MANY = "convolution_one_map", "convolution_many_maps"
PADDING, STRIDE = "convolution_padding", "convolution_stride"
SIZE = "*windows(x, w, ctx.padding)"
CROP = "dx[:, :, (p := ctx.padding)[0] : -p[0], p[1] : -p[1]]"
PLACE = "d[:, :, ::down, ::across] = δ"
BETWEEN = "d = d[:, :, : (rows - 1) * down + 1, : (columns - 1) * across + 1]"
SOFTMAX, EVIDENCE = "z.softmax(1)", "evidence(y, ctx.j, ctx.T)"
NUMERICAL, TWO, SKIP = "numerical_gradient", "two_layers", "skip_connection"
WINNER = "dx.flatten(2).scatter_add_(2, winners.flatten(2), δ.flatten(2))"

# The step, a piece of the right answer, what replaces it, the gradient and words of the cause.
PLANTED = [
    ("linear", "δ @ w,", "δ @ w.T,", "dx", "multiplies by w.T"),
    ("linear", "δ.T @ x", "x.T @ δ", "dw", "dw is transposed"),
    ("linear", "δ.T @ x", "δ.T @ x / len(x)", "dw", "dw is divided by the batch size"),
    ("linear", "δ.sum(0)", "δ", "db", "a sum is missing"),
    ("linear", "δ.sum(0)", "None", "db", "a missing return"),
    ("linear", "δ.sum(0)", "δ.sum()", "db", "into one number"),
    ("linear", "δ.sum(0)", "δ.sum(0).numpy()", "db", "must be a torch tensor"),
    ("linear", "δ @ w, δ.T @ x", "δ.T @ x, δ @ w", "dx", "dx stands in dw's place"),
    ("sigmoid", "δ * a", "a", "dz", "ignores the gradient"),
    ("sigmoid", "(1 - a)", "(a - 1)", "dz", "the sign is wrong"),
    ("sigmoid", "δ * a * (1 - a)", "δ", "dz", "slope is still to come"),
    ("sigmoid", "a * (1 - a)", "a.sigmoid() * (1 - a.sigmoid())", "dz", "applied twice"),
    ("relu", "a > 0", "a >= 0", "dz", "a >= 0 holds everywhere"),
    ("relu", "δ * (a > 0)", "a > 0", "dz", "ignores the gradient"),
    ("relu", "(a > 0)", "a", "dz", "multiplied by the output"),
    ("relu", "δ * (a > 0)", "δ.relu()", "dz", "delta itself is rectified"),
    ("squash", "(a / A)", "a", "dz", "as if the extremes were -1 and 1"),
    ("squash", "(a / A)", "(S * a).tanh()", "dz", "taken for z"),
    ("squash", "A * S", "A", "dz", "inner derivative"),
    (ONE, "rot180(w)", "w", "dx", "the kernel is not rotated"),
    (ONE, "rot180(w)", "w.flip(3)", "dx", "one axis only"),
    (ONE, "rot180(w)", "w.mT", "dx", "transposed, which is no rotation"),
    (ONE, "pad(δ, (kh - 1, kw - 1))", "δ", "dx", "delta is not padded"),
    (ONE, "(kh - 1, kw - 1)", "(kh, kw)", "dx", "padded by one too many"),
    (ONE, "correlate(x, δ)", "correlate(x, rot180(δ))", "dw", "delta is rotated"),
    (ONE, "kw - 1", "kh - 1", "dx", "height and width are mixed up"),
    (ONE, "correlate(x, δ)", "rot180(correlate(x, δ))", "dw", "dw is rotated"),
    (ONE, "δ.sum()", "δ.abs().sum()", "db", "L1 norm"),
    (ONE, "δ.sum()", "δ.mean()", "db", "db is the mean"),
    (MANY, "rot180(w).transpose(0, 1)", "rot180(w)", "dx", "map axes of w are not swapped"),
    (MANY, "1)).transpose(0, 1)", "1))", "dw", "swap its first two axes back"),
    (
        MANY,
        "correlate(x.transpose(0, 1), d.transpose(0, 1)).transpose(0, 1)",
        "correlate(x, d)",
        "dw",
        "the batch axis is not swapped",
    ),
    (MANY, ANSWERS[MANY], LOOPS.replace("] += (", "] = ("), "dx", "each window overwrites"),
    (MANY, "(x.transpose(0, 1), d.", "(x[-1:].transpose(0, 1), d[-1:].", "dw", "the last sample"),
    (PADDING, "crop(dx, ctx.padding)", "dx", "dx", "dx is not cropped"),
    (PADDING, "pad(x, ctx.padding)", "crop(x, ctx.padding)", "dw", "uses the cropped input"),
    (PADDING, "crop(dx, ctx.padding)", CROP, "dx", "nothing when p is 0"),
    (PADDING, "pad(x, ctx.padding)", "x", "dw", "without its padding"),
    (STRIDE, "] = δ\n", "] = δ\nd = δ\n", "dx", "not un-skipped"),
    (STRIDE, SIZE, "(rows - 1) * down + 1, (columns - 1) * across + 1", "dx", "only inserts zeros"),
    (STRIDE, SIZE, "rows * down, columns * across", "dx", "after the last entry too"),
    (STRIDE, "::down, ::across", ":rows, :columns", "dx", "stay side by side"),
    (STRIDE, PLACE, f"d = δ{ENLARGE.format('down', 'across')}", "dx", "is repeated"),
    (STRIDE, "::down, ::across", "::down + 1, ::across + 1", "dx", "fewer places than delta"),
    (STRIDE, "::down, ::across", "1::down, 1::across", "dx", "fewer places than delta"),
    (
        STRIDE,
        PLACE,
        "d = δ.new_zeros(1, 1, 4, 4)\nd[:, :, ::3, ::3] = δ",
        "dx",
        "there are k zeros",
    ),
    (STRIDE, "(kh - 1, kw - 1)", "(down - 1, across - 1)", "dx", "padded by k - 1"),
    (
        STRIDE,
        "correlate(pad(d, (kh - 1, kw - 1)), rot180(w).transpose(0, 1)",
        "F.conv2d(pad(δ, (kh - 1, kw - 1)), rot180(w), dilation=ctx.stride",
        "dx",
        "kernel is dilated",
    ),
    (
        STRIDE,
        PLACE,
        "d[:, :, (d.shape[2] - 1) % down :: down, (d.shape[3] - 1) % across :: across] = δ",
        "dx",
        "zeros come before",
    ),
    (
        STRIDE,
        PLACE,
        "d = d[..., :columns]\nd[:, :, ::down] = δ",
        "dx",
        "un-skipped along one axis",
    ),
    (STRIDE, "::across", "::down", "dx", "strides are mixed up"),
    (STRIDE, "(down, across),", "(across, down),", "dx", "strides are mixed up"),
    (
        STRIDE,
        PLACE,
        f"{PLACE}\nH, W = d.shape[2:]\n{BETWEEN}\n"
        "d = F.pad(d, (0, (H - 1) % down, 0, (W - 1) % across))",
        "dx",
        "remainders are swapped",
    ),
    (STRIDE, SIZE, "*x.shape[2:]", "dx", "fewer places than delta"),
    (STRIDE, PLACE, f"{PLACE}\nd = F.pad(d, (0, 2, 0, 2))", "dx", "has the wrong size"),
    (
        STRIDE,
        "correlate(pad(x, ctx.padding).transpose(0, 1), d.transpose(0, 1))",
        "F.conv2d(pad(x, ctx.padding).transpose(0, 1), δ.transpose(0, 1), stride=ctx.stride)",
        "dw",
        "has a stride too",
    ),
    (STRIDE, "dw, δ.sum", "dw / down / across, δ.sum", "dw", "divided by the stride"),
    ("average_pooling", " / (h * w)", "", "dx", "the whole of delta"),
    ("average_pooling", "F.pad(dx, (0, columns % w, 0, rows % h))", "dx", "dx", "fill no block"),
    ("average_pooling", ENLARGE.format("h", "w"), ".repeat(1, 1, h, w)", "dx", "delta is tiled"),
    ("max_pooling", "scatter_add_", "scatter_", "dx", "wins two windows"),
    ("max_pooling", WINNER, f"dx = δ{ENLARGE.format(2, 2)}", "dx", "the whole window is paid"),
    ("max_pooling", WINNER, WINNER.replace("(2", "(0"), "dx", "lands in the first map"),
    ("subsampling", "c[:, None, None] * δ", "δ", "dx", "the coefficient is missing"),
    ("subsampling", "block_sum(x, BLOCK)", "F.avg_pool2d(x, 2)", "dc", "the block is averaged"),
    ("sparse_convolution", "dw[numbers > 0]", "dw", "dw", "the whole grid"),
    (
        "sparse_convolution",
        "dw[numbers > 0]",
        "dw.transpose(0, 1)[numbers.T > 0]",
        "dw",
        "in the order of the input maps",
    ),
    ("rbf", "2 * δ", "δ", "dx", "the factor 2 from the square"),
    ("rbf", "-pull", "pull", "dw", "the sign of dx"),
    ("squared_error", " / len(a)", "", "da", "N times too large"),
    ("squared_error", "len(a)", "a.numel()", "da", "the number of entries"),
    ("squared_error", "δ *", "2 * δ *", "da", "a factor 2 too many"),
    ("perceptron", "ctx.b", "0", "dz", "the margin is left out"),
    ("perceptron", " * (y * z < ctx.b)", "", "dz", "every sample counts"),
    ("sigmoid_cross_entropy", "(h - y)", "(h / h.norm() - y)", "dz", "h is normalised"),
    ("sigmoid_cross_entropy", "(h - y)", "(h - y) * h * (1 - h)", "dz", "applied again"),
    ("sigmoid_cross_entropy", "(h - y)", "(z - y)", "dz", "z is taken for h"),
    ("softmax_cross_entropy", " - one_hot(labels, z)", "", "dz", "correct class is missing"),
    ("softmax_cross_entropy", "softmax(1)", "softmax(0)", "dz", "runs over the batch"),
    ("rbf_map_loss", ".softmax(1)[:, 1:]", "[:, 1:].softmax(1)", "dy", "rubbish class is missing"),
    ("rbf_map_loss", "evidence(y,", "evidence(-y,", "dy", "the exponents are -y"),
    ("rbf_map_loss", " / ctx.T", "", "dy", "1 / T is missing"),
    ("rbf_map_loss", "(labels,", "(labels % y.shape[1],", "dy", "picks the last class"),
    ("forward_penalty", ".nan_to_num(0)", "", "dy", "no path reaches"),
    ("forward_penalty", "scatter_add_", "scatter_", "dy", "overwrite each other"),
    ("sigmoid_cross_entropy", "z.sigmoid()", "z.exp() / (1 + z.exp())", "dz", "inf / inf is NaN"),
    ("softmax_cross_entropy", SOFTMAX, "z.exp() / z.exp().sum(1, True)", "dz", "exponent first"),
    (
        "softmax_cross_entropy",
        SOFTMAX,
        "(e := (z - z.max()).exp()) / e.sum(1, True)",
        "dz",
        "of the whole batch",
    ),
    (
        "rbf_map_loss",
        f"{EVIDENCE}.softmax(1)",
        f"((e := {EVIDENCE}.exp()) / e.sum(1, True))",
        "dy",
        "exponent first",
    ),
    (
        "forward_penalty",
        "(f[:, t + 1, None] - graph.c[:, t] - at_sources(f[:, t], graph)).exp()",
        "((-graph.c[:, t] - at_sources(f[:, t], graph)).exp() / (-f[:, t + 1, None]).exp())",
        "dy",
        "a quotient of two exponentials",
    ),
    (
        NUMERICAL,
        "(above - f(x)) /",
        "2 * (above - f(x + h * (torch.arange(x.numel()) == i).view(x.shape))) /",
        "gradient",
        "is one-sided",
    ),
    (
        NUMERICAL,
        "-= 2 * h\n    slopes[i] = (above - f(x)) / (2 * h)\n    entries[i] += h  # back",
        "-= h\n    slopes[i] = (above - f(x)) / (2 * h)",
        "gradient",
        "only h apart",
    ),
    ("softmax_cross_entropy", SOFTMAX, "z.exp() / z.exp().sum()", "dz", "every sample at once"),
    (
        NUMERICAL,
        "x.view(-1), torch.zeros(x.numel())",
        "x, torch.zeros(x.shape)",
        "gradient",
        "a whole row",
    ),
    (NUMERICAL, "(2 * h)", "h", "gradient", "is divided by h"),
    (NUMERICAL, "(2 * h)", "2 * h", "gradient", "needs brackets"),
    (NUMERICAL, "above - f(x)", "f(x) - above", "gradient", "it is f(x + h) - f(x - h)"),
    (NUMERICAL, "x.view(-1)", "x.flatten().clone()", "gradient", "the same point twice"),
    (
        NUMERICAL,
        "return slopes.view(x.shape)",
        "return (f(x + h) - f(x - h)) / (2 * h) + 0 * x",
        "gradient",
        "move at once",
    ),
    (NUMERICAL, "entries[i] += h  # back", "", "gradient", "left where it was moved"),
    ("dropout", " / (1 - ctx.p)", "", "dx", "1 / (1 - p) is missing"),
    ("dropout", "(1 - ctx.p)", "ctx.p", "dx", "is divided by p"),
    ("dropout", "/ (1 - ctx.p)", "* (1 - ctx.p)", "dx", "is multiplied by 1 - p"),
    ("dropout", " * m", "", "dx", "mask is not applied"),
    ("dropout", "* m", "* ~m", "dx", "mask is inverted"),
    ("batch_norm", "dx = (du -", "dx = du / s  #", "dx", "taken for constants"),
    ("batch_norm", "- u * (du", "- 0 * (du", "dx", "through the variance is missing"),
    ("batch_norm", "- du.sum", "- 0 * du.sum", "dx", "through the mean is missing"),
    ("batch_norm", "count(x)", "len(x)", "dx", "the wrong count"),
    ("batch_norm", "/ n) / s", "/ (n - 1)) / s", "dx", "the unbiased one"),
    ("batch_norm", "v + ctx.ε", "v", "dx", "epsilon is left out"),
    ("batch_norm", " * per_map(w, x)", "", "dx", "the factor w is missing"),
    ("batch_norm", "/ n) / s", "/ n)", "dx", "1 / sigma is missing"),
    ("batch_norm", ".sqrt()", "", "dw", "taken for sigma"),
    ("batch_norm", "δ.sum(axes)", "δ.sum(0)", "db", "only the samples are summed"),
    ("batch_norm", "(δ * u)", "(δ * x)", "dw", "uses x itself"),
    (TWO, "h - y", "y - h", "dw2", "sign of delta2"),
    (TWO, "(h - y)", "(h - y) * h * (1 - h)", "dw2", "applied again"),
    (TWO, " / len(x)", "", "dw1", "not divided by N"),
    (TWO, "len(x)", "y.numel()", "dw1", "the number of entries"),
    (TWO, "d2.sum(0)", "d2.mean(0)", "db2", "divided by N twice"),
    (TWO, " * a * (1 - a)", "", "dw1", "is taken for delta1"),
    (TWO, "a * (1 - a)", "a.sigmoid() * (1 - a.sigmoid())", "dw1", "applied twice"),
    (TWO, "@ w2", "@ w2.T", "db1", "back through w2.T"),
    (TWO, "(d2 @ w2) * a * (1 - a)", "(d2 * a * (1 - a)) @ w2", "db1", "applied before w2"),
    (TWO, "λ * p", "λ * p * (p.dim() == 2)", "db1", "L2 term is missing"),
    (TWO, "λ * p", "2 * λ * p", "dw1", "L2 term is doubled"),
    (TWO, "λ * p", "λ / 2 * p", "dw1", "L2 term is halved"),
    (TWO, "g + λ", "g - λ", "dw1", "L2 term is subtracted"),
    (TWO, "λ * p", "λ / len(x) * p", "dw1", "L2 term is divided"),
    (TWO, "d1.T @ x", "x.T @ d1", "dw1", "it is transposed"),
    (
        TWO,
        "return [g + λ * p for g, p in zip(gradients, θ)]",
        "return gradients[::-1]",
        "dw1",
        "in this order",
    ),
    (TWO, "-= rate", "+= rate", "update", "climbs the loss"),
    (TWO, "rate * ", "", "update", "rate is left out"),
    (SKIP, "δ + d2", "d2", "dx", "gradient is lost"),
    (SKIP, " + d2 @ w2", "", "dx", "only the skip's"),
    (SKIP, "@ w2)", "@ w2) / 2", "dx", "routes are averaged"),
    (SKIP, "δ + d2 @ w2", "δ * (d2 @ w2)", "dx", "routes are multiplied"),
    (SKIP, "(δ + d2 @ w2)", "δ + d2 @ w2", "dw1", "added too late"),
    (SKIP, "@ w2", "@ w2.T", "dx", "back through w2.T"),
    (SKIP, " * a * (1 - a)", "", "dw1", "is taken for delta1"),
]


def planted(folder, name, old, new):
    return mark_step(hand_in(folder, name, changed(ANSWERS[name], old, new)), folder)


def causes_in(mark):
    found = re.findall(r"^Likely cause for (.*?): (.*)", "\n".join(mark.details), re.MULTILINE)
    return {name: cause for names, cause in found for name in re.split(", | and ", names)}


@pytest.mark.parametrize("row", PLANTED, ids=lambda row: f"{row[0]}: {row[-1]}")
def test_a_mistake_gets_its_own_cause(row, tmp_path):
    *mistake, gradient, words = row
    mark = planted(tmp_path, *mistake)
    assert mark.state == "FAILED"
    cause = causes_in(mark).get(gradient, "")
    assert {other[-1] for other in PLANTED if other[0] == row[0] and other[-1] in cause} == {
        words
    }, mark
    assert f"right {gradient} (" in "\n".join(mark.details)
    assert str(Marks([mark])).isascii()


def test_every_known_mistake_is_planted():
    elsewhere = ["every tied maximum"]  # below
    words = [row[-1].removeprefix("dw ") for row in PLANTED] + elsewhere
    assert [cause for _, _, cause, _ in MISTAKES if not any(w in cause for w in words)] == []


def test_the_tables_name_real_functions():
    ours = {function.__name__ for function in torch.autograd.Function.__subclasses__()}
    assert {function for function, *_ in MISTAKES} - ours == {NUMERICAL, TWO}


def test_paying_every_tie_with_other_saved_tensors(tmp_path):
    body = f"x, y = ctx.both\nreturn δ{ENLARGE.format(2, 2)} * (x == y{ENLARGE.format(2, 2)})"
    step = hand_in(tmp_path, "max_pooling", f"{body}, None, None, None")
    file, saving = tmp_path / step.file, "ctx.both = inputs[0], output[0].detach(); ctx.map_size ="
    file.write_text(changed(file.read_text("utf-8"), "ctx.map_size =", saving), "utf-8")
    assert "every tied maximum" in causes_in(mark_step(step, tmp_path))["dx"]


def test_no_cause_is_invented_and_a_right_gradient_is_not_blamed(tmp_path):
    mark = planted(tmp_path, "linear", "δ.T @ x", "δ.T @ x.sin()")
    assert (mark.finding, causes_in(mark)) == ("dw is wrong", {})


def test_a_search_for_the_cause_spares_a_backward_of_slow_loops(tmp_path, monkeypatch):
    """Or its step would run out of time, and be taken for an endless loop."""
    watched = []
    monkeypatch.setattr(torch, "note", watched.append, raising=False)
    noting = "torch.note(torch._C._len_torch_dispatch_stack())\nreturn δ @ w, δ.T @ x.sin(),"
    planted(tmp_path, "linear", "return δ @ w, δ.T @ x,", noting)
    assert (sum(watched), len(watched) < 20) == (1, True), watched


def test_a_twentieth_of_a_percent_fails(tmp_path):
    mark = planted(tmp_path, "squash", "δ *", "1.0005 * δ *")
    assert "1.0005 times" in causes_in(mark)["dz"]


def test_the_example_shown_is_the_smallest_that_fails(tmp_path):
    mark = planted(tmp_path, "linear", "δ.sum(0)", "δ[0]")  # right for a batch of one
    shown = " ".join(" ".join(mark.details).split())
    assert (
        "delta (2, 3) = [[0 0 0] [1 0 0]] your db (3,) = [0 0 0] right db (3,) = [1 0 0]" in shown
    )


def test_the_manual_shows_a_real_mark(tmp_path):
    marks = Marks([planted(tmp_path, ONE, "rot180(w)", "w")])
    (shown,) = blocks(Path(ROOT, "docs", "exercises.md"), "text")
    assert shown["code"] == f"{marks}\n"
