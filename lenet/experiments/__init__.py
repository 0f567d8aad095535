"""`lenet reproduce`: the paper's table, and its claims put to the test."""

# Recipe → the published test error in per cent, from LeCun et al. 1998 (1989 for `lecun89`).
TABLE: dict[str, float | None] = {
    "perceptron": 12.0,
    "mlp": 4.7,
    "lecun89": 5.0,
    "lenet1": 1.7,
    "lenet4": 1.1,
    "boosted": 0.7,
    "paper": 0.95,
    "paper-distorted": 0.8,
    "default": None,
    "best": None,
    "modern": None,
    "sprint": None,
    "characters": None,
    "swept": None,
    "neocognitron": None,
    "hmax": None,
    "alexnet": None,
}

# Each is a function in claims.py, with _ for -.
CLAIMS = (
    "sparse-c3",
    "pooling",
    "outputs",
    "collapse",
    "look-alikes",
    "boosting",
    "rejection",
    "training-size",
    "features",
    "max-pooling",
    "relu",
)
