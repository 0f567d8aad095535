"""Compiled CPU versions of the layers. `lenet.functional` defines what they must compute.

twin.py          `accelerate`: a second object with the model's own state
accelerated.py   a twin's Sequentials: decides what to fuse, given obstacles.py
check.py         compares a plan with its layers before it is used, by comparison.py
report.py        `explain`: a witness.py that writes down what a twin does
plan.py          turns a run of layers into a table of stages (stage.py, windows.py)
fitting.py       which layers, options and shapes the kernels take; costs.py, where they are faster
function.py      the autograd Function that runs a plan, with batched.py for vectorised Jacobians
direct.py        the trainer's way to run one: with the loss, and without autograd
job.py           what either hands to the compiled code
passes.py        the forward and backward walks over the stages, a block of samples at a time
convolution.py, pooling.py, dense.py, copying.py, activations.py, losses.py    the stages
warp.py, updates.py    the rest of a training step
lanes.py, tiles.py, layout.py, memory.py, workspace.py, launch.py    SIMD, memory and threads
cache.py, clock.py    compiled code on disk, and a clock that leaves compiling out
"""

from lenet.kernels.comparison import agree
from lenet.kernels.obstacles import available
from lenet.kernels.report import Report, explain
from lenet.kernels.twin import accelerate

__all__ = ["Report", "accelerate", "agree", "available", "explain"]
