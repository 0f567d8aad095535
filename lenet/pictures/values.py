"""The types of number that pictures are held in."""

import numpy as np


def narrowed(values: np.ndarray) -> np.ndarray:
    """The same numbers as uint8, int32, float32 or float64. Only integers become integers."""
    if values.dtype.kind in "bf":
        return values.astype(np.float64 if values.itemsize > 4 else np.float32, copy=False)
    if values.dtype == np.uint8 or (values.min() >= 0 and values.max() <= 255):
        return values.astype(np.uint8, copy=False)
    fits = values.min() > -(2**31) and values.max() < 2**31
    return values.astype(np.int32 if fits else np.float64, copy=False)
