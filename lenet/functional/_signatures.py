"""`Function.apply` works out the signature of `forward` on every call, which takes as long as a
small layer does. A signature that is stored on the function is used as it is."""

import inspect

import torch


def store_signatures() -> None:
    for function in torch.autograd.Function.__subclasses__():
        if function.__module__.startswith("lenet.functional."):
            function.forward.__signature__ = inspect.signature(function.forward)  # type: ignore[attr-defined]
