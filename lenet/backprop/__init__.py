"""Backpropagation through whole networks, with no autograd. The course's part two is cut from here.

numerical.py     the gradient by its definition, to check the others with
two_layers.py    the chain rule, written out for the smallest network that needs it
skip.py          a value that is used twice
calls.py         a Function's two passes, run by hand
lenet5.py        the chain rule as a loop over LeNet-5's layers
engine.py        the same for any graph: record, sort, accumulate
"""
