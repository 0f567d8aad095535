"""A call run forward and backward in one precision, with whatever goes wrong put into words."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from lenet import user_code
from lenet.checking.calls import Call, file_of, is_float, name_of
from lenet.errors import LenetError

SEED = 7919  # unlike 0 or 1, it is not the seed from which the user drew the arguments


class Trial:
    """The code runs on the arguments' device, on copies. What comes back is `flat`.

    y is the outputs that have a gradient, end to end, and δ matches it. An infinite output is a
    mask, and 0 in both. With `first_output`, the other outputs get a δ of 0. `watch` is entered
    around each pass until one backward pass has run, and no longer, as it may be slow.
    """

    def __init__(
        self,
        call: Call,
        in_float64: bool = False,
        first_output: bool = False,
        watch: Callable[[str], AbstractContextManager[Any]] = nullcontext,
    ) -> None:
        self.call, self.names, self.asked, self.watch = call, call.names, call.asked, watch
        self.name, self.file = name_of(call.f), file_of(call.f)
        self.arguments = [_detached(x, in_float64) for x in call.arguments]
        self.device = self.arguments[self.asked[0]].device
        self.dtype = coarsest([self.arguments[i] for i in self.asked])

        copies = self.copies(leaves := self.leaves())
        histories = {i: (copies[i].grad_fn, copies[i]._version) for i in self.asked}
        outputs = self._all_outputs(copies)
        self.is_random = not self._generator().get_state().equal(self._seeded().get_state())
        self.unmarked = [  # changed in place, and autograd was not told
            i
            for i, (history, version) in histories.items()
            if copies[i].grad_fn is history and _changed(copies[i], version, leaves[i])
        ]
        floats = [k for k, y in enumerate(outputs) if is_float(y) and y.numel()]
        self.live = [k for k in floats if outputs[k].requires_grad][: 1 if first_output else None]
        self.detached = [k for k in floats if not outputs[k].requires_grad]
        if not self.live:
            raise LenetError(
                f"{self.name}.forward returns nothing to differentiate; return a floating-point "
                "tensor that is not detached from the inputs, or a tuple that holds one"
            )
        self.outputs = [dense(outputs[k]) for k in self.live]
        ours = {id(leaves[i]) for i in self.asked}
        held = (getattr(node, "variable", None) for node in nodes_behind(self.outputs))
        self.held = [x for x in held if x is not None and id(x) not in ours]  # as by a closure
        self.masked = flat(*self.outputs).isinf()
        self.masks = self.masked.nonzero()[:, 0]  # quicker to fill, as there are seldom any
        self.y = flat(*self.outputs).index_fill_(0, self.masks, 0)

    def leaves(
        self, replaced: dict[int, Tensor] | None = None, frozen: Collection[int] = ()
    ) -> list[Any]:
        """The arguments, some replaced by flat values. Those to be checked ask for a gradient."""
        leaves = list(self.arguments)
        for i in self.asked:
            x = shaped(replaced[i], leaves[i]) if replaced and i in replaced else leaves[i]
            leaves[i] = x.detach().requires_grad_(i not in frozen)
        return leaves

    def forward(self, leaves: Sequence[Any]) -> list[Tensor]:
        """The outputs that count, with their graph."""
        return self.apply(*self.copies(leaves))

    def copies(self, leaves: Sequence[Any]) -> list[Any]:
        """Forward may work in place, which a leaf forbids."""
        return [_copy(x, like) for x, like in zip(leaves, self.call.arguments, strict=True)]

    def apply(self, *copies: Any) -> list[Tensor]:
        outputs = self._all_outputs(copies)
        return [dense(outputs[k]) for k in self.live]

    def value(self, replaced: dict[int, Tensor]) -> Tensor:
        return flat(*self.forward(self.leaves(replaced))).index_fill_(0, self.masks, 0)

    def split(self, δ: Tensor) -> list[Tensor]:
        """δ in the shape and the dtype of each output."""
        parts = δ.split([y.numel() * (1 + y.is_complex()) for y in self.outputs])
        return [shaped(part.clone(), y) for part, y in zip(parts, self.outputs, strict=True)]

    def differentiate(
        self, outputs: Sequence[Tensor], leaves: Sequence[Any], δs: Sequence[Any], **options: bool
    ) -> dict[int, Tensor]:
        """By autograd, the gradient of each leaf that asks for one. An unused output's δ is None."""
        inputs = {i: leaves[i] for i in self.asked if leaves[i].requires_grad}
        used = [k for k, y in enumerate(outputs) if y.requires_grad and δs[k] is not None]
        found: Sequence[Tensor | None] = [None] * len(inputs)
        if used:
            parts = [outputs[k] for k in used], list(inputs.values()), [δs[k] for k in used]
            found = self.run("backward", torch.autograd.grad, *parts, allow_unused=True, **options)
        return {
            i: torch.zeros_like(x) if gradient is None else dense(gradient)
            for (i, x), gradient in zip(inputs.items(), found, strict=True)
        }

    def gradients(self, δs: Sequence[Any], leaves: list[Any] | None = None) -> dict[int, Tensor]:
        """Both passes, as a training loop runs them."""
        leaves = leaves or self.leaves()
        return self.differentiate(self.forward(leaves), leaves, δs)

    def backward(
        self, δ: Tensor, alter: Callable[[list[Any]], object] | None = None
    ) -> dict[int, Any]:
        """Both passes, with `alter` between them. Of a Function, this is what `backward` returns,
        before torch can refuse it."""
        copies = self.copies(leaves := self.leaves())
        outputs, δs = self._all_outputs(copies), self.split(δ)
        if alter:
            alter(copies)
        shared = [
            *zip(self.names, copies[: self.call.given], strict=False),
            *((self.names[i], copies[i]) for i in self.asked if i >= self.call.given),
            *(("its output", outputs[k]) for k in self.live),
            *(("the gradient that it is given", part) for part in δs),
        ]
        before = [(name, x, x._version, x.clone()) for name, x in shared if torch.is_tensor(x)]
        if self.call.direct:
            found = self._returned(outputs, δs)
        else:
            found = self.differentiate([dense(outputs[k]) for k in self.live], leaves, δs)
        self.watch = nullcontext
        for name, *state in before:
            if _changed(*state):
                raise LenetError(
                    f"{self.name}.backward changes {name} in place, which spoils it for other "
                    "layers; make a new tensor, as x * 2 does and x *= 2 does not"
                )
        # Copies, since a backward pass may return a buffer that it will use again.
        return {i: g.detach().clone() if torch.is_tensor(g) else g for i, g in found.items()}

    def run(self, part: str, code: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Seeded, so that a layer like dropout draws the same every time."""
        torch.default_generator.manual_seed(SEED)
        self._generator().manual_seed(SEED)
        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64 if self.dtype == torch.float64 else default)
        try:
            with self.watch(what := f"{self.name}.{part}"):
                return user_code.call(what, self.file, lambda: code(*args, **kwargs))
        finally:
            torch.set_default_dtype(default)

    def _generator(self) -> torch.Generator:
        generators = getattr(torch.get_device_module(self.device), "default_generators", None)
        return generators[self.device.index] if generators else torch.default_generator

    def _seeded(self) -> torch.Generator:
        return torch.Generator(self._generator().device).manual_seed(SEED)

    def _all_outputs(self, copies: Sequence[Any]) -> Sequence[Any]:
        outputs = self.run("forward", self.call.code, *copies)
        if self.call.direct:  # its backward gets one δ for each entry of the tuple
            return outputs if isinstance(outputs, tuple) else (outputs,)
        return tree_leaves(outputs)

    def _returned(self, outputs: Sequence[Any], δs: list[Tensor]) -> dict[int, Any]:
        given = dict(zip(self.live, δs, strict=True))
        zeros = [torch.zeros_like(y) if torch.is_tensor(y) else None for y in outputs]
        ctx = outputs[self.live[0]].grad_fn
        with torch.no_grad():
            found = self.run("backward", ctx.apply, *map(given.get, range(len(zeros)), zeros))
        found, count = found if isinstance(found, tuple) else (found,), len(self.arguments)
        if len(found) < count or any(g is not None for g in found[count:]):
            raise LenetError(
                f"{self.name}.backward returns {len(found)} value{'s' * (len(found) != 1)}; return "
                f"a gradient or None for each argument of forward({', '.join(self.names)})"
            )
        for name, argument, gradient in zip(self.names, self.arguments, found, strict=False):
            if gradient is not None and not torch.is_tensor(argument):
                raise LenetError(
                    f"{name} is no tensor; {self.name}.backward must return None for it"
                )
        return {i: found[i] for i in self.asked}


def flat(*tensors: Tensor) -> Tensor:
    """End to end, in float64 on the CPU. A complex number is two entries, and so is its gradient:
    by torch's convention, the slopes along the real and the imaginary axis."""
    parts = [x.detach().cpu() for x in tensors]
    parts = [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in parts]
    return torch.cat([x.flatten() for x in parts]).double()


def shaped(values: Tensor, like: Tensor) -> Tensor:
    """Undoes `flat`."""
    values = torch.complex(values[::2], values[1::2]) if like.is_complex() else values
    return values.view(like.shape).to(like.device, like.dtype)


def dense(x: Tensor) -> Tensor:
    return x if x.layout == torch.strided else x.to_dense()  # which vmap refuses for any tensor


def coarsest(tensors: Sequence[Tensor]) -> torch.dtype:
    return max((x.dtype.to_real() for x in tensors), key=lambda dtype: torch.finfo(dtype).eps)


def nodes_behind(outputs: Sequence[Tensor]) -> Iterator[Any]:
    """Every node of autograd's graph that the outputs depend on."""
    waiting, seen = [y.grad_fn for y in outputs], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [parent for parent, _ in node.next_functions]
            yield node


def _detached(x: Any, in_float64: bool) -> Any:
    if not is_float(x):
        return x
    dtype = torch.promote_types(x.dtype, torch.float64) if in_float64 else x.dtype
    return x.detach().to(dtype, copy=True)  # a tensor from inference mode could ask for no gradient


def _copy(x: Any, like: Any) -> Any:
    """Laid out in memory as the user's tensor is, since a kernel may get that wrong."""
    if not torch.is_tensor(x):
        return x
    if x.layout != torch.strided or x.stride() == like.stride() and like.is_contiguous():
        return x.clone()
    if x.shape != like.shape or _overlaps(like):
        return x.clone(memory_format=torch.contiguous_format)
    return x.new_empty_strided(like.shape, like.stride()).copy_(x)


def _overlaps(x: Tensor) -> bool:
    """Whether entries may share memory, as they do after `expand` or `unfold`."""
    reach = 0
    for stride, size in sorted(zip(x.stride(), x.shape, strict=True)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * (size - 1)
    return False


def _changed(x: Tensor, version: int, values: Tensor) -> bool:
    """The version misses a change through `.data`; the values miss a change that is undone."""
    a, b = x.detach().to_dense(), values.to_dense()
    same = a.shape == b.shape and bool(((a == b) | (a != a) & (b != b)).all())
    return x._version != version or not same
