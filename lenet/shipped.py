"""Whether lenet's definitions are as shipped. Faster code stands in for them only while they are.

A file is compared with its digest in shipped.json, and its objects with those that its import
made, so a patch or a reload in a notebook counts too. Whoever changes a definition and its fast
version together renews the digests, by `python -m lenet.shipped`.
"""

import gc
import hashlib
import json
import sys
from operator import attrgetter
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from torch._C._dynamo.guards import dict_version

PACKAGE = Path(__file__).parent
DIGESTS = PACKAGE / "shipped.json"
LAYERS = ("functional/**/*.py", "nn/*.py")  # what a twin or a shortcut stands in for
STEP = (  # and the rest of what the trainer's back ends stand in for
    *("models/objective.py", "data/augment.py", "data/retina.py", "reading/distortion.py"),
    *("models/neocognitron.py", "models/hmax.py", "models/organising.py", "models/readout.py"),
    *("training/loop.py", "training/optimizers.py", "training/muon.py"),
)
SHORTCUTS = "functional/shortcuts.py"  # fast code itself, so an edit to it runs as it is


def edited(whole_step: bool = False) -> str:
    """Why the layers, or anything in a training step, must run as they are written; or ""."""
    if is_debugged():
        return "a debugger is attached"
    return _layers.edited() or (_step.edited() if whole_step else "")


def intact() -> bool:
    """Whether faster code may stand in for the layers. When it no longer may, one line says why."""
    global _announced
    reason = edited()
    if reason and reason != _announced:
        print(announcement(reason), file=sys.stderr)
    _announced = reason
    return not reason


def announcement(reason: str) -> str:
    """The line to show. `intact` will not repeat it."""
    global _announced
    _announced = reason
    return f"The plain Functions run, as {reason}"


def watch(package: str) -> None:
    """Remembers a module, or those of a package, as its import has just left it."""
    for definitions in (_layers, _step):
        for name in definitions.files.keys() - definitions.at_import.keys():
            if f"{name}.".startswith(f"{package}."):
                definitions.remember(name)


def digests() -> dict[str, str]:
    return {file: _digest(file) for file in (*_layers.files.values(), *_step.files.values())}


class Finding:
    """It holds until a namespace is written or a function gets other code, as under %autoreload.

    A twin asks on every call, and this is far quicker than comparing all that those contain.
    """

    def __init__(self, edit: str, holders: list[Any]) -> None:
        distinct = {id(holder): holder for holder in holders}.values()
        self.namespaces = [holder for holder in distinct if isinstance(holder, dict)]
        self.functions = [holder for holder in distinct if isinstance(holder, FunctionType)]
        self.edit, self.given_at = edit, self.state()

    def state(self) -> list[Any]:
        return [*map(dict_version, self.namespaces), *map(attrgetter("__code__"), self.functions)]


class Definitions:
    """Some modules, and how they were when they were imported."""

    def __init__(self, patterns: tuple[str, ...]) -> None:
        paths = sorted(path for pattern in patterns for path in PACKAGE.glob(pattern))
        files = [path.relative_to(PACKAGE).as_posix() for path in paths]
        self.files = {_module_of(file): file for file in files if file != SHORTCUTS}
        self.at_import: dict[str, dict[str, Any] | None] = {}  # None: from an edited file
        self.imports: dict[str, tuple[object, bool]] = {}  # its spec, and whether as shipped
        self.last: Finding | None = None

    def remember(self, name: str) -> None:
        if name in sys.modules:
            module, file = sys.modules[name], self.files[name]
            as_shipped = _digest(file) == _recorded.get(file)
            self.imports[name] = module.__spec__, as_shipped
            if self.at_import.get(name) is None:
                self.at_import[name] = self._contents(module, []) if as_shipped else None
            self.last = None

    def edited(self) -> str:
        if self.last is None or self.last.state() != self.last.given_at:
            holders: list[Any] = []
            edits = [self._edit_in(name, holders) for name in list(self.at_import)]
            self.last = Finding(next(filter(None, edits), ""), holders)
        return self.last.edit

    def _edit_in(self, name: str, holders: list[Any]) -> str:
        module = sys.modules[name]
        if module.__spec__ is not self.imports[name][0]:  # it has been reloaded
            self.remember(name)
        now, before = self._contents(module, holders), self.at_import[name]
        if before is None or not self.imports[name][1]:
            return f"lenet/{self.files[name]} is edited"
        # Python and torch add entries of their own, but a class's new method overrides one.
        methods = [key for key in now if "." in key and isinstance(now[key], Behaviour)]
        for key in (*before, *methods):
            if before.get(key) != now.get(key):
                return f"{key} in lenet/{self.files[name]} is edited"
        return ""

    def _contents(self, module: ModuleType, holders: list[Any]) -> dict[str, Any]:
        """What a module defines, by name, in a form that is equal again after a reload."""
        contents: dict[str, Any] = {}
        holders.append(vars(module))
        for name, value in list(vars(module).items()):
            if isinstance(value, type) and value.__module__ in self.files:
                holders += gc.get_referents(vars(value))  # the dict behind that read-only view
                for key, member in list(vars(value).items()):
                    contents[f"{name}.{key}"] = _described(member, holders)
            elif not name.startswith("__"):
                contents[name] = _described(value, holders)
        return contents


class Behaviour(list[Any]):
    """What decides the result of calling something."""


def _described(value: Any, holders: list[Any]) -> Any:
    """A constant or a module itself, the Behaviour of a function, and None for Python's own."""
    if isinstance(value, staticmethod | classmethod):
        value = value.__func__
    elif isinstance(value, property):
        value = value.fget
    if isinstance(value, FunctionType):
        holders.append(value)
        decorated = _described(getattr(value, "__wrapped__", None), holders)
        return Behaviour([value.__code__, value.__defaults__, value.__kwdefaults__, decorated])
    if isinstance(value, type):  # such as the node that torch makes for each Function
        return value.__module__, value.__qualname__
    if callable(value):
        return Behaviour([value])
    return value if isinstance(value, int | float | str | tuple | ModuleType) else None


def is_debugged() -> bool:
    """Coverage is traced too, and should see the code that usually runs."""
    if (tracer := sys.gettrace()) is not None:
        return not type(getattr(tracer, "__self__", tracer)).__module__.startswith("coverage")
    return sys.version_info >= (3, 12) and bool(sys.monitoring.get_tool(sys.monitoring.DEBUGGER_ID))


def _digest(file: str) -> str:
    return hashlib.sha256(b"\n".join((PACKAGE / file).read_bytes().splitlines())).hexdigest()[:16]


def _module_of(file: str) -> str:
    return "lenet." + file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


_recorded = json.loads(DIGESTS.read_bytes())
_layers, _step, _announced = Definitions(LAYERS), Definitions(STEP), ""

if __name__ == "__main__":
    DIGESTS.write_text(json.dumps(digests(), indent=2) + "\n")
