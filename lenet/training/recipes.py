"""The named recipes. Their settings were chosen on training samples held out for validation."""

from dataclasses import replace

from lenet.data.distortion import Distortion
from lenet.training.recipe import Choices, Recipe

PAPER = Distortion(shift=1, scale=0.06, squeeze=0.06, shear=0.12)
MILD = Distortion(shift=1.5, scale=0.1, squeeze=0.05, shear=0.1, rotate=8, elastic=2)
STRONG = Distortion(shift=2, scale=0.12, squeeze=0.1, shear=0.15, rotate=12, elastic=5)

default = Recipe(
    "default",
    "LeNet-5 in ten epochs",
    weights="wide",
    validation=1 / 12,
    distortion=MILD,
    fade=1,
    temperature=16,
    rubbish=4,
    weight_decay=0.02,
)
perceptron = Recipe(
    "perceptron",
    "a threshold unit for each class, by the margin rule",
    model="Perceptron",
    weights="small",
    loss="margin",
    optimizer="sgd",
    lr=1.0,
)
mlp = Recipe(
    "mlp",
    "784-300-10 with sigmoids",
    model="MLP",
    weights="small",
    loss="sigmoid_cross_entropy",
    l2=1e-5,
    optimizer="sgd",
    lr=1.0,
    batch_size=64,
    epochs=20,
)
lecun89 = Recipe(
    "lecun89",
    "the 1989 zip-code net, on USPS",
    model="LeCun89",
    data="usps",
    distortion=Distortion(shift=0.7, scale=0.08, squeeze=0.05, shear=0.1, rotate=5, elastic=1),
    loss="squared_error",
    batch_size=64,
    epochs=60,
)
lenet1 = Recipe(
    "lenet1",
    "LeNet-1",
    model="LeNet1",
    distortion=Distortion(shift=0.7, scale=0.05, squeeze=0.05, shear=0.1),
    fade=1,
    loss="softmax_cross_entropy",
    temperature=0.25,
    epochs=20,
)
lenet4 = Recipe(
    "lenet4",
    "LeNet-4, reconstructed",
    model="LeNet4",
    distortion=MILD,
    fade=1,
    loss="squared_error",
    lr=0.005,
    epochs=30,
)
boosted = replace(
    lenet4,
    name="boosted",
    about="three LeNet-4s, boosted by filtering",
    model="BoostedLeNet4",
    fade=0,
    epochs=10,
)
paper = Recipe(
    "paper",
    "LeNet-5 by the 1998 recipe",
    weights="paper",
    shuffle=False,
    temperature=42,
    rubbish=0.5,
    optimizer="levenberg_marquardt",
    schedule="paper",
    lr=5e-4,
    batch_size=16,  # summed over 32, the first pass sometimes saturates
    epochs=20,
)
paper_distorted = replace(
    paper, name="paper-distorted", about="the 1998 recipe with its distortions", distortion=PAPER
)
best = replace(
    default,
    name="best",
    about="LeNet-5 at its best",
    validation=0,
    distortion=STRONG,
    optimizer="muon",
    lr=0.005,
    momentum=0.95,
    weight_decay=0.1,
    batch_size=256,
    epochs=72,
)
modern = Recipe(
    "modern",
    "ReLU, max pooling and a softmax",
    model="ModernLeNet",
    distortion=STRONG,
    fade=1,
    loss="softmax_cross_entropy",
    lr=0.004,
    weight_decay=0.1,
    epochs=400,
)
sprint = Recipe(
    "sprint",
    "1% in about a second",
    model="ModernLeNet",
    limit=36_800,
    distortion=MILD,
    fade=1,
    loss="squared_error",
    optimizer="muon",
    lr=0.02,
    weight_decay=0.35,
    batch_size=160,
    epochs=1,
)
characters = replace(
    default, name="characters", about="LeNet-5 on 62 characters", data="emnist", epochs=20
)
swept = Recipe(
    "swept",
    "LeNet-5 swept along strings of up to seven digits",
    model="SweptLeNet5",
    weights="wide",
    validation=0.05,
    distortion=Distortion(shift=1, scale=0.06, squeeze=0.06, shear=0.1, elastic=0.5),
    fade=1,
    loss="string",
    optimizer="muon",
    lr=0.008,
    weight_decay=0.02,
    batch_size=32,
    epochs=3,
)
# The next two made the bundled weights; docs/reading.md shows how.
reader = Recipe(
    "reader",
    "LeNet-5 that also knows what is no digit: the bundled weights",
    validation=1 / 12,
    distortion=Distortion(shift=1.2, scale=0.08, squeeze=0.08, shear=0.15, rotate=10, elastic=2.5),
    fade=1,
    non_characters=1.0,
    temperature=16,
    rubbish=4,
    weight_decay=0.02,
    epochs=80,
)
# With other data than its own, reading/setup.py shortens it.
lines = Recipe(
    "lines",
    "a swept network that reads whole lines: the bundled line weights",
    model="LineReader",
    data="synthetic-lines",
    lines=220_000,
    validation=0.005,
    distortion=Distortion(shift=1.5, scale=0.09, squeeze=0.09, shear=0.2, rotate=2, elastic=1),
    fade=0.7,
    loss="string",
    optimizer="muon",
    lr=0.005,
    weight_decay=0.08,
    batch_size=64,
    epochs=9,
)
neocognitron = Recipe(
    "neocognitron",
    "self-organised features and a linear classifier",
    model="Neocognitron",
    validation=1 / 12,  # thresholds set on samples that it fits perfectly would reject too much
    loss="softmax_cross_entropy",
    optimizer="sgd",
    lr=1.0,
    batch_size=64,
    epochs=4,
)
hmax = replace(
    neocognitron, name="hmax", about="designed features and a linear classifier", model="HMAX"
)
alexnet = Recipe(
    "alexnet",
    "AlexNet scaled to 32x32, on CIFAR-10",
    model="SmallAlexNet",
    weights="he",
    data="cifar10",
    distortion=Distortion(shift=3, mirror=0.5),
    loss="softmax_cross_entropy",
    optimizer="muon",
    lr=0.004,
    weight_decay=0.1,
    batch_size=64,
    epochs=32,
)

RECIPES = {
    recipe.name: recipe
    for recipe in (
        *(default, perceptron, mlp, lecun89, lenet1, lenet4, boosted),
        *(paper, paper_distorted, best, modern, sprint, characters, swept, reader, lines),
        *(neocognitron, hmax, alexnet),
    )
}
for _recipe in RECIPES.values():  # none of these settings is a user's choice
    vars(_recipe)["choices"] = Choices(_recipe.name)
