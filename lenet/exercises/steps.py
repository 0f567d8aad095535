"""The steps of the course, in order."""

from dataclasses import dataclass
from pathlib import Path

from lenet.errors import LenetError


@dataclass(frozen=True)
class Step:
    name: str
    title: str
    source: str  # MODULE.Class, under lenet.functional
    gradients: str  # that the student must return
    section: str  # of docs/backprop.md
    hint: str
    tools: tuple[str, ...] = ()  # MODULE.name: what the file gives, besides what forward needs

    @property
    def number(self) -> int:
        return STEPS.index(self) + 1

    @property
    def file(self) -> str:
        return f"{self.number:02}_{self.name}.py"

    @property
    def module(self) -> str:
        return f"lenet.functional.{self.source.rpartition('.')[0]}"

    @property
    def function(self) -> str:
        return self.source.rpartition(".")[2]


CONVOLUTION = "convolution.Conv2d"
CORRELATING = ("convolution.pad", "convolution.rot180", "convolution.correlate")
ONE_HOT = ("losses._labels.one_hot",)

STEPS = (
    Step(
        "linear",
        "The linear layer",
        "linear.Linear",
        "dx dw db",
        "linear",
        "x is (N, in), w is (out, in) and δ is (N, out). Every gradient has the shape of its "
        "input, and only one product of two of these has the shape of x, and one that of w. "
        "Every sample uses the same b.",
    ),
    Step(
        "sigmoid",
        "The sigmoid",
        "sigmoid.Sigmoid",
        "dz",
        "activations",
        "Each z touches one output, so multiply δ by the slope there. Only the output a was "
        "saved: differentiate, and then write the result with a alone.",
    ),
    Step(
        "relu",
        "The rectifier",
        "relu.ReLU",
        "dz",
        "activations",
        "The slope is 1 or 0, and the saved output tells you which.",
    ),
    Step(
        "squash",
        "LeNet's squashing function",
        "squash.Squash",
        "dz",
        "activations",
        "The derivative of tanh is 1 − tanh². Use the chain rule for S z, and write tanh(S z) "
        "with the saved output a, which is A times as large.",
    ),
    Step(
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
    Step(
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
    Step(
        "convolution_padding",
        "Convolution with padding",
        CONVOLUTION,
        "dx dw db",
        "stride-and-padding",
        "Start from your last step. ctx.padding is (rows, columns). What input did the kernel "
        "really see? Your rule for dx gives the gradient at that input, which is larger than x.",
        (*CORRELATING, "convolution.crop"),
    ),
    Step(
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
    Step(
        "average_pooling",
        "Average pooling",
        "avg_pool.AvgPool2d",
        "dx",
        "pooling-and-subsampling",
        "Here the windows lie side by side, with no padding, so ctx.padded_size is the size of "
        "x's maps. Each entry is in one window at most. repeat_interleave enlarges a tensor. What "
        "do the rows and columns get that fill no window?",
    ),
    Step(
        "max_pooling",
        "Max pooling",
        "max_pool.MaxPool2d",
        "dx",
        "pooling-and-subsampling",
        "Only a window's winner touches its output. `winners` has the shape of δ, and holds "
        "places in a flattened map. Where windows overlap, one entry may win several.",
    ),
    Step(
        "subsampling",
        "LeNet's subsampling",
        "subsample.Subsample",
        "dx dc db",
        "pooling-and-subsampling",
        "For dx, start from your average pooling. A map's c and b are shared by every block of "
        "every sample.",
    ),
    Step(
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
    Step(
        "rbf",
        "The RBF output layer",
        "rbf.RBF",
        "dx dw",
        "rbf",
        "x[:, None] - w is (N, centres, features), and δ is (N, centres). A feature touches "
        "every distance of its sample, and a centre touches one distance of every sample.",
    ),
    Step(
        "squared_error",
        "Squared error",
        "losses.squared_error.SquaredError",
        "da",
        "squared-error-l2-and-the-perceptron",
        "A loss is one number, and so is its δ: multiply by it all the same. The formula is for "
        "one sample, and forward takes the mean over N of them.",
    ),
    Step(
        "perceptron",
        "The perceptron criterion",
        "losses.perceptron.PerceptronLoss",
        "dz",
        "squared-error-l2-and-the-perceptron",
        "This is a rectifier of b − y z. Which entries still have a loss?",
    ),
    Step(
        "sigmoid_cross_entropy",
        "The sigmoid's cross-entropy",
        "losses.sigmoid_cross_entropy.SigmoidCrossEntropy",
        "dz",
        "cross-entropy",
        "Differentiate the second form of E, and look for a sigmoid in the result.",
    ),
    Step(
        "softmax_cross_entropy",
        "The softmax's cross-entropy",
        "losses.softmax_cross_entropy.SoftmaxCrossEntropy",
        "dz",
        "cross-entropy",
        "Differentiate the two terms apart. Every z is in the first, and only one in the second.",
        ONE_HOT,
    ),
    Step(
        "rbf_map_loss",
        "LeNet's MAP loss",
        "losses.rbf_map.RBFMAPLoss",
        "dy",
        "the-rbf-losses",
        "This is a softmax's cross-entropy on `evidence`, whose column 0 is the rubbish class and "
        "depends on no y. The loss sees y / T. The label −1 means that rubbish is correct.",
        ONE_HOT,
    ),
    Step(
        "forward_penalty",
        "The forward penalty of a graph",
        "forward_penalty.ForwardPenalty",
        "dy",
        "whole-strings",
        "Walk forward's loop from the last position to the first, with df for every state. The "
        "derivative of logadd by one term is exp(total − term); make it 0 where the total is ∞. "
        "`graph.classes` says which y each state used. You may ignore δ_f, which is 0 here.",
        ("forward_penalty.to_sources",),
    ),
)


def holds_steps(folder: Path) -> bool:
    return any((folder / step.file).is_file() for step in STEPS)


def steps_at(target: Path) -> tuple[Path, tuple[Step, ...]]:
    """The folder and its steps, or just one if `target` is that step's file."""
    alone = tuple(step for step in STEPS if step.file == target.name)
    if alone and target.is_file():
        return target.parent, alone
    if not holds_steps(target):
        raise LenetError(
            f"{target} holds no exercises, such as {STEPS[0].file}; give the folder that "
            "`lenet exercises` wrote"
        )
    return target, STEPS
