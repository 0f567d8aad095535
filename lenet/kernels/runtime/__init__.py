"""From a plan to its results.

runs.py        goes through a model's layers, and fuses each run of them that passes check.py
function.py    the autograd Function that runs a plan; direct.py, the trainer's way without autograd
job.py         gives a program its tensors and its working memory
program.py     turns a plan into calls of kernels, for the compiled loop in schedule.py
"""
