import numpy as np
import pytest

from lenet.data import pen


def test_the_pen_draws_as_it_did_for_the_bundled_weights():
    """If this changes, the `reader` recipe no longer gives those weights: train them again."""
    rng = np.random.default_rng(0)
    shapes = [pen.written(digit, rng).shape for digit in "0147"]
    assert shapes == [(54, 37), (64, 45), (68, 61), (62, 52)]
    assert rng.random() == pytest.approx(0.19126677)
