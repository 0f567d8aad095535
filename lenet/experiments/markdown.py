"""The report's tables."""

import statistics
from collections.abc import Iterable, Sequence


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
