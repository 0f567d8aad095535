"""The other ways in which torch uses a backward pass. Once the plain gradients are known to be
right, they are the truth for each of these."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad

from lenet.checking.calls import is_function
from lenet.checking.causes import NOT_FINITE
from lenet.checking.trial import Trial, flat, shaped
from lenet.checking.truth import PRECISIONS, Precision, signed, size_of, truth_of, zero_of
from lenet.checking.verdict import FAILED, NONE, OK, SKIPPED, WRONG, Row, difference
from lenet.errors import LenetError

Gradients = dict[int, Tensor]
Situations = Iterator[tuple[str, Callable[[], str]]]  # each one's words, and what goes wrong in it

FROZEN = "entry i of ctx.needs_input_grad is for argument i; save what each gradient needs"
LAYOUT = "autograd promises no layout: use reshape for view, and contiguous() before a kernel"
UNUSED = "an unused output's gradient is 0, or None after set_materialize_grads(False): allow both"
JVP = "jvp must give the sum, over the inputs, of each tangent times that input's derivative"
VMAP = "the rule must equal a loop over the batch, for any in_dims, and say where its own axis is"
BATCHED = "jacrev and vectorised Jacobians send a batch of gradients through backward at once"
AGAIN = (
    "backward uses up something of its own. One pass is right, but not a second through the same "
    "graph, as after retain_graph=True"
)


class Uses:
    def __init__(self, trial: Trial, δ: Tensor, precision: Precision) -> None:
        self.trial, self.δ, self.precision = trial, δ, precision
        self.plain = trial.gradients(self.δs())
        self.rounding = {  # of sums in another order, whose terms may cancel
            i: zero_of(trial, i, δ, precision)
            + precision.epsilon * size_of(flat(g)) * g.any().item()
            for i, g in self.plain.items()
        }

    def rows(self) -> list[Row]:
        f = self.trial.call.f
        generated = is_function(f) and f.generate_vmap_rule
        has_rule = generated or (is_function(f) and f.vmap is not Function.vmap)
        with warnings.catch_warnings(action="ignore"):  # that vmap falls back to a loop
            return [
                _row("frozen inputs", self._frozen(), FROZEN),
                _row("layouts", self._layouts(), LAYOUT),
                _row("unused outputs", self._unused(), UNUSED),
                _row("jvp", self._jvp(), JVP),
                _row("vmap", self._vmap(), VMAP, FAILED if has_rule else SKIPPED),
                _row("batched", self._batched(), BATCHED, FAILED if generated else NONE),
                _row("batched jvp", self._batched_jvp(), JVP, FAILED if generated else SKIPPED),
                _row("second pass", [("run again", self._again)], AGAIN, NONE, WRONG),
            ]

    def δs(self, draw: int = 0) -> list[Tensor]:
        return self.trial.split(self.δ[draw])

    def _differs(self, found: Gradients, expected: Gradients) -> str:
        found_by_name = ((f"d{self.trial.names[i]}", i, g) for i, g in found.items())
        return _first(self._gap(n, g, expected[i], self.rounding[i]) for n, i, g in found_by_name)

    def _gap(self, name: str, found: Tensor, expected: Tensor, rounding: float = 0) -> str:
        if found.shape != expected.shape:
            return f"{name} has the shape {tuple(found.shape)}, not {tuple(expected.shape)}"
        ours, true = flat(found.to(expected.dtype))[None], flat(expected)[None]
        if ours.equal(true):
            return ""
        ours, true = (x.where(true.isfinite(), 0) for x in (ours, true))
        truth = truth_of("a plain call", true, rounding, self.precision, 0)
        return "" if truth.fits(ours) else difference(name, expected, ours, truth, "this one")

    def _frozen(self) -> Situations:
        def attempt(frozen: set[int]) -> str:
            leaves = self.trial.leaves(frozen=frozen)
            return self._differs(self.trial.gradients(self.δs(), leaves), self.plain)

        asked, names = set(self.trial.asked), self.trial.names
        for i in self.trial.asked if len(asked) > 1 else ():
            yield f"with {names[i]} frozen", partial(attempt, {i})
            if len(asked) > 2:
                yield f"with all but {names[i]} frozen", partial(attempt, asked - {i})

    def _layouts(self) -> Situations:
        def attempt(layout: Callable[[Tensor], Tensor]) -> str:
            δs = [layout(δ) for δ in self.δs()]
            expected = self.trial.gradients([δ.contiguous() for δ in δs])
            return self._differs(self.trial.gradients(δs), expected)

        for words, layout in LAYOUTS.items():
            yield f"given a gradient that is {words}", partial(attempt, layout)

    def _unused(self) -> Situations:
        def attempt(unused: Sequence[int]) -> str:
            outputs = self.trial.forward(leaves := self.trial.leaves())
            outputs = [_Unused.apply(y) if k in unused else y for k, y in enumerate(outputs)]
            found = self.trial.differentiate(outputs, leaves, self.δs())
            if len(unused) == len(outputs):
                return self._differs(found, {i: 0 * g for i, g in self.plain.items()})
            zeroed = [0 * δ if k in unused else δ for k, δ in enumerate(self.δs())]
            return self._differs(found, self.trial.gradients(zeroed))

        live = self.trial.live
        for k in range(len(live)) if len(live) > 1 else ():
            yield f"with output {live[k]} unused", partial(attempt, [k])
        yield "with no output used", partial(attempt, range(len(live)))

    def _tangents(self, leaves: list[Any], position: int, v: Tensor) -> tuple[Tensor, ...]:
        with forward_ad.dual_level():
            leaves = [*leaves]
            leaves[position] = forward_ad.make_dual(leaves[position], v)
            duals = map(forward_ad.unpack_dual, self.trial.forward(leaves))
            return tuple(torch.zeros_like(y) if t is None else t for y, t in duals)

    def _direction(self, position: int, seed: int = 7) -> Tensor:
        x = self.trial.arguments[position]
        return shaped(signed(len(flat(x)), seed=seed).masked_fill(flat(x).isinf(), 0), x)

    def _jvp(self) -> Situations:
        def attempt(i: int) -> str:
            """δ · (J v) must equal (Jᵀ δ) · v."""
            v = self._direction(i)
            tangent = flat(*self._tangents(self.trial.leaves(), i, v))
            forward = self.δ[0] * tangent.masked_fill(self.trial.masked, 0)
            backward = flat(self.plain[i]) * flat(v)
            rounding = 10 * self.precision.negligible + self.precision.tolerance
            slack = (
                rounding * (forward.norm() + backward.norm()) + self.rounding[i] * flat(v).norm()
            )
            if (forward.sum() - backward.sum()).abs() <= slack:
                return ""
            return f"the slope is {forward.sum():.7g} by jvp, {backward.sum():.7g} by backward"

        for i in self.trial.asked:
            yield f"along {self.trial.names[i]}", partial(attempt, i)

    def _vmap(self) -> Situations:
        trial = self.trial

        def attempt(batched: list[int], axis: int) -> str:
            """Against a loop over two samples: the example, and a smaller one."""
            samples = [trial.leaves(), trial.leaves({i: self._shrunk(i) for i in batched})]
            leaves, axes = trial.leaves(), [None] * len(trial.arguments)
            for i in batched:
                both = torch.stack([sample[i].detach() for sample in samples], axis)
                leaves[i], axes[i] = both.requires_grad_(), axis  # type: ignore[call-overload]
            mapped = torch.func.vmap(trial.apply, tuple(axes), randomness="same")
            outputs = trial.run("forward", mapped, *trial.copies(leaves))
            loop = [trial.forward(sample) for sample in samples]
            for y, parts in zip(outputs, zip(*loop, strict=True), strict=True):
                if gap := self._gap("output", y, torch.stack(parts)):
                    return gap
            found = trial.differentiate(outputs, leaves, [torch.stack([δ, δ]) for δ in self.δs()])
            a, b = (trial.differentiate(*run, self.δs()) for run in zip(loop, samples, strict=True))
            joined = {
                i: torch.stack([a[i], b[i]], axis) if i in batched else a[i] + b[i] for i in a
            }
            return self._differs(found, joined)

        given = [i for i in trial.asked if i < trial.call.given]
        for i in given:
            yield f"over {trial.names[i]}", partial(attempt, [i], 0)
        if len(trial.asked) > 1:
            yield "over every input", partial(attempt, trial.asked, 0)
        yield "over the last axis", partial(attempt, given or trial.asked, -1)

    def _shrunk(self, position: int) -> Tensor:
        x = flat(self.trial.arguments[position])
        return x * (1 - signed(len(x), seed=8).abs() / 8)

    def _batched(self) -> Situations:
        def attempt() -> str:
            outputs = self.trial.forward(leaves := self.trial.leaves())
            mapped = torch.func.vmap(partial(self.trial.differentiate, outputs, leaves))
            found = mapped([torch.stack(pair) for pair in zip(self.δs(), self.δs(1), strict=True)])
            other = self.trial.gradients(self.δs(1))
            return self._differs(found, {i: torch.stack([self.plain[i], other[i]]) for i in other})

        yield "given two gradients at once", attempt

    def _batched_jvp(self) -> Situations:
        def attempt(i: int) -> str:
            tangents = partial(self._tangents, self.trial.leaves(), i)
            vs = [self._direction(i, seed) for seed in (7, 8)]
            loop = map(torch.stack, zip(*map(tangents, vs), strict=True))
            found = self.trial.run("jvp", torch.func.vmap(tangents), torch.stack(vs))
            return _first(map(partial(self._gap, "tangent"), found, loop))

        yield "given two tangents at once", partial(attempt, self.trial.asked[0])

    def _again(self) -> str:
        outputs = self.trial.forward(leaves := self.trial.leaves())
        self.trial.differentiate(outputs, leaves, self.δs(), retain_graph=True)
        return self._differs(self.trial.differentiate(outputs, leaves, self.δs()), self.plain)


def as_given(given: Trial, wide: Trial, δ: Tensor) -> Row:
    """The gradients were judged in float64. In the user's precision they must be about the same."""
    precision = PRECISIONS[given.dtype]
    row = partial(Row, f"in {precision.name}")
    overflow = "an intermediate value overflows, underflows or cancels in this precision"
    if (given.masked & ~wide.masked).any() or given.y.isnan().any():
        return row(FAILED, "forward returns NaN or infinity, but not in float64", overflow)
    if not (given.is_random or is_near(given.y, wide.y, precision)):
        return row(FAILED, "forward gives another output than in float64", overflow)
    try:
        found, true = (trial.gradients(trial.split(δ[0])) for trial in (given, wide))
    except LenetError as error:
        return row(FAILED, str(error), "backward must work in the dtype that forward was given")
    for i in given.asked:
        ours, truth = (
            flat(found[i])[None],
            truth_of("float64", flat(true[i])[None], 0, precision, 0),
        )
        zero = zero_of(wide, i, δ, precision) * max(1, precision.epsilon * 2**23 / 100)
        is_finite = ours.isfinite().all()
        if not (is_finite and (given.is_random or is_near(ours, truth.value, precision, zero))):
            finding = difference(f"d{given.names[i]}", found[i], ours, truth)
            return row(FAILED, finding, overflow if is_finite else NOT_FINITE)
    return row(OK)


def is_near(a: Tensor, b: Tensor, precision: Precision, zero: float = 0) -> bool:
    """Loosely: rounding by ε puts about ε of a network's ReLUs on their other side, which moves
    its gradient by √ε."""
    share = max(0.01, 3 * precision.epsilon**0.5)
    return a.shape == b.shape and bool((a - b).norm() <= share * b.norm() + zero * b.numel() ** 0.5)


def _row(
    label: str, situations: Any, cause: str, if_raises: str = FAILED, if_differs: str = FAILED
) -> Row:
    """For the first situation that goes wrong. What says that it is not implemented is skipped."""
    for words, attempt in situations:
        try:
            if finding := attempt():
                return Row(label, if_differs, f"{words}, {finding}", cause)
        except LenetError as error:
            while isinstance(error.__cause__, LenetError):
                error = error.__cause__
            # Code that itself calls autograd on an input cannot run with that input frozen.
            declined = isinstance(error.__cause__, NotImplementedError) or "require grad" in str(
                error
            )
            return Row(label, SKIPPED if declined else if_raises, f"{words}, {error}", cause)
    return Row(label, OK)


def _first(findings: Iterator[str]) -> str:
    return next(filter(None, findings), "")


def _permuted(δ: Tensor, order: list[int]) -> Tensor:
    return torch.empty_permuted(δ.shape, order, dtype=δ.dtype, device=δ.device).copy_(δ)


LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "expanded, as from sum()": lambda δ: δ.flatten()[0].expand(δ.shape),
    "transposed": lambda δ: _permuted(δ, list(range(δ.dim()))[::-1]),
    "channels last": lambda δ: _permuted(δ, [0, *range(2, δ.dim()), 1]) if δ.dim() > 2 else δ,
    "a slice": lambda δ: torch.stack([-δ, δ], -1)[..., 1],
}


class _Unused(Function):
    """Sends no gradient back, which is what a backward pass gets from an output that nobody used."""

    @staticmethod
    def forward(ctx: Any, y: Tensor) -> Tensor:
        return y.clone()

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> None:
        return None
