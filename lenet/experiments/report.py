"""The report: the table of recipes, then a section for each claim."""

import inspect
from collections.abc import Sequence
from statistics import fmean

from lenet.errors import LenetError
from lenet.experiments import TABLE, claims
from lenet.experiments.markdown import table
from lenet.experiments.runs import RunCache, errors
from lenet.training.recipes import RECIPES

HEADER = ("Recipe", "What", "Parameters", "Test error", "By seed", "Seconds", "Published")


def report(cache: RunCache, names: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The Markdown, and why each name that is missing from it could not be run."""
    rows, sections, failures = [], [], {}
    for name in dict.fromkeys(names):
        try:
            if name in TABLE:
                rows.append(_row(cache, name))
            else:
                claim = getattr(claims, name.replace("-", "_"))
                sections.append(f"## {inspect.getdoc(claim)}\n\n{claim(cache)}")
        except LenetError as error:  # one absent data set must not cost the other results
            failures[name] = str(error)
    if rows:
        sections.insert(0, "## Test errors\n\n" + table(HEADER, rows, labels=2))
    seeds = "1 seed" if cache.seeds == 1 else f"{cache.seeds} seeds"
    preface = (
        "# Results\n\nWritten by `lenet reproduce`. Each figure is of the last weights, as mean ± "
        f"standard deviation over {seeds}."
    )
    if cache.overrides:
        changes = ", ".join(f"{name} = {value}" for name, value in cache.overrides.items())
        preface += f" These are not the full recipes: {changes}."
    if cache.places:
        copies = ", ".join(f"{name} from `{path}`" for name, path in cache.places.items())
        preface += f" Local data: {copies}."
    return "\n\n".join([preface, *sections]) + "\n", failures


def _row(cache: RunCache, name: str) -> tuple[str, ...]:
    results = cache.results(RECIPES[name])
    return (
        f"`{name}`",
        RECIPES[name].about,
        f"{results[0].metrics['parameters']:,}",
        errors(results),
        ", ".join(f"{100 * result.error:.2f}" for result in results),
        f"{fmean(result.metrics['train_seconds'] for result in results):.0f}",
        "" if TABLE[name] is None else f"{TABLE[name]}%",
    )
