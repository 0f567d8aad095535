"""A back end turns the training step into a faster step that computes the same.

step.py       the parts of a step, and the back end that leaves them as they are
kernels.py    the back end that puts compiled kernels in their place
"""

from lenet.backends.step import IMPOSED, Backend, Step, imposing

__all__ = ["IMPOSED", "Backend", "Step", "imposing"]
