"""The recipes of the bundled weights. docs/reading.md shows how to make them again."""

from lenet.data.distortion import Distortion
from lenet.training.recipe import Recipe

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

# With other data than its own, tasks/tuning.py shortens it.
lines = Recipe(
    "lines",
    "a swept network that reads whole lines: the bundled line weights",
    model="LineReader",
    data="synthetic-lines",
    lines=140_000,
    validation=0.01,
    distortion=Distortion(shift=1, scale=0.06, squeeze=0.08, shear=0.15, rotate=2, elastic=0.7),
    fade=1,
    loss="string",
    optimizer="muon",
    lr=0.005,
    weight_decay=0.08,
    batch_size=64,
    epochs=5,
)
