"""A call run forward and backward in one precision, with whatever goes wrong put into words."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from lenet import user_code
from lenet.checking.calls import FlatCall, file_of, is_float, name_of, tensors_in
from lenet.checking.vectors import FLOAT32, FLOAT64, SEED, coarsest, flat, shaped, signed, size_of
from lenet.errors import LenetError
from lenet.generators import keeping_all, seed_all


class Trial:
    """The code runs on copies of the arguments, on their device.

    y is the outputs that have a gradient, flat and end to end, and δ matches it. An infinite output
    is a mask, and 0 in both. With `first_output`, the other outputs get a δ of 0. `watch` is
    entered around each pass until one backward pass has run, and no longer, as it may be slow.
    """

    def __init__(
        self,
        call: FlatCall,
        in_float64: bool = False,
        first_output: bool = False,
        watch: Callable[[str], AbstractContextManager[Any]] = nullcontext,
    ) -> None:
        self.call, self.names, self.asked, self.watch = call, call.names, call.asked, watch
        self.in_float64 = in_float64
        self.name, self.file = name_of(call.f), file_of(call.f)
        # With one seed for both, a backward pass that draws its own dropout mask would be right.
        self.seeds = {"forward": SEED, "backward": SEED - 1}
        self.arguments = [_detached(x, in_float64) for x in call.arguments]
        self.input_precision = coarsest(self.arguments[i] for i in self.asked)

        copies = self.copies(leaves := self.leaves())
        before = {i: (copies[i].grad_fn, copies[i]._version) for i in self.asked}
        outputs = self._all_outputs(copies)
        self.unmarked = [  # changed in place, and autograd was not told
            i
            for i, (history, version) in before.items()
            if copies[i].grad_fn is history and _changed(copies[i], version, leaves[i])
        ]
        floats = [k for k, y in enumerate(outputs) if is_float(y) and y.numel()]
        self.live = [k for k in floats if outputs[k].requires_grad][: 1 if first_output else None]
        self.detached = [  # as is all that a Function returns inside a list
            k
            for k, y in enumerate(outputs)
            if any(is_float(x) and x.numel() and not x.requires_grad for x in tensors_in(y))
        ]
        if not self.live:
            raise LenetError(
                f"{self.name}.forward returns nothing to differentiate; return a floating-point "
                "tensor that is not detached from the inputs, or a tuple that holds one"
            )
        # Only autograd knows whether a Function wants zeros or None for its other outputs.
        tensors = sum(map(torch.is_tensor, outputs))
        self.is_raw = call.direct and (first_output or tensors == len(self.live))
        self.outputs = [_dense(outputs[k]) for k in self.live]
        reached = [node.variable for node in self.graph() if hasattr(node, "variable")]
        self.held = [x for x in reached if not any(x is leaf for leaf in leaves)]  # by a closure
        self.masked = flat(*self.outputs).isinf().nonzero()[:, 0]
        self.y = flat(*self.outputs).index_fill_(0, self.masked, 0)
        self.precision = max(self.input_precision, coarsest(self.outputs))

    @cached_property
    def δ(self) -> Tensor:
        """Three draws. The first is random, and exposes a wrong entry anywhere in the Jacobian. The
        second is larger and has zeros, which exposes clipping or a division by δ. The third is the
        first negated, which exposes an absolute value."""
        a, b = (signed(len(self.y), seed).index_fill_(0, self.masked, 0) for seed in (0, 1))
        b[1::3] = 0
        return torch.stack([flat(*self.split(draw)) for draw in (a, 4 * b, -a)])

    def zero(self, position: int, epsilon: float = 0) -> float:
        """What rounding leaves of a gradient that cancels, as a bias's does before a batch norm."""
        x = flat(self.arguments[position])
        terms = float(self.y.norm()) / min(len(x), len(self.y)) ** 0.5 / size_of(x)
        return terms * (epsilon or 100 * min(self.precision, FLOAT32).epsilon)

    def leaves(
        self, replaced: dict[int, Tensor] | None = None, frozen: Collection[int] = ()
    ) -> list[Any]:
        """The arguments, some replaced by flat values. Those to be checked ask for a gradient."""
        leaves = list(self.arguments)
        for i in self.asked:
            x = shaped(replaced[i], leaves[i]) if replaced and i in replaced else leaves[i]
            leaves[i] = x.detach().requires_grad_(i not in frozen)
        return leaves

    def copies(self, leaves: Sequence[Any]) -> list[Any]:
        """Forward may work in place, which a leaf forbids."""
        return [_copy(x, like) for x, like in zip(leaves, self.call.arguments, strict=True)]

    def apply(self, *copies: Any) -> list[Tensor]:
        """The outputs that count, with their graph."""
        outputs = self._all_outputs(copies)
        return [_dense(outputs[k]) for k in self.live]

    def forward(self, leaves: Sequence[Any]) -> list[Tensor]:
        return self.apply(*self.copies(leaves))

    def value(self, replaced: dict[int, Tensor] | None = None) -> Tensor:
        """y, with some arguments replaced."""
        return flat(*self.forward(self.leaves(replaced))).index_fill_(0, self.masked, 0)

    def is_random(self) -> bool:
        with mock.patch.dict(self.seeds, forward=SEED - 2):
            return not self.value().equal(self.y)

    def split(self, δ: Tensor) -> list[Tensor]:
        """δ in the shape and the dtype of each output."""
        parts = δ.split([2 * y.numel() if y.is_complex() else y.numel() for y in self.outputs])
        return [shaped(part.clone(), y) for part, y in zip(parts, self.outputs, strict=True)]

    def differentiate(
        self, outputs: Sequence[Tensor], leaves: Sequence[Any], δs: Sequence[Any], **options: bool
    ) -> dict[int, Tensor]:
        """By autograd, the gradient of each leaf that asks for one."""
        inputs = {i: leaves[i] for i in self.asked if leaves[i].requires_grad}
        found: Sequence[Tensor | None] = [None] * len(inputs)
        if used := [k for k, y in enumerate(outputs) if y.requires_grad]:
            parts = [outputs[k] for k in used], list(inputs.values()), [δs[k] for k in used]
            grad = partial(torch.autograd.grad, *parts, allow_unused=True, **options)
            found = self.run("backward", self.call.holding, grad)  # it may run the Module again
        # Copies, since a backward pass may return a buffer that it will use again.
        return {
            i: torch.zeros_like(x) if gradient is None else _dense(gradient).clone()
            for (i, x), gradient in zip(inputs.items(), found, strict=True)
        }

    def gradients(self, δs: Sequence[Any], leaves: list[Any] | None = None) -> dict[int, Tensor]:
        """Both passes, as a training loop runs them."""
        leaves = leaves or self.leaves()
        return self.differentiate(self.forward(leaves), leaves, δs)

    def backward(
        self, δ: Tensor, alter: Callable[[list[Any]], object] | None = None
    ) -> dict[int, Any]:
        """Both passes, with `alter` between them, and a guard on what other layers hold too. Of a
        Function, this is what `backward` returns, before torch can refuse it."""
        copies = self.copies(leaves := self.leaves())
        outputs, δs = self._all_outputs(copies), self.split(δ)
        if alter:
            alter(copies)
        shared = [
            *((self.names[i], copies[i]) for i in sorted({*range(self.call.given), *self.asked})),
            *(("its output", outputs[k]) for k in self.live),
            *(("the gradient that it is given", part) for part in δs),
        ]
        before = [(name, x, x._version, x.clone()) for name, x in shared if torch.is_tensor(x)]
        if self.is_raw:
            found = self._returned(outputs, δs)
        else:
            found = self.differentiate([_dense(outputs[k]) for k in self.live], leaves, δs)
        self.watch = nullcontext
        for name, x, version, values in before:
            if _changed(x, version, values):
                raise LenetError(
                    f"{self.name}.backward changes {name} in place, which spoils it for other "
                    "layers; make a new tensor, as x * 2 does and x *= 2 does not"
                )
        return found

    def run(self, part: str, code: Callable[..., Any], *args: Any) -> Any:
        """Seeded, so that a layer like dropout draws the same every time."""
        seed_all(self.seeds[part], self.arguments[self.asked[0]].is_cpu)
        dtype = torch.float64 if self.input_precision is FLOAT64 else torch.get_default_dtype()
        with default_dtype(dtype), self.watch(what := f"{self.name}.{part}"):
            return user_code.call(what, self.file, code, *args)

    def graph(self) -> Iterator[Any]:
        """Every node of autograd's that y depends on."""
        waiting, seen = [y.grad_fn for y in self.outputs], set()
        while waiting:
            if (node := waiting.pop()) is not None and node not in seen:
                seen.add(node)
                waiting += [parent for parent, _ in node.next_functions]
                yield node

    def functions(self) -> set[type]:
        """The Functions in the graph."""
        return {node._forward_cls for node in self.graph() if hasattr(node, "_forward_cls")}

    def _all_outputs(self, copies: Sequence[Any]) -> Sequence[Any]:
        outputs = self.run("forward", self.call.code, *copies)
        if self.call.direct:  # its backward gets one δ for each entry of the tuple
            return outputs if isinstance(outputs, tuple) else (outputs,)
        return tensors_in(outputs)

    def _returned(self, outputs: Sequence[Any], δs: list[Tensor]) -> dict[int, Any]:
        given = [torch.zeros_like(y) if torch.is_tensor(y) else None for y in outputs]
        for k, δ in zip(self.live, δs, strict=True):
            given[k] = δ
        with torch.no_grad():
            found = self.run("backward", outputs[self.live[0]].grad_fn.apply, *given)
        found, count = found if isinstance(found, tuple) else (found,), len(self.arguments)
        if len(found) < count or any(g is not None for g in found[count:]):
            values = "1 value" if len(found) == 1 else f"{len(found)} values"
            raise LenetError(
                f"{self.name}.backward returns {values}; return "
                f"a gradient or None for each argument of forward({', '.join(self.names)})"
            )
        for name, argument, gradient in zip(self.names, self.arguments, found, strict=False):
            if gradient is not None and not torch.is_tensor(argument):
                raise LenetError(
                    f"{name} is no tensor; {self.name}.backward must return None for it"
                )
        return {i: _detached(found[i]) for i in self.asked}


@contextmanager
def isolated(device: str = "cpu") -> Iterator[None]:
    """Autograd is on, and the caller's random numbers are left as they were."""
    with keeping_all(device), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        yield


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def _detached(x: Any, in_float64: bool = False) -> Any:
    if not is_float(x):
        return x
    dtype = torch.promote_types(x.dtype, torch.float64) if in_float64 else x.dtype
    return x.detach().to(dtype, copy=True)


def _dense(x: Tensor) -> Tensor:
    return x if x.layout == torch.strided else x.to_dense()  # which vmap refuses for any tensor


def _copy(x: Any, like: Any) -> Any:
    """Laid out in memory as the user's tensor is, since a kernel may get that wrong."""
    if not torch.is_tensor(x):
        return x
    if x.layout != torch.strided:
        return x.clone()
    if like.is_contiguous() or x.shape != like.shape or _overlaps(like):
        return x.clone(memory_format=torch.contiguous_format)
    return x.new_empty_strided(like.shape, like.stride()).copy_(x)


def _overlaps(x: Tensor) -> bool:
    """Whether entries may share memory, as they do after `expand` or `unfold`."""
    axes = sorted((stride, n) for stride, n in zip(x.stride(), x.shape, strict=True) if n > 1)
    return any(step <= sum(s * (n - 1) for s, n in axes[:k]) for k, (step, _) in enumerate(axes))


def _changed(x: Tensor, version: int, values: Tensor) -> bool:
    """The version misses a change through `.data`; the values miss a change that is undone."""
    a, b = _dense(x), _dense(values)
    same = a.shape == b.shape and bool(((a == b) | (a != a) & (b != b)).all())
    return x._version != version or not same
