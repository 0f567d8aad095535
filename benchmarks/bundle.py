"""Makes runs of the recipes `lines` and `reader` the bundled weights.

    python benchmarks/bundle.py runs/lines runs/reader

The two constants were chosen on the training parts of the real cheques and logbook cells.
"""

import argparse

from lenet.models import checkpoint

# Synthetic lines have more faint dashes than real ones, where such a mark is mostly a pale rule,
# and fewer faint points. These are added to the classes' penalties.
PRIORS = {"-": 1.5, "=": 1.5, ".": -0.3, ",": -0.3}
CONFIDENCE = 0.65


def bundle_lines(run: str) -> None:
    network = checkpoint.load(run)
    for name, penalty in PRIORS.items():
        network.output[0].bias.data[network.classes.index(name)] += penalty
    network.thresholds["confidence"] = CONFIDENCE
    checkpoint.save(checkpoint.BUNDLED_LINES, network, {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lines")
    parser.add_argument("reader")
    arguments = parser.parse_args()
    bundle_lines(arguments.lines)
    checkpoint.save(checkpoint.BUNDLED, checkpoint.load(arguments.reader), {})
