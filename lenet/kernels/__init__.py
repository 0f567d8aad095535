"""Compiled CPU versions of the layers. `lenet.functional` defines what they must compute.

twin.py          `accelerate`: a second object with the model's own state
capture.py       runs a `forward` of the user's under Dynamo
graph.py         finds the layers in Dynamo's graph; it is also the back end of `torch.compile`
report.py        `explain`: an observer.py that writes down what a twin does
obstacles.py     what keeps the kernels away, such as a hook or autocast
runtime/         runs layers: as kernels where there is a plan, and plainly elsewhere
planning/        decides which layers are fused, and turns them into stages
operations/      the kernels themselves
native/          what they are written in, and how they are compiled and launched
"""

from lenet.kernels.obstacles import available
from lenet.kernels.report import Report, explain
from lenet.kernels.twin import accelerate

__all__ = ["Report", "accelerate", "available", "explain"]
