"""Running a user's Python file, and saying where in it something went wrong."""

import sys
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from lenet.errors import LenetError

LIBRARIES = (str(Path(__file__).parent), *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))


def existing(file: Path, name: str) -> Path:
    """The file that is meant to define `name`."""
    if not file.is_file():
        raise LenetError(f"there is no file {file}; give the Python file that defines {name}")
    return file


def function_named(text: str) -> tuple[Path, str]:
    """The file and the name in FILE.py:Class."""
    file, _, name = text.rpartition(":")
    if not (file and name.isidentifier()):
        raise LenetError(f"{text} names no Function; write it as FILE.py:Class")
    return existing(Path(file), name), name


def importable(file: Path) -> str:
    """Lets the file import what it could under `python -m`, or as a script. Returns its package.

    The folders stay on the path, since a function may import when it is called.
    """
    top = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    here = Path.cwd().resolve()
    # The last comes first: the root for a file in a package, and its own folder for a script.
    for folder in (here, top) if top == file.parent else (file.parent, top, here):
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
    root = here if file.is_relative_to(here) and not here.is_relative_to(top) else top
    parts = file.parent.relative_to(root).parts
    if not all(part.isidentifier() for part in parts):
        parts = file.parent.relative_to(top).parts
    return ".".join(parts)


def run_file(file: Path, package: str = "") -> dict[str, Any]:
    """What it defines. Unlike an import, this never runs bytecode from before the last edit."""
    module = ModuleType(f"lenet_user_{file.stem}")
    module.__file__, module.__package__ = str(file), package
    sys.modules[module.__name__] = module  # where pickle and dataclasses look for its classes
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return vars(module)


def call(what: str, file: str, code: Callable[..., Any], *arguments: Any) -> Any:
    """Runs a user's code. What it raises becomes one line, which names the place in `file`."""
    try:
        return code(*arguments)
    except (Exception, SystemExit) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
        # A helper's line alone would hide the call that gave it a wrong argument.
        lines = dict.fromkeys(str(line) for line in reversed(lines_in(error, file)))
        where = f"line {', called from line '.join(list(lines)[:2])} of " if lines else ""
        raise LenetError(f"{what} raised {cause}; see {where}{Path(file).name}") from error


def lines_in(error: BaseException, file: str) -> list[int | None]:
    """The lines of `file` in the error's traceback, the innermost last."""
    frames = traceback.extract_tb(error.__traceback__)
    return [frame.lineno for frame in frames if frame.filename == file]


def last_line(error: BaseException, file: str) -> int | None:
    return next(reversed(lines_in(error, file)), None)


def own_line(stack: traceback.StackSummary) -> str:
    """The innermost place that is in no library, as "line 3 of net.py", or ""."""
    for frame in reversed(stack):
        file = Path(frame.filename)
        library = any(file.is_relative_to(folder) for folder in LIBRARIES)
        if not (library or frame.filename.startswith(("<frozen", "<eval_with_key"))):
            return f"line {frame.lineno} of {file.name}"
    return ""
