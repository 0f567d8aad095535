"""Makes a run of the recipe `lines` or `reader` the bundled weights of its kind.

    python benchmarks/bundle.py RUN

The two constants were chosen on the training parts of the real cheques and logbook cells, and on
print in fonts that the synthesis lacks.
"""

import argparse

import lenet
from lenet.models import LineReader, checkpoint

# Synthetic lines have more faint dashes than real ones, where such a mark is mostly a pale rule,
# and fewer faint points. A slash or a symbol that passes for a digit is the worse mistake.
PRIORS = {"-": 2.0, "=": 0.7, ".": -0.3, ",": -0.3, "/": -1.5, "?": -0.3}  # added to the penalties
CONFIDENCE = 0.63


def bundle(run: str) -> None:
    network, folder = lenet.load(run), checkpoint.BUNDLED
    if isinstance(network, LineReader):
        for name, penalty in PRIORS.items():
            network.get_parameter("output.0.bias").data[network.classes.index(name)] += penalty
        network.thresholds["confidence"], folder = CONFIDENCE, checkpoint.BUNDLED_LINES
    checkpoint.save(folder, network, {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    bundle(parser.parse_args().run)
