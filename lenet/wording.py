"""Messages name a setting as their reader would write it: as a flag, or as a Python argument."""

import os
import shlex
import subprocess
from contextvars import ContextVar

ON_COMMAND_LINE = ContextVar("on_command_line", default=False)
FLAGS = (  # every other setting goes through --set
    *("recipe", "model", "data", "label_column", "epochs", "batch_size", "lr", "seed", "limit"),
    *("validation", "init", "pictures", "device", "plain", "out", "resume"),
)


def setting(name: str, value: object = None) -> str:
    """`--batch-size 16` on the command line, and `batch_size=16` in Python."""
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not ON_COMMAND_LINE.get():
        if "." in name:  # an entry of a field is no keyword
            return f"**{{{name!r}: {'...' if value is None else repr(value)}}}"
        return f"{name}=..." if value is None else f"{name}={value!r}"
    written = "" if value is None else command(str(value))
    if name in FLAGS:
        return f"--{name.replace('_', '-')} {written}".strip()
    return f"--set {name}={written or '...'}"


def abridged(names: list[str], most: int, first: int, last: int) -> str:
    """All the names, or, of more than `most`, the first few and the last few."""
    return ", ".join(names if len(names) <= most else [*names[:first], "...", *names[-last:]])


def command(*words: str) -> str:
    """Quoted for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
