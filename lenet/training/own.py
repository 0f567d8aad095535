"""The user's own loss, optimiser, scheduler and callbacks, and the state that resuming needs."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from lenet.errors import LenetError, one_line
from lenet.models import Network
from lenet.models.blueprint import OWN
from lenet.models.checkpoint import storable
from lenet.models.objective import Objective
from lenet.models.wrapper import name_of
from lenet.modules import has_state, restoring, tensors_in
from lenet.training.attributes import change_back, changes_of, snapshot
from lenet.training.recipe import Recipe

HOOKS = (
    *("before_training", "before_epoch", "before_forward", "after_backward", "after_step"),
    *("after_epoch", "after_training", "on_log"),  # the last also takes a name and a value
)
SETTINGS = {"loss": "loss", "optimizer": "optimizer", "scheduler": "schedule"}  # of the recipe


@dataclass
class OwnCode:
    loss: Callable[[Tensor, Tensor], Tensor] | None = None
    optimizer: Any = None
    scheduler: Any = None
    callbacks: Iterable[Any] | None = None
    model: Any = field(default=None, init=False)  # if one was given

    def __post_init__(self) -> None:
        if self.optimizer is None:
            self.optimizer = getattr(self.scheduler, "optimizer", None)
        if self.loss is not None:
            _check_loss(self.loss)
        _check_stepper(self.optimizer, "optimizer", "param_groups", "an Optimizer")
        _check_stepper(self.scheduler, "scheduler", "optimizer", "an LRScheduler")
        if self.scheduler is not None and self.scheduler.optimizer is not self.optimizer:
            raise LenetError("the scheduler belongs to another optimizer; give the two that match")
        if not isinstance(self.callbacks, Iterable | None):
            raise LenetError(f"callbacks is a {_name(self.callbacks)}; give a list of them")
        self.callbacks = None if self.callbacks is None else list(self.callbacks)
        for callback in self.callbacks or ():
            _check_callback(callback)
        self._at_first = {key: snapshot(thing) for key, thing in self._things().items()}

    def take_model(self, model: Module | str | None) -> None:
        """An optimiser of other parameters would train nothing, in silence."""
        self.model = model
        if self.optimizer is not None:
            moved = {p for group in self.optimizer.param_groups for p in group["params"]}
            if not (isinstance(model, Module) and moved.intersection(model.parameters())):
                raise LenetError(
                    f"the {_name(self.optimizer)} holds none of the model's parameters; "
                    "make it from model.parameters(), and give that model too"
                )

    @torch.enable_grad()
    def check_loss_on_distances(self, network: Network) -> None:
        """A loss for logits would teach RBF units to give the right class the worst score."""
        # Such a callback may give the loss labels of another kind.
        changes_labels = any(
            hasattr(callback, "before_forward") for callback in self.callbacks or ()
        )
        if self.loss is None or changes_labels or not network.smallest_wins:
            return
        scores = network.example(0).new_ones(2, len(network.classes)).requires_grad_()
        labels = torch.arange(2, device=scores.device)
        with restoring(self.loss if isinstance(self.loss, Module) else network, scores.device):
            (δ,) = torch.autograd.grad(Objective(self.loss)(scores, labels), scores)
        if δ.trace() < 0:
            raise LenetError(
                f"{name_of(network)} gives distances, of which the smallest wins, and your loss "
                "rewards the largest; apply it to -scores / 16"
            )

    def require_as_before(self, recipe: Recipe, states: dict[str, Any]) -> None:
        """A resumed run that lacked some of its code would go on as another run."""
        for kind, setting in SETTINGS.items():
            was, now = getattr(recipe, setting), self.names().get(kind)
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

    def saved(self, optimizer: Any, network: Network) -> dict[str, Any]:
        """For the checkpoint: each state, and which of its tensors belong on the run's device."""
        states, on_device, device = {}, {}, network.example(0).device
        for key, thing in self._things(optimizer).items():
            if has_state(thing):
                state = thing.state_dict()
            else:
                state = changes_of(thing, self._at_first[key], network)
            states[key] = storable(state, f"the state of {_name(thing)}")
            if thing is not optimizer:  # which puts its state beside the parameters itself
                on_device[key] = [_belongs_on(device, tensor) for tensor in tensors_in(state)]
        return {"states": states, "on_device": on_device}

    def restore(self, optimizer: Any, saved: dict[str, Any], device: torch.device) -> Iterator[str]:
        """Takes what `saved` gave. Yields a line for whatever does not come back."""
        things = self._things(optimizer)
        for key, state in saved.get("states", {}).items():
            places = saved.get("on_device", {}).get(key, ())
            for tensor, on_device in zip(tensors_in(state), places, strict=False):
                if on_device:
                    tensor.data = tensor.to(device)
            if (thing := things.get(key)) is None:
                yield f"the run goes on without its callback {key}"
                continue
            try:
                if has_state(thing):
                    thing.load_state_dict(state)
                elif lost := change_back(thing, state):
                    yield (
                        f"{_name(thing)}'s {', '.join(lost)} cannot be restored, so the run may "
                        "end otherwise than an unbroken one; give it a state_dict"
                    )
            except (ValueError, KeyError, RuntimeError, AttributeError) as error:
                raise LenetError(
                    f"this {_name(thing)} cannot take the run's state: {one_line(error)}; "
                    "make it as it was made for the run"
                ) from error

    def names(self) -> dict[str, str]:
        """By which the recipe records the loss, the optimiser and the scheduler that were given."""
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


def _belongs_on(device: torch.device, tensor: Tensor) -> bool:
    """A run on the CPU may go on elsewhere, and a generator's bytes must then stay behind."""
    return tensor.device == device and (device.type != "cpu" or tensor.dtype != torch.uint8)


def _check_loss(loss: Any) -> None:
    if isinstance(loss, type) or not callable(loss):
        raise LenetError(f"loss is {loss!r}; give a name, or a function f(scores, labels)")
    try:
        with suppress(ValueError):  # a built-in function may have no signature
            inspect.signature(getattr(loss, "forward", loss)).bind("scores", "labels")
    except TypeError as error:
        raise LenetError(
            f"the loss {_name(loss)} is given only the scores and the labels ({error}); to hand "
            "it more, put that into run.labels in a callback's before_forward"
        ) from None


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


def _check_callback(callback: Any) -> None:
    hooks = [hook for hook in HOOKS if hasattr(callback, hook)]
    if isinstance(callback, type) or not hooks:
        raise LenetError(
            f"{_name(callback)} is no callback; give an instance with one of the methods "
            f"{', '.join(HOOKS)}"
        )
    for hook in hooks:
        wanted = ["run", "name", "value"] if hook == "on_log" else ["run"]
        try:
            inspect.signature(getattr(callback, hook)).bind(*wanted)
        except TypeError:
            method = f"{_name(callback)}.{hook}"
            raise LenetError(
                f"{method} must take {', '.join(wanted)}; mend its arguments"
            ) from None


def _name(thing: Any) -> str:
    return getattr(thing, "__name__", type(thing).__name__)
