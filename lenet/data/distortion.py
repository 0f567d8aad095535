"""Apart from `augment`, so that a recipe can be made without importing torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Distortion:
    """The limits of a random distortion. Each amount is drawn uniformly between ± its limit."""

    shift: float = 0.0  # pixels
    scale: float = 0.0  # the logarithm of the magnification
    squeeze: float = 0.0  # the same, wider and lower at once
    shear: float = 0.0  # horizontal pixels for each pixel of height
    rotate: float = 0.0  # degrees
    elastic: float = 0.0  # pixels, at each control point of a smooth warp
    mirror: float = 0.0  # no limit, but the share of the pictures whose left and right are swapped
