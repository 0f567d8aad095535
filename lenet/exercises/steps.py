"""The steps of the course, in order, and choosing among them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from lenet.errors import LenetError
from lenet.user_code import function_named

Numbers = str | int | Iterable[int] | None  # such as "1-4,7" or range(1, 5)
Additions = str | Iterable[str]  # each is FILE.py:Class


@dataclass(frozen=True)
class Exercise:
    name: str
    title: str
    source: str  # MODULE.Class under lenet.functional, or backprop.MODULE[.Class]
    blanks: str  # of a class, the gradients that the student must return; of a module, functions
    section: str  # of docs/backprop.md
    hint: str
    tools: tuple[str, ...] = ()  # [MODULE.]name: what the file gives, besides what forward needs
    needs: tuple[int, ...] = ()  # the steps whose Functions its file imports

    @property
    def number(self) -> int:
        return STEPS.index(self) + 1

    @property
    def file(self) -> str:
        return f"{self.number:02}_{self.name}.py"

    @property
    def function(self) -> str:
        """The class, or "" if the step is a module of plain functions."""
        name = self.source.rpartition(".")[2]
        return name if name[0].isupper() else ""

    @property
    def module(self) -> str:
        package = "lenet" if self.source.startswith("backprop.") else "lenet.functional"
        return f"{package}.{self.source.removesuffix(f'.{self.function}')}"


@dataclass(frozen=True)
class Added:
    """A step made from a teacher's Function. It has no number, so the order of adding is free."""

    origin: Path  # the file whose forward and example it is marked by
    function: str
    blanks = ""
    needs = ()

    @property
    def file(self) -> str:
        return f"extra_{self.function}.py"

    @property
    def title(self) -> str:
        return self.function


CONVOLUTION = "convolution.Conv2d"
CORRELATING = ("convolution.pad", "convolution.rot180", "convolution.correlate")
ONE_HOT = ("losses._labels.one_hot",)
LAYERS = (1, 4, 6, 11, 12, 13, 18)  # the steps of which LeNet-5 and its loss are made

STEPS = (
    Exercise(
        "linear",
        "The linear layer",
        "linear.Linear",
        "dx dw db",
        "linear",
        "x is (N, in), w is (out, in) and δ is (N, out). Every gradient has the shape of its "
        "input, and only one product of two of these has the shape of x, and one that of w. "
        "Every sample uses the same b.",
    ),
    Exercise(
        "sigmoid",
        "The sigmoid",
        "sigmoid.Sigmoid",
        "dz",
        "activations",
        "Each z touches one output, so multiply δ by the slope there. Only the output a was "
        "saved: differentiate, and then write the result with a alone.",
    ),
    Exercise(
        "relu",
        "The rectifier",
        "relu.ReLU",
        "dz",
        "activations",
        "The slope is 1 or 0, and the saved output tells you which.",
    ),
    Exercise(
        "squash",
        "LeNet's squashing function",
        "squash.Squash",
        "dz",
        "activations",
        "The derivative of tanh is 1 − tanh². Use the chain rule for S z, and write tanh(S z) "
        "with the saved output a, which is A times as large.",
    ),
    Exercise(
        "convolution_one_map",
        "Convolution of one map",
        CONVOLUTION,
        "dx dw db",
        "convolution",
        "Here x is (1, 1, rows, columns), w is (1, 1, kh, kw), the stride is (1, 1) and the "
        "padding (0, 0). Write z[i] for one row. Which z does w[u] touch, and which does x[m]? "
        "Both answers are correlations. Try them on a δ that holds a single 1.",
        CORRELATING,
    ),
    Exercise(
        "convolution_many_maps",
        "Convolution of many maps and a batch",
        CONVOLUTION,
        "dx dw db",
        "many-maps-and-a-batch",
        "Start from your last step. Now x is (N, in, rows, columns) and w is (out, in, kh, kw). "
        "`correlate` sums over axis 1 of both its arguments. Work out what dx sums over and what "
        "dw does, and bring that to axis 1 with transpose(0, 1).",
        CORRELATING,
    ),
    Exercise(
        "convolution_padding",
        "Convolution with padding",
        CONVOLUTION,
        "dx dw db",
        "stride-and-padding",
        "Start from your last step. ctx.padding is (rows, columns). What input did the kernel "
        "really see? Your rule for dx gives the gradient at that input, which is larger than x.",
        (*CORRELATING, "convolution.crop"),
    ),
    Exercise(
        "convolution_stride",
        "Convolution with a stride",
        CONVOLUTION,
        "dx dw db",
        "stride-and-padding",
        "Start from your last step. A stride computes every window and keeps each k-th, so a "
        "window that was left out has a δ of 0. Build the δ that stride 1 would have had; "
        "`windows` gives its size.",
        (*CORRELATING, "convolution.crop", "convolution.windows"),
    ),
    Exercise(
        "average_pooling",
        "Average pooling",
        "avg_pool.AvgPool2d",
        "dx",
        "pooling-and-subsampling",
        "Here the windows lie side by side, with no padding, so ctx.padded_size is the size of "
        "x's maps. Each entry is in one window at most. repeat_interleave enlarges a tensor. What "
        "do the rows and columns get that fill no window?",
    ),
    Exercise(
        "max_pooling",
        "Max pooling",
        "max_pool.MaxPool2d",
        "dx",
        "pooling-and-subsampling",
        "Only a window's winner touches its output. `winners` has the shape of δ, and holds "
        "places in a flattened map. Where windows overlap, one entry may win several.",
    ),
    Exercise(
        "subsampling",
        "LeNet's subsampling",
        "subsample.Subsample",
        "dx dc db",
        "pooling-and-subsampling",
        "For dx, start from your average pooling. A map's c and b are shared by every block of "
        "every sample.",
    ),
    Exercise(
        "sparse_convolution",
        "The sparse convolution of C3",
        "sparse_convolution.SparseConv2d",
        "dx dw db",
        "sparse-convolution",
        "The stride is (1, 1) and the padding (0, 0). Lay w out as forward does, and use your "
        "convolution of many maps. `numbers` is (out, in) and 0 where there is no kernel; w lists "
        "the others row by row.",
        CORRELATING,
    ),
    Exercise(
        "rbf",
        "The RBF output layer",
        "rbf.RBF",
        "dx dw",
        "rbf",
        "x[:, None] - w is (N, centres, features), and δ is (N, centres). A feature touches "
        "every distance of its sample, and a centre touches one distance of every sample.",
    ),
    Exercise(
        "squared_error",
        "Squared error",
        "losses.squared_error.SquaredError",
        "da",
        "squared-error-l2-and-the-perceptron",
        "A loss is one number, and so is its δ: multiply by it all the same. The formula is for "
        "one sample, and forward takes the mean over N of them.",
    ),
    Exercise(
        "perceptron",
        "The perceptron criterion",
        "losses.perceptron.PerceptronLoss",
        "dz",
        "squared-error-l2-and-the-perceptron",
        "This is a rectifier of b − y z. Which entries still have a loss?",
    ),
    Exercise(
        "sigmoid_cross_entropy",
        "The sigmoid's cross-entropy",
        "losses.sigmoid_cross_entropy.SigmoidCrossEntropy",
        "dz",
        "cross-entropy",
        "Differentiate the second form of E, and look for a sigmoid in the result.",
    ),
    Exercise(
        "softmax_cross_entropy",
        "The softmax's cross-entropy",
        "losses.softmax_cross_entropy.SoftmaxCrossEntropy",
        "dz",
        "cross-entropy",
        "Differentiate the two terms apart. Every z is in the first, and only one in the second.",
        ONE_HOT,
    ),
    Exercise(
        "rbf_map_loss",
        "LeNet's MAP loss",
        "losses.rbf_map.RBFMAPLoss",
        "dy",
        "the-rbf-losses",
        "This is a softmax's cross-entropy on `evidence`, whose column 0 is the rubbish class and "
        "depends on no y. The loss sees y / T. The label −1 means that rubbish is correct.",
        ONE_HOT,
    ),
    Exercise(
        "forward_penalty",
        "The forward penalty of a graph",
        "forward_penalty.ForwardPenalty",
        "dy",
        "whole-strings",
        "Walk forward's loop from the last position to the first, with df for every state. The "
        "derivative of logadd by one term is exp(total − term); make it 0 where the total is ∞. "
        "`graph.classes` says which y each state used. You may ignore δ_f, which is 0 here.",
        ("at_sources", "to_sources"),
    ),
    Exercise(
        "numerical_gradient",
        "A numerical gradient",
        "backprop.numerical",
        "numerical_gradient",
        "a-numerical-gradient",
        "Move an entry by h both ways, and divide the change in f by the distance between the two "
        "points. x may have any shape, and must be as it was when you return.",
    ),
    Exercise(
        "dropout",
        "Dropout",
        "dropout.Dropout",
        "dx",
        "dropout",
        "Once drawn, the mask is a constant. What is each entry multiplied by? m holds True and "
        "False, and ctx.p is the probability of dropping an entry.",
    ),
    Exercise(
        "batch_norm",
        "Batch normalisation",
        "batch_norm.BatchNorm",
        "dx dw db",
        "batch-normalisation",
        "Here `own` is True: μ and v are the mean and the variance of x itself, over "
        "batch_axes(x). Start with db and dw. Then follow an entry of x along its three routes to "
        "the outputs: directly, through μ and through σ. x is (N, maps) or (N, maps, rows, "
        "columns), and each map's dx sums to 0.",
        ("batch_axes", "count"),
    ),
    Exercise(
        "two_layers",
        "A network of two layers",
        "backprop.two_layers",
        "backward update",
        "two-layers",
        "This is your first chain. Step 16 gives δ2, the gradient at z2. Step 1 takes that back "
        "to a, and step 2 from there to z1. Each parameter is in the loss once more, through its "
        "square. You can check yourself with step 20 and `loss`.",
        ("loss",),
    ),
    Exercise(
        "skip_connection",
        "A value that is used twice",
        "backprop.skip.Skip",
        "dx dw1 dw2",
        "a-value-that-is-used-twice",
        "A sum hands its δ to both terms. So a reaches y by two routes, and a gradient comes back "
        "along each. Collect the whole of da before you go on to the first layer.",
    ),
    Exercise(
        "lenet5",
        "LeNet-5's whole backward pass",
        "backprop.lenet5",
        "backward",
        "a-chain-of-any-length",
        "The Functions are your own, and there is nothing left to derive. Read `forward` from the "
        'bottom up. back["loss"] takes the gradient of E at E, which is torch.tensor(1.0). Every '
        "`back` returns a tuple, with dx first. One line of `forward` is no Function: undo that "
        "one too.",
        ("forward",),
        LAYERS,
    ),
    Exercise(
        "engine",
        "An engine for any graph",
        "backprop.engine",
        "record sort backward",
        "any-graph",
        "`run` does most of `record`. To sort, visit a Node's inputs before you list it. Then walk "
        "the list backwards, as in step 25, and add up what comes back, as in step 24. A `back` "
        "returns one gradient for every input, constants too, and any of them may be None.",
        ("run",),
    ),
)


def numbered(numbers: Numbers) -> list[Exercise]:
    """In the course's order. None is the whole course, and "none" no step of it."""
    if numbers is None:
        return list(STEPS)
    text = str(numbers) if isinstance(numbers, str | int) else ",".join(map(str, numbers)) or "none"
    steps: set[Exercise] = set()
    for part in text.split(",") if text != "none" else ():
        ends = re.fullmatch(r" *(\d{1,3})(?: *- *(\d{1,3}))? *", part)
        first, last = (int(ends[1]), int(ends[2] or ends[1])) if ends else (0, 0)
        if not 1 <= first <= last <= len(STEPS):
            raise LenetError(
                f"{part.strip()!r} names no steps; give numbers from 1 to {len(STEPS)}, as in 1-4,7"
            )
        steps.update(STEPS[first - 1 : last])
    return [step for step in STEPS if step in steps]


def chosen(numbers: Numbers, additions: Additions) -> list[Exercise | Added]:
    added: dict[str, Added] = {}
    for text in [additions] if isinstance(additions, str) else additions:
        file, name = function_named(text)
        step = Added(file.resolve(), name)
        if added.setdefault(name, step) != step:
            raise LenetError(f"two added Functions are called {name}; rename one")
    steps: list[Exercise | Added] = [*numbered(numbers), *added.values()]
    if not steps:
        raise LenetError("no step is chosen; give some steps, or add a Function")
    return steps


def with_needs(steps: list[Exercise | Added]) -> list[Exercise | Added]:
    needs = {number for step in steps for number in step.needs}
    ours = [step for step in STEPS if step in steps or step.number in needs]
    return [*ours, *(step for step in steps if isinstance(step, Added))]


def held(target: Path) -> list[Exercise | Added]:
    """The steps in a folder, or the one that a file is. An added one is its own origin."""
    steps: list[Exercise | Added] = []
    for file in filter(Path.is_file, sorted(target.glob("*.py")) or [target]):
        steps += [step for step in STEPS if step.file == file.name]
        if file.match("extra_*.py") and b"autograd.Function" in file.read_bytes():
            steps.append(Added(file.resolve(), file.stem.removeprefix("extra_")))
    return steps


def steps_at(
    target: Path, numbers: Numbers = None, additions: Additions | None = None
) -> tuple[Path, list[Exercise | Added]]:
    """The folder, and its steps. With no `numbers`, those are the ones that it holds or that its
    README lists, so that a lost file is missed. `target` may be one step's file."""
    if not (present := held(target)):
        raise LenetError(
            f"{target} holds no exercises, such as {STEPS[0].file}; give the folder that "
            "`lenet exercises` wrote"
        )
    if target.is_file():
        given = chosen(None, additions or ())
        return target.parent, [step for step in given if step.file == target.name] or present
    if numbers is None:
        readme = target / "README.md"
        text = readme.read_text("utf-8", errors="replace") if readme.is_file() else ""
        numbers = [step.number for step in STEPS if step in present or f"| `{step.file}` |" in text]
        if additions is None:
            return target, [*numbered(numbers), *(s for s in present if isinstance(s, Added))]
    return target, chosen(numbers, additions or ())
