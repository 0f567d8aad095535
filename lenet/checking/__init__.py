"""The proof that a backward pass is right, and the likely cause when it is not.

check.py, report.py              `gradcheck`: every check in its order, and the words for the result
calls.py, trial.py               anyone's code: its arguments, and its two passes
vectors.py                       flat vectors, and how far from the truth they may be
differences.py, reference.py     the true gradient, found in two ways
verdict.py, causes.py            the claimed gradient against the truth, and what went wrong
uses.py, second.py               frozen inputs, layouts, jvp, vmap and so on; second derivatives
precision.py, nearby.py          in the arguments' own dtype; away from constant tensors
cases.py, stock.py, measure.py   our own Functions, against torch's operations
"""

from lenet.checking.check import gradcheck

__all__ = ["gradcheck"]
