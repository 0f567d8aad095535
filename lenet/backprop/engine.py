"""Reverse-mode differentiation of any graph of Functions, which is what torch's autograd does.

    w, b = Node(weights), Node(bias)
    E = record(SoftmaxCrossEntropy, record(Linear, x, w, b), labels)
    backward(E)    # w.grad and b.grad now hold dw and db

forward     each Function that runs leaves a Node, which knows its inputs
backward    from the loss to the leaves, each Node sends its gradient back, and its inputs add it up
"""

from typing import Any

import torch
from torch import Tensor

from lenet.backprop.calls import run


class Node:
    """A value, and how it was made. A leaf, such as a parameter, has no inputs and no `back`."""

    def __init__(self, value: Tensor, inputs: tuple[Any, ...] = (), back: Any = None) -> None:
        self.value, self.inputs, self.back = value, inputs, back
        self.grad: Tensor | None = None  # the gradient of the loss at the value


def record(function: Any, *inputs: Any) -> Node:
    """Run a Function, and return its output as a Node. An input that is no Node is a constant."""
    values = [x.value if isinstance(x, Node) else x for x in inputs]
    output, back = run(function, *values)
    return Node(output, inputs, back)


def sort(last: Node) -> list[Node]:
    """`last` and every Node that it was made from, each once, and each after all its inputs."""
    order, seen = [], set()

    def visit(node: Any) -> None:
        if isinstance(node, Node) and node not in seen:
            seen.add(node)
            for x in node.inputs:
                visit(x)
            order.append(node)

    visit(last)
    return order


def backward(loss: Node) -> None:
    """Fill in `grad` for every Node that the loss was made from."""
    loss.grad = torch.ones_like(loss.value)
    for node in reversed(sort(loss)):  # by its turn, a node has heard from all that used it
        if node.back is None or node.grad is None:
            continue
        for x, dx in zip(node.inputs, node.back(node.grad), strict=False):
            if isinstance(x, Node) and dx is not None:
                x.grad = dx if x.grad is None else x.grad + dx  # not +=: others may hold dx too
