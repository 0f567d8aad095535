"""The other ways in which torch uses a backward pass. Once the plain gradients are known to be
right, they are the truth for each of these."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad

from lenet.checking.calls import is_function
from lenet.checking.report import ABSENT, FAILED, NONE, OK, WRONG, Verdict, in_brief
from lenet.checking.trial import Trial
from lenet.checking.vectors import finite, flat, shaped, signed, truth_of
from lenet.errors import LenetError

Findings = Iterator[str]  # for each situation in turn, what goes wrong in it, or nothing

EMPTY = "part of a tensor from torch.empty is read before it is written; start from zeros"
FROZEN = "entry i of ctx.needs_input_grad is for argument i; save what each gradient needs"
LAYOUT = "autograd promises no layout: use reshape for view, and contiguous() before a kernel"
UNUSED = "an unused output's gradient is 0, or None after set_materialize_grads(False): allow both"
JVP = "jvp must give the sum, over the inputs, of each tangent times that input's derivative"
VMAP = "the rule must equal a loop over the batch, for any in_dims, and say where its own axis is"
BATCHED = "jacrev, jacfwd and vectorised Jacobians send a batch of directions through at once"
SHARED = "keep what backward needs on ctx: the class, or a global, is shared by every call"
AGAIN = (
    "backward uses up something of its own. One pass is right, but not a second through the same "
    "graph, as after retain_graph=True"
)

EXCUSES = {  # words of an error which only says that the code is not meant for this use
    "frozen inputs": "require grad",  # it calls autograd on that input itself
    **dict.fromkeys(["jvp", "vmap", "batched jvp"], "NotImplementedError"),
}
LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "expanded, as from sum()": lambda δ: δ.flatten()[0].expand(δ.shape),
    "transposed": lambda δ: _permuted(δ, list(range(δ.dim()))[::-1]),
    "channels last": lambda δ: _permuted(δ, [0, *range(2, δ.dim()), 1]) if δ.dim() > 2 else δ,
    "a slice": lambda δ: torch.stack([-δ, δ], -1)[..., 1],
}


class Uses:
    """Each use is a generator that puts its situation into words before it tries it."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.situation = trial, ""
        self.δs, self.other_δs = trial.split(trial.δ[0]), trial.split(trial.δ[1] / 4)
        self.plain = trial.gradients(self.δs)
        self.rounding = {  # of sums in another order, whose terms may cancel
            i: trial.zero(i) + trial.precision.epsilon * float(g.abs().max())
            for i, g in self.plain.items()
        }

    def rows(self) -> list[Verdict]:
        """To raise under vmap is a failure only for a Function that says that it works there."""
        f = self.trial.call.f
        generated = is_function(f) and f.generate_vmap_rule
        rule = f.vmap if is_function(f) else getattr(f, "_vmap_fn", None)  # a custom op's
        has_rule = generated or rule not in (None, Function.vmap)
        with warnings.catch_warnings(action="ignore"):  # that vmap falls back to a loop
            return [
                self._row("empty tensors", self._empty(), EMPTY),
                self._row("frozen inputs", self._frozen(), FROZEN),
                self._row("layouts", self._layouts(), LAYOUT),
                self._row("unused outputs", self._unused(), UNUSED),
                self._row("two calls", self._two_calls(), SHARED, NONE),
                self._row("jvp", self._jvp(), JVP),
                self._row("vmap", self._vmap(generated), VMAP, FAILED if has_rule else ABSENT),
                self._row("batched", self._batched(), BATCHED, FAILED if generated else NONE),
                self._row(
                    "batched jvp", self._batched_jvp(), BATCHED, FAILED if generated else ABSENT
                ),
                self._row("second pass", self._again(), AGAIN, NONE, WRONG),
            ]

    def _row(
        self, label: str, use: Findings, cause: str, raises: str = FAILED, differs: str = FAILED
    ) -> Verdict:
        try:
            finding, result = _first(use), differs
        except LenetError as error:
            absent = label in EXCUSES and EXCUSES[label] in str(error)
            finding, result = in_brief(error), ABSENT if absent else raises
        if not finding:
            return Verdict(label, OK)
        return Verdict(label, result, f"{self.situation}, {finding}", cause)

    def _empty(self) -> Findings:
        """Fresh memory is often 0 by luck. In its deterministic mode, torch can fill it with NaN.
        That mode may also choose algorithms that round differently, so both passes run in it."""
        self.situation = "with NaN in fresh memory"
        with _deterministic(fill_with_nan=False):
            unfilled = self.trial.gradients(self.δs)
        with _deterministic(fill_with_nan=True):
            filled = self.trial.gradients(self.δs)
        yield self._differ(filled, {i: finite(gradient) for i, gradient in unfilled.items()})

    def _frozen(self) -> Findings:
        asked, names = set(self.trial.asked), self.trial.names
        sets = {names[i]: {i} for i in self.trial.asked if len(asked) > 1}
        sets |= {f"all but {names[i]}": asked - {i} for i in self.trial.asked if len(asked) > 2}
        for words, frozen in sets.items():
            self.situation = f"with {words} frozen"
            leaves = self.trial.leaves(frozen=frozen)
            yield self._differ(self.trial.gradients(self.δs, leaves), self.plain)

    def _layouts(self) -> Findings:
        for words, layout in LAYOUTS.items():
            self.situation, δs = f"given a gradient that is {words}", list(map(layout, self.δs))
            expected = self.trial.gradients([δ.contiguous() for δ in δs])
            yield self._differ(self.trial.gradients(δs), expected)

    def _unused(self) -> Findings:
        trial, every = self.trial, range(len(self.δs))
        sets = {f"output {trial.live[k]}": [k] for k in every if len(every) > 1}

        def drop(y: Any) -> Any:
            return torch._C._functions.UndefinedGrad()(y)  # sends no gradient back

        for words, unused in (sets | {"every output": list(every)}).items():
            self.situation = f"with {words} unused"
            outputs = trial.forward(leaves := trial.leaves())
            outputs = [drop(y) if k in unused else y for k, y in enumerate(outputs)]
            found = trial.differentiate(outputs, leaves, self.δs)
            δs = [0 * δ if k in unused else δ for k, δ in enumerate(self.δs)]
            zeros = {i: 0 * gradient for i, gradient in self.plain.items()}
            yield self._differ(found, trial.gradients(δs) if len(unused) < len(every) else zeros)

    def _two_calls(self) -> Findings:
        """As for a layer that is used twice in one network."""
        self.situation, trial = "after another call of forward", self.trial
        if trial.call.module is None:  # each of a Module's instances has a state of its own
            outputs = trial.forward(leaves := trial.leaves())
            with suppress(LenetError):  # the other values may be outside its domain
                trial.forward(self._smaller(trial.asked))
            yield self._differ(trial.differentiate(outputs, leaves, self.δs), self.plain)

    def _jvp(self) -> Findings:
        """δ · (J v) must equal (Jᵀ δ) · v."""
        trial, precision = self.trial, self.trial.precision
        ways = {trial.names[i]: [i] for i in trial.asked} | {"every input": trial.asked}
        for words, moved in ways.items():
            self.situation, vs = f"along {words}", {i: self._direction(i, 7 + i) for i in moved}
            tangent = flat(*self._tangents(trial.leaves(), vs)).index_fill_(0, trial.masked, 0)
            forward = trial.δ[0] * tangent
            backward = flat(*(self.plain[i] for i in moved)) * flat(*vs.values())
            share = precision.tolerance + 2 * precision.negligible
            slack = share * (forward.norm() + backward.norm())
            slack += sum(self.rounding[i] * vs[i].numel() ** 0.5 for i in moved)
            if not (forward.sum() - backward.sum()).abs() <= slack:
                yield f"the slope is {forward.sum():.7g} by jvp, {backward.sum():.7g} by backward"

    def _vmap(self, generated: bool) -> Findings:
        """Against a loop over two samples: the example, and a smaller one."""
        trial = self.trial
        given = [i for i in trial.asked if i < trial.call.given]
        ways = {trial.names[i]: ([i], 0) for i in given if len(trial.asked) > 1}
        ways["every input"] = trial.asked, 0
        if not generated:  # a rule written by hand may take the batch's axis for granted
            ways["the last axis"] = given or trial.asked, -1
        for words, (batched, axis) in ways.items():
            self.situation = f"over {words}"
            samples, leaves = [trial.leaves(), self._smaller(batched)], trial.leaves()
            for i in batched:
                leaves[i] = torch.stack([s[i] for s in samples], axis).detach().requires_grad_()
            axes: Any = tuple(axis if i in batched else None for i in range(len(leaves)))
            loop = _stacked(map(trial.forward, samples))
            mapped = torch.func.vmap(trial.apply, axes, randomness="same")
            outputs = trial.run("forward", mapped, *trial.copies(leaves))
            yield from map(partial(self._gap, "output"), outputs, loop)
            found = trial.differentiate(outputs, leaves, _stacked([self.δs, self.δs]))
            a, b = (trial.gradients(self.δs, sample) for sample in samples)
            both = {i: torch.stack([a[i], b[i]], axis) if i in batched else a[i] + b[i] for i in a}
            yield self._differ(found, both)

    def _batched(self) -> Findings:
        self.situation, trial = "given two gradients at once", self.trial
        other, outputs = trial.gradients(self.other_δs), trial.forward(leaves := trial.leaves())
        mapped = torch.func.vmap(partial(trial.differentiate, outputs, leaves))
        found = mapped(_stacked([self.δs, self.other_δs]))
        yield self._differ(found, {i: torch.stack([self.plain[i], other[i]]) for i in other})

    def _batched_jvp(self) -> Findings:
        self.situation, i = "given two tangents at once", self.trial.asked[0]
        leaves, vs = self.trial.leaves(), [self._direction(i, seed) for seed in (7, 8)]
        loop = _stacked(self._tangents(leaves, {i: v}) for v in vs)

        def f(x: Tensor) -> list[Tensor]:
            return self.trial.forward([*leaves[:i], x, *leaves[i + 1 :]])

        jvp = torch.func.vmap(lambda v: torch.func.jvp(f, (leaves[i],), (v,))[1], randomness="same")
        found = self.trial.run("forward", jvp, torch.stack(vs))
        yield from map(partial(self._gap, "tangent"), found, loop)

    def _again(self) -> Findings:
        self.situation, outputs = "run again", self.trial.forward(leaves := self.trial.leaves())
        self.trial.differentiate(outputs, leaves, self.δs, retain_graph=True)
        yield self._differ(self.trial.differentiate(outputs, leaves, self.δs), self.plain)

    def _tangents(self, leaves: list[Any], vs: dict[int, Tensor]) -> list[Tensor]:
        with forward_ad.dual_level():
            inputs = list(leaves)
            for i, v in vs.items():
                inputs[i] = forward_ad.make_dual(leaves[i], v)
            duals = map(forward_ad.unpack_dual, self.trial.forward(inputs))
            return [torch.zeros_like(y) if tangent is None else tangent for y, tangent in duals]

    def _smaller(self, positions: list[int]) -> list[Any]:
        xs = {i: flat(self.trial.arguments[i]) for i in positions}
        return self.trial.leaves({i: x * (1 - signed(len(x), 8).abs() / 8) for i, x in xs.items()})

    def _direction(self, position: int, seed: int) -> Tensor:
        x = flat(like := self.trial.arguments[position])
        return shaped(signed(len(x), seed).where(x.isfinite(), 0), like)

    def _differ(self, found: dict[int, Tensor], expected: dict[int, Tensor]) -> str:
        names = self.trial.names
        return _first(
            self._gap(f"d{names[i]}", found[i], expected[i], self.rounding[i]) for i in found
        )

    def _gap(self, name: str, found: Tensor, expected: Tensor, rounding: float = 0) -> str:
        if found.shape != expected.shape:
            return f"{name} has the shape {tuple(found.shape)}, not {tuple(expected.shape)}"
        ours, true = flat(found.to(expected.dtype))[None], flat(expected)[None]
        if ours.equal(true):
            return ""
        ours = ours.where(true.isfinite(), 0)
        truth = truth_of("a plain call", finite(true), rounding, self.trial.precision)
        return "" if truth.fits(ours) else truth.difference(name, expected, ours, "this one")


@contextmanager
def _deterministic(fill_with_nan: bool) -> Iterator[None]:
    settings: Any = torch.utils.deterministic
    mode, fills = torch.get_deterministic_debug_mode(), settings.fill_uninitialized_memory
    torch.set_deterministic_debug_mode(mode or "warn")
    settings.fill_uninitialized_memory = fill_with_nan
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)
        settings.fill_uninitialized_memory = fills


def _first(findings: Iterable[str]) -> str:
    return next(filter(None, findings), "")


def _stacked(samples: Iterable[Sequence[Tensor]]) -> list[Tensor]:
    return [torch.stack(parts) for parts in zip(*samples, strict=True)]


def _permuted(δ: Tensor, order: list[int]) -> Tensor:
    return torch.empty_permuted(δ.shape, order, dtype=δ.dtype, device=δ.device).copy_(δ)
