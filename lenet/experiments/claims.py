"""The paper's claims, and then those of the story from the neocognitron to AlexNet, each measured.

A claim's docstring is its heading and its text in the report. Each varies one thing at a time.
"""

import math
from dataclasses import replace
from statistics import fmean

import torch

from lenet.data.retina import present
from lenet.experiments import measures
from lenet.experiments.markdown import mean_and_spread, percent, plot, table
from lenet.experiments.runs import Result, RunCache, errors, variant
from lenet.models import BoostedLeNet4
from lenet.models.codes import codes_for
from lenet.scoring import penalties_of, share_wrong
from lenet.training.evaluation import error_rate
from lenet.training.recipe import Recipe
from lenet.training.recipes import RECIPES, alexnet, characters, default, hmax, neocognitron, paper

LOOK_ALIKES = ("0Oo", "1lI")
FEW_DIGITS = (300, 3000)
GOAL = 0.25  # the training error that AlexNet's paper races to
RACE = replace(alexnet, limit=2000, distortion=None, weight_decay=0, schedule="constant")
RACERS = (  # optimiser, activation, weights, rate, epochs
    ("sgd", "relu", "he", 0.05, 40),
    ("sgd", "tanh", "wide", 0.2, 28),
    ("muon", "relu", "he", 0.004, 8),
    ("muon", "tanh", "wide", 0.008, 8),
)


def sigmoids(base: Recipe) -> Recipe:
    options = {"output": "one_of_n"}
    return variant(f"{base.name}-sigmoids", base, options=options, loss="sigmoid_cross_entropy")


def _compare(cache: RunCache, what: str, recipes: dict[str, Recipe]) -> str:
    runs = {name: cache.results(recipe) for name, recipe in recipes.items()}
    rows = [(name, f"{r[0].metrics['parameters']:,}", errors(r)) for name, r in runs.items()]
    return table((what, "Parameters", "Test error"), rows)


def sparse_c3(cache: RunCache) -> str:
    """Sparse against full C3

    The `default` recipe, with the paper's 60 kernels in C3 and with all 96.
    """
    full = variant("full-c3", options={"sparse": False})
    return _compare(cache, "C3", {"Sparse": default, "Full": full})


def pooling(cache: RunCache) -> str:
    """Pooling

    The `default` recipe with three kinds of S layer, each followed by the squashing function.
    """
    fixed = {
        f"{kind.title()} pooling": variant(f"{kind}-pooling", options={"pooling": kind})
        for kind in ("average", "max")
    }
    return _compare(cache, "S2 and S4", {"Trained subsampling": default, **fixed})


def outputs(cache: RunCache) -> str:
    """RBF units against one-of-N sigmoids

    The `default` and `characters` recipes with each output layer. The non-characters are the test
    pictures of Fashion-MNIST, which the ten-class networks never saw. They are rejected by the best
    score alone, at the threshold that rejects 2% of the test digits.
    """
    clothes = cache.dataset("fashion-mnist").test.pictures
    pairs = {
        "RBF, MAP loss (eq. 9)": (default, characters),
        "RBF, MSE loss (eq. 8)": tuple(
            variant(f"{base.name}-mse", base, loss="rbf_mse") for base in (default, characters)
        ),
        "One-of-N sigmoids": (sigmoids(default), sigmoids(characters)),
    }
    rows = []
    for name, (ten, sixty_two) in pairs.items():
        results = cache.results(ten)
        best = [(r.penalties.amin(1), penalties_of(r.model, clothes).amin(1)) for r in results]
        rejected = percent((measures.share_above(0.98, *pair) for pair in best), digits=0)
        area = mean_and_spread((measures.auroc(*pair) for pair in best), digits=3)
        rows.append((name, errors(results), errors(cache.results(sixty_two)), rejected, area))
    figures = "Error, 10 classes", "Error, 62 classes", "Non-characters rejected", "AUROC"
    return table(("Output", *figures), rows)


def collapse(cache: RunCache) -> str:
    """Trained centres

    The `default` recipe, without weight decay, with centres that start as the codes and are
    trained. Separation is the mean squared distance between two centres.
    """
    rows = []
    for name, loss in (("MSE (eq. 8)", "rbf_mse"), ("MAP (eq. 9)", "rbf_map")):
        options = {"output": "trained_rbf"}
        results = cache.results(
            variant(f"centres-{loss}", options=options, loss=loss, weight_decay=0)
        )
        before = measures.separation(codes_for(results[0].model.classes))
        after = [measures.separation(r.model.get_parameter("output.0.centers")) for r in results]
        rows.append((name, f"{before:.0f}", f"{fmean(after):.3g}", errors(results)))
    return table(("Loss", "Separation before", "After", "Test error"), rows)


def look_alikes(cache: RunCache) -> str:
    """Look-alikes

    On the 62 classes: how often a character's strongest rival, the best class other than its own,
    is one of its two look-alikes. By chance it would be 3%.
    """
    runs = [cache.results(recipe) for recipe in (characters, sigmoids(characters))]
    dataset = cache.dataset(characters.data)
    labels, rows = dataset.test.labels, []
    for names in LOOK_ALIKES:
        group = [dataset.classes.index(name) for name in names if name in dataset.classes]
        for own in group:
            row = [f"`{dataset.classes[own]}`"]
            for results in runs:
                shares = (measures.rival_among(group, own, r.penalties, labels) for r in results)
                row.append(percent(shares, digits=0))
            rows.append(row)
    return table(("Character", "RBF", "One-of-N sigmoids"), rows)


def boosting(cache: RunCache) -> str:
    """Boosting

    The shortcut asks nets 2 and 3 only when net 1's best output leads by less than 1.5. The paper
    gives its cost as about 1.75 nets.
    """
    results = cache.results(RECIPES["boosted"])
    test = results[0].dataset.test
    alone, shortcut, costs, voters = [], [], [], []
    for result in results:
        model = result.model
        assert isinstance(model, BoostedLeNet4)
        with torch.no_grad():
            parts = [model.shortcut(present(p, model.retina)) for p in test.pictures.split(500)]
        alone.append(error_rate(model.net1, test))
        shortcut.append(share_wrong(-torch.cat([scores for scores, _ in parts]), test.labels))
        costs.append(sum(len(scores) * cost for scores, cost in parts) / len(test))
        voters.append(len(model.voters()))
    rows = [
        ("Net 1 alone", percent(alone), 1),
        ("All, outputs added", errors(results), f"{fmean(voters):g}"),
        ("With the shortcut", percent(shortcut), mean_and_spread(costs)),
    ]
    return table(("Nets", "Test error", "Cost, in nets"), rows)


def rejection(cache: RunCache) -> str:
    """Rejection

    The share of the test digits to reject, closest calls first, for 0.5% error on the rest.
    """
    published = {"lenet1": "3.7%", "lenet4": "1.8%", "boosted": "0.5%", "paper": "", "default": ""}
    rows, curves = [], {}
    for name, published_share in published.items():
        results = cache.results(RECIPES[name])
        labels = results[0].dataset.test.labels
        shares = (measures.rejection_to_reach(0.005, r.penalties, labels) for r in results)
        rows.append((f"`{name}`", percent(shares), published_share))
        seeds = [measures.error_against_rejection(r.penalties, labels) for r in results]
        mean = (100 * torch.stack(seeds).mean(0)[: len(labels) // 20 + 1]).tolist()  # up to 5%
        curves[name] = ([100 * k / len(labels) for k in range(len(mean))], mean)
    figure = plot(cache.pictures / "rejection.png", curves, "Rejected (%)", "Error (%)", 0.5)
    return table(("Recipe", "Rejected", "Published"), rows) + "\n\n" + figure


def training_size(cache: RunCache) -> str:
    """Training-set size

    The `paper` recipe on the first samples of the training set. The published figures for 15,000
    and 30,000 are read from the paper's Figure 6.
    """
    published = {15_000: 1.7, 30_000: 1.15, 60_000: 0.95}
    total = cache.training_samples(paper.data)
    limits = [max(1, total // part) for part in (16, 8, 4, 2, 1)]
    runs = {size: cache.results(replace(paper, limit=size)) for size in limits}
    sizes = [results[0].metrics["train_samples"] for results in runs.values()]
    rows = [
        (f"{used:,}", errors(results), f"{published[used]}%" if used in published else "")
        for used, results in zip(sizes, runs.values(), strict=True)
    ]
    curves = {
        "ours": (sizes, [100 * fmean(r.error for r in results) for results in runs.values()]),
        "published": (list(published), list(published.values())),
    }
    figure = plot(cache.pictures / "size.png", curves, "Training samples", "Test error (%)")
    return table(("Samples", "Test error", "Published"), rows) + "\n\n" + figure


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
    figure = plot(path, curves, "Training digits", "Test error (%)", logarithmic=True)
    return table(("Features", *(f"{size:,} digits" for size in sizes)), rows) + "\n\n" + figure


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
    figure = plot(path, curves, "Steps", "Training error (%)", 100 * GOAL)
    header = "Optimiser", "Activation", "Rate", f"Steps, on {limit:,} pictures"
    return table(header, rows, labels=2) + "\n\n" + figure


def _steps_to_the_goal(results: list[Result]) -> str:
    found = [measures.first_below(GOAL, *result.learning_curve) for result in results]
    if missed := found.count(None):
        return f"not reached by {missed} of {len(found)}"
    return mean_and_spread((steps for steps in found if steps is not None), digits=0)
