"""Lines as they come on forms, cheques and pages."""

import numpy as np

from lenet.data.lines.composition import compose
from lenet.data.sources import open_dataset


def synthesise(count: int, seed: int) -> tuple[list[np.ndarray], list[str]]:
    """Strips and their texts, a few of them empty. The seed decides them all."""
    mnist = open_dataset("mnist")
    return compose(mnist.train, mnist.classes, count, seed)
