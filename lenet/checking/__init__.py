"""The proof that a backward pass is right, and the likely cause when it is not.

check.py, report.py              `gradcheck`: every check in its order, and the words for the result
calls.py, trial.py, vectors.py   anyone's code: its arguments, its two passes, and flat vectors
differences.py, reference.py     the true gradient, found in two ways; truth.py is what both give
verdict.py                       the claimed gradient against the truth
causes.py                        what went wrong, as far as the numbers show it
uses.py, second.py               frozen inputs, layouts, jvp, vmap and so on; second derivatives
low_precision.py, nearby.py      in the arguments' own dtype; away from constant tensors
loading.py                       a Function and its examples, from the user's file
cases.py, stock.py, measure.py   our own Functions, against torch's operations
"""

from lenet.checking.check import gradcheck

__all__ = ["gradcheck"]
