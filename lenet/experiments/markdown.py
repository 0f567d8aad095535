"""The report's tables and plots."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#000000")  # Okabe and Ito's
DASHES = ("-", "--", "-.", ":")


def mean_and_spread(values: Iterable[float], digits: int = 2, scale: float = 1) -> str:
    """Mean ± standard deviation over the seeds."""
    scaled = [scale * value for value in values]
    mean = f"{sum(scaled) / len(scaled):.{digits}f}"
    if len(scaled) == 1 or mean == "nan":
        return mean
    return f"{mean} ± {statistics.stdev(scaled):.{digits}f}"


def percent(values: Iterable[float], digits: int = 2) -> str:
    return mean_and_spread(values, digits, scale=100) + "%"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 1) -> str:
    """The first `labels` columns are text; the rest are numbers, and align right."""
    rule = ["---"] * labels + ["--:"] * (len(header) - labels)
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, rule, *rows))


def plot(
    path: Path,
    curves: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    across: str,
    up: str,
    level: float | None = None,
    logarithmic: bool = False,
) -> str:
    """Draws the curves, and a rule at `level`. Returns the Markdown that shows the picture."""
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for i, (name, (x, y)) in enumerate(curves.items()):
        style = {"color": COLOURS[i % 6], "linestyle": DASHES[i % 4]}
        axes.plot(x, y, label=name, marker="o" if len(x) < 10 else "", **style)  # type: ignore[arg-type]
    if level is not None:
        axes.axhline(level, color="grey", linewidth=0.8)
    axes.set(xlabel=across, ylabel=up)
    if logarithmic:
        axes.set(xscale="log", yscale="log")
        for axis, marked in ((axes.xaxis, (1, 3)), (axes.yaxis, (1, 2, 5))):
            axis.set(major_locator=LogLocator(subs=marked), major_formatter="{x:,g}")
        axes.minorticks_off()
    else:
        axes.set(xlim=(0, None), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    return f"![{up} against {across.lower()}]({path.parent.name}/{path.name})"
