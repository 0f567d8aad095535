"""Compiled CPU versions of the layers. `lenet.functional` defines what they must compute.

twin.py          `accelerate`: a second object with the model's own state
capture.py       runs a `forward` of the user's under Dynamo
graph.py         finds the rows of layers in Dynamo's graph, as the calls of layer.py
runs.py          runs a row, from a graph or a Sequential: decides what to fuse, given obstacles.py
check.py         compares a plan with its layers before it is used, by comparison.py
report.py        `explain`: a witness.py that writes down what a twin does
plan.py          turns a run of layers into stages (stage.py, windows.py)
fitting.py       which layers, options and shapes the kernels take; costs.py, where they are faster
program.py       turns a plan into calls of kernels, for the loop in steps.py
job.py           gives a program its tensors and its memory
function.py      the autograd Function that runs one, with batched.py for vectorised Jacobians
direct.py        the trainer's way to run one: with the loss, and without autograd
convolution.py, winograd.py, pooling.py, dense.py, norm.py, copying.py, activations.py    the stages
noise.py, losses.py, strings.py, warp.py, updates.py    the rest of a training step
lanes.py, tiles.py, layout.py, memory.py, workspace.py, launch.py    SIMD, memory and threads
cache.py         compiled code on disk
"""

from lenet.kernels.comparison import agree
from lenet.kernels.obstacles import available
from lenet.kernels.report import Report, explain
from lenet.kernels.twin import accelerate

__all__ = ["Report", "accelerate", "agree", "available", "explain"]
