"""The proof that a backward pass is right, and the likely cause when it is not.

cases.py, stock.py, measure.py    our Functions against torch's own operations
loading.py, trial.py              anyone's Function: found in its file, and run on one example
differences.py                    the true gradient
verdict.py, second.py             the first and the second derivatives against the truth
causes.py, mistakes/              what went wrong: in any layer, and in one of ours
report.py, diagnosis.py           all that in words, for a user's Function and for ours
"""

from lenet.checking.report import gradcheck

__all__ = ["gradcheck"]
