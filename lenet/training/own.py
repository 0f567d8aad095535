"""The user's own loss, optimiser, scheduler and callbacks, and the state that resuming needs."""

import inspect
import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn import Module, Parameter
from torch.utils._pytree import tree_leaves

from lenet.errors import LenetError, one_line
from lenet.models.blueprint import OWN
from lenet.models.checkpoint import storable
from lenet.training.callbacks import HOOKS
from lenet.training.recipe import Recipe

SETTINGS = {"loss": "loss", "optimizer": "optimizer", "scheduler": "schedule"}  # of the recipe


@dataclass
class OwnCode:
    loss: Callable[[Tensor, Tensor], Tensor] | None = None
    optimizer: Any = None
    scheduler: Any = None
    callbacks: Iterable[Any] | None = None

    def __post_init__(self) -> None:
        if self.optimizer is None:
            self.optimizer = getattr(self.scheduler, "optimizer", None)
        if self.loss is not None and (isinstance(self.loss, type) or not callable(self.loss)):
            raise LenetError(f"loss is {self.loss!r}; give a name, or a function f(scores, labels)")
        _check_stepper(self.optimizer, "optimizer", "param_groups", "an Optimizer")
        _check_stepper(self.scheduler, "scheduler", "optimizer", "an LRScheduler")
        if self.scheduler is not None and self.scheduler.optimizer is not self.optimizer:
            raise LenetError("the scheduler belongs to another optimizer; give the two that match")
        if not isinstance(self.callbacks, Iterable | None):
            raise LenetError(f"callbacks is a {_name(self.callbacks)}; give a list of them")
        self.callbacks = None if self.callbacks is None else list(self.callbacks)
        for callback in self.callbacks or ():
            if isinstance(callback, type) or not any(hasattr(callback, hook) for hook in HOOKS):
                raise LenetError(
                    f"{_name(callback)} is no callback; give an instance with one of the methods "
                    f"{', '.join(HOOKS)}"
                )
        self._at_first = {key: _pickled(thing) for key, thing in self._things().items()}

    def check_model(self, model: Module | str | None) -> None:
        """An optimiser of other parameters would train nothing, in silence."""
        if self.optimizer is not None:
            moved = {p for group in self.optimizer.param_groups for p in group["params"]}
            if not (isinstance(model, Module) and moved.intersection(model.parameters())):
                raise LenetError(
                    f"the {_name(self.optimizer)} holds none of the model's parameters; "
                    "make it from model.parameters(), and give that model too"
                )

    def named_in(self, recipe: Recipe) -> Recipe:
        names: dict[str, Any] = {SETTINGS[kind]: name for kind, name in self._names().items()}
        return recipe.adjusted(**names)

    def require_as_before(self, recipe: Recipe, states: dict[str, Any]) -> None:
        """A resumed run that lacked some of its code would go on as another run."""
        for kind, field in SETTINGS.items():
            was, now = getattr(recipe, field), self._names().get(kind)
            if now != (was if was.startswith(OWN) else None):
                remedy = (
                    f"give it again as {kind}=" if was.startswith(OWN) else f"leave {kind}= out"
                )
                name = was.replace(OWN, "your own ")
                raise LenetError(f"this run's {kind} is {name}; to resume, {remedy} in lenet.train")
        if self.callbacks is None and (had := [key for key in states if key not in SETTINGS]):
            raise LenetError(
                f"this run has callbacks ({', '.join(had)}); to resume, give them again as "
                "callbacks= in lenet.train, or callbacks=[] to go on without them"
            )

    def states(self, optimizer: Any) -> dict[str, Any]:
        """For the checkpoint. Of an object with no `state_dict`, the attributes that can change."""
        states = {}
        for key, thing in self._things(optimizer).items():
            if _has_state(thing):
                state = thing.state_dict()
            else:
                before, attributes = self._at_first[key], _attributes(thing)
                state = {n: attributes[n] for n, v in _pickled(thing).items() if before.get(n) != v}
            states[key] = storable(state, f"the state of {_name(thing)}")
        return states

    def restore(self, optimizer: Any, states: dict[str, Any]) -> None:
        for key, thing in self._things(optimizer).items():
            if key not in states:
                continue
            try:
                if _has_state(thing):
                    thing.load_state_dict(states[key])
                    continue
                for name, value in states[key].items():
                    if _has_state(getattr(thing, name, None)):
                        getattr(thing, name).load_state_dict(value)
                    else:
                        setattr(thing, name, value)
            except (ValueError, KeyError, RuntimeError, AttributeError) as error:
                raise LenetError(
                    f"this {_name(thing)} cannot take the run's state: {one_line(error)}; "
                    "make it as it was made for the run"
                ) from error

    def _names(self) -> dict[str, str]:
        given = {kind: getattr(self, kind) for kind in SETTINGS}
        return {kind: OWN + _name(thing) for kind, thing in given.items() if thing is not None}

    def _things(self, optimizer: Any = None) -> dict[str, Any]:
        """By a key that is the same when the run is resumed."""
        things = {"loss": self.loss, "optimizer": optimizer, "scheduler": self.scheduler}
        for callback in self.callbacks or ():
            key = _name(callback)
            while key in things:
                key += "'"
            things[key] = callback
        return {key: thing for key, thing in things.items() if thing is not None}


def _check_stepper(thing: Any, kind: str, attribute: str, wanted: str) -> None:
    if thing is None:
        return
    if not (hasattr(thing, attribute) and hasattr(type(thing), "step")):
        raise LenetError(f"{kind} is {thing!r}; give an instance of {wanted} from torch.optim")
    try:
        inspect.signature(type(thing).step).bind(thing)
    except TypeError as error:
        remedy = (
            "call it from a callback's after_epoch" if kind == "scheduler" else "choose another"
        )
        raise LenetError(
            f"{_name(thing)}.step is called with no argument after each batch, and is {error}; "
            f"{remedy}"
        ) from None


def _name(thing: Any) -> str:
    return getattr(thing, "__name__", type(thing).__name__)


def _attributes(thing: Any) -> dict[str, Any]:
    """Those that a checkpoint can hold. A part such as a scheduler stands as its state dict."""
    found = {}
    for name, value in getattr(thing, "__dict__", {}).items():
        state = value.state_dict() if _has_state(value) else value
        # Parameters belong to the model: restoring would replace them with dead copies.
        if not any(isinstance(leaf, Parameter) for leaf in tree_leaves(state)):
            with suppress(LenetError):
                storable(state, name)
                found[name] = state
    return found


def _has_state(thing: Any) -> bool:
    return hasattr(thing, "state_dict") and not isinstance(thing, type)


def _pickled(thing: Any) -> dict[str, bytes]:
    """To tell later which of its attributes have changed. These bytes are never loaded."""
    if _has_state(thing):
        return {}
    return {name: pickle.dumps(value) for name, value in _attributes(thing).items()}
