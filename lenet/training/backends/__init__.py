"""A back end turns the training step into a faster step that computes the same.

step.py            the parts of a step, and the back end that leaves them as they are
choice.py          which back end runs
kernels.py         on the CPU, compiled kernels take the place of the parts
graphs.py          on CUDA, the launches of the parts are recorded and replayed
device_check.py    compares any other device with the CPU before a run
"""
