"""The table and the plot of docs/changing-backward.md, from that page's own code.

    OMP_NUM_THREADS=1 python -m benchmarks.changing_backward

It prints the table and writes docs/images/angles.png.
"""

import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from matplotlib.figure import Figure
from torch import Tensor

import lenet
from lenet.data.dataset import Samples
from lenet.experiments.markdown import COLOURS, DASHES
from lenet.training.run import Run

DOCS = Path(__file__).parents[1] / "docs"
EPOCHS = 3
SEEDS = 0, 1, 2
LAYERS = "c1", "c3", "c5", "f6"
STEPS_BETWEEN_ANGLES = 43  # a tenth of an epoch
DIGITS_FOR_ANGLES = 256

Rule = Callable[[], AbstractContextManager[Any]]


class Result(NamedTuple):
    test_error: float
    steps: list[int]
    angles: Tensor  # (steps, layers), in degrees


def rules() -> dict[str, Rule]:
    """The changed rules, as the page's blocks under `<!-- measured -->` define them."""
    page = (DOCS / "changing-backward.md").read_text("utf-8")
    defined: dict[str, Any] = {}
    for code in re.findall(r"<!-- measured -->\s*```python\n(.*?)```", page, re.DOTALL):
        exec(code, defined)
    return {
        "Feedback alignment": defined["feedback_alignment"],
        "Sign symmetry": defined["sign_symmetry"],
        "Binary activations": defined["binary_activations"],
    }


class Snapshots:
    """A callback that keeps the weights as they were at some of the steps."""

    def __init__(self) -> None:
        self.weights: dict[int, dict[str, Tensor]] = {}

    def after_backward(self, run: Run) -> None:
        if run.step % STEPS_BETWEEN_ANGLES == 0:
            self.weights[run.step] = deepcopy(run.model.state_dict())

    def state_dict(self) -> dict[str, Any]:
        return {}  # keeps the snapshots out of the checkpoint

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


def gradients(model: Any, weights: dict[str, Tensor], digits: Samples) -> list[Tensor]:
    """The dw of each of LAYERS, by the rules that are in force now."""
    model.load_state_dict(weights)
    loss = model.objective(model(lenet.present(digits.pictures, model.retina)), digits.labels)
    layers = [model.get_submodule(name)[-2] for name in LAYERS]  # each ends in a Squash
    return list(torch.autograd.grad(loss, [layer.weight for layer in layers]))


def angle(a: Tensor, b: Tensor) -> float:
    cosine = torch.cosine_similarity(a.flatten().double(), b.flatten().double(), dim=0)
    return float(cosine.clamp(-1, 1).acos().rad2deg())


def measure(rule: Rule, seed: int, **settings: Any) -> Result:
    digits, snapshots = lenet.open_dataset("mnist").train[:DIGITS_FOR_ANGLES], Snapshots()
    # Not the run's own seed: the feedback must be independent of the initial weights.
    torch.manual_seed(1000 + seed)
    with TemporaryDirectory() as out, rule():
        run = lenet.train(
            out=out, device="cpu", plain=True, seed=seed, callbacks=[snapshots], **settings
        )
        changed = [gradients(run.model, w, digits) for w in snapshots.weights.values()]
    true = [gradients(run.model, w, digits) for w in snapshots.weights.values()]
    angles = [list(map(angle, ours, theirs)) for ours, theirs in zip(changed, true, strict=True)]
    return Result(run.metrics["test_error"], list(snapshots.weights), torch.tensor(angles))


def plot(results: Mapping[str, Sequence[Result]], path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True)
    for axes, (name, runs) in zip(panels, results.items(), strict=True):
        angles = torch.stack([run.angles for run in runs]).mean(0)
        for layer, curve, colour, dashes in zip(LAYERS, angles.T, COLOURS, DASHES, strict=False):
            axes.plot(runs[0].steps, curve, label=layer.upper(), color=colour, linestyle=dashes)
        axes.axhline(90, color="grey", linewidth=0.8)
        axes.set(title=name, xlabel="Steps", xlim=(0, None), yticks=range(0, 121, 30))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylabel="Angle to the true gradient (degrees)")
    curves = panels[0].lines[: len(LAYERS)]
    figure.legend(handles=curves, loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    results = {}
    print("| Rule | Test error | By seed |\n|---|--:|--:|")
    every: dict[str, Rule] = {"Backpropagation": nullcontext, **rules()}
    for name, rule in every.items():
        results[name] = [measure(rule, seed, epochs=EPOCHS, quiet=True) for seed in SEEDS]
        errors = [100 * result.test_error for result in results[name]]
        mean, spread = statistics.mean(errors), statistics.stdev(errors)
        by_seed = ", ".join(f"{error:.2f}" for error in errors)
        print(f"| {name} | {mean:.2f} ± {spread:.2f}% | {by_seed} |", flush=True)
    del results["Backpropagation"]  # its angles are 0
    plot(results, DOCS / "images" / "angles.png")


if __name__ == "__main__":
    main()
