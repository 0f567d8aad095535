"""The story from the neocognitron to AlexNet, put to the test in the manner of claims.py."""

import math
from dataclasses import replace
from statistics import fmean

from lenet.experiments import measures, plots
from lenet.experiments.markdown import mean_and_spread, table
from lenet.experiments.runs import Result, RunCache, errors, variant
from lenet.training.recipe import Recipe
from lenet.training.recipes import alexnet, default, hmax, neocognitron

FEW_DIGITS = (300, 3000)
GOAL = 0.25  # the training error that AlexNet's paper races to
RACE = replace(alexnet, limit=2000, distortion=None, weight_decay=0, schedule="constant")
RACERS = (  # optimiser, activation, weights, rate, epochs
    ("sgd", "relu", "he", 0.05, 40),
    ("sgd", "tanh", "wide", 0.2, 28),
    ("muon", "relu", "he", 0.004, 8),
    ("muon", "tanh", "wide", 0.008, 8),
)


def features(cache: RunCache) -> str:
    """Three ways to get features

    The recipes `neocognitron`, `hmax` and `default` on the first digits of the training set.
    Features come from those digits alone. With a share s of the digits, LeNet-5 gets 1/√s times its
    epochs. The first two have no distortions, so it runs both without and with its own.
    """
    total = cache.training_samples("mnist")
    sizes = _sizes(total)
    ways = {
        "Self-organised: neocognitron": neocognitron,
        "Designed: HMAX": hmax,
        "Learnt: LeNet-5": variant("undistorted", distortion=None, fade=0),
        "Learnt, with distortions": default,
    }
    rows, curves = [], {}
    for name, recipe in ways.items():
        runs = [cache.results(_on_the_first(size, total, recipe)) for size in sizes]
        rows.append((name, *map(errors, runs)))
        curves[name] = (sizes, [100 * fmean(r.error for r in results) for results in runs])
    path = cache.pictures / "features.png"
    plot = plots.lines(path, curves, "Training digits", "Test error (%)", logarithmic=True)
    return table(("Features", *(f"{size:,} digits" for size in sizes)), rows) + "\n\n" + plot


def _sizes(total: int) -> list[int]:
    return [*(size for size in FEW_DIGITS if size < total), total]


def _on_the_first(size: int, total: int, recipe: Recipe) -> Recipe:
    longer = math.sqrt(total / size) if recipe.model == default.model else 1
    return replace(recipe, limit=size, validation=0, epochs=round(longer * recipe.epochs))


def max_pooling(cache: RunCache) -> str:
    """Max against average pooling

    The test error of the recipes `hmax` and `alexnet`, as they are and with every maximum of their
    pooling layers replaced by a mean.
    """
    total = cache.training_samples(hmax.data)
    recipes = [("HMAX", _on_the_first(size, total, hmax)) for size in _sizes(total)]
    rows = []
    for name, recipe in (*recipes, ("AlexNet", alexnet)):
        averaged = variant(f"{recipe.name}-average", recipe, options={"pooling": "average"})
        runs = cache.results(recipe), cache.results(averaged)
        rows.append((name, f"{runs[0][0].metrics['train_samples']:,}", *map(errors, runs)))
    return table(("Network", "Training samples", "Max", "Average"), rows)


def relu(cache: RunCache) -> str:
    """ReLU against tanh

    The steps of 64 pictures that the small AlexNet takes to reach 25% training error, without
    dropout, distortions or weight decay. Each activation starts from the weights that suit it. Each
    rate is constant, and was chosen over its half and its double on another seed. The paper found
    ReLU six times as fast, in a net of four layers; its SGD had momentum, and ours has none.
    """
    limit = min(RACE.limit or math.inf, cache.training_samples(RACE.data))
    rows, curves = [], {}
    for optimizer, activation, weights, lr, epochs in RACERS:
        options = {"activation": activation, "dropout": 0}
        settings = {"optimizer": optimizer, "weights": weights, "lr": lr, "epochs": epochs}
        results = cache.results(variant("race", RACE, options=options, limit=limit, **settings))
        rows.append((optimizer, activation, f"{lr:g}", _steps_to_the_goal(results)))
        steps, by_seed = zip(*(result.learning_curve for result in results), strict=True)
        mean = [100 * fmean(seeds) for seeds in zip(*by_seed, strict=True)]
        curves[f"{activation}, {optimizer}"] = (steps[0], mean)
    path = cache.pictures / "relu.png"
    plot = plots.lines(path, curves, "Steps", "Training error (%)", 100 * GOAL)
    header = "Optimiser", "Activation", "Rate", f"Steps, on {limit:,} pictures"
    return table(header, rows, labels=2) + "\n\n" + plot


def _steps_to_the_goal(results: list[Result]) -> str:
    found = [measures.first_below(GOAL, *result.learning_curve) for result in results]
    if missed := found.count(None):
        return f"not reached by {missed} of {len(found)}"
    return mean_and_spread((steps for steps in found if steps is not None), digits=0)
