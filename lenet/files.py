"""Writing a file so that it is whole or absent."""

import os
import time
from pathlib import Path

from lenet.errors import LenetError

PAUSES = (0.05, 0.1, 0.2, 0.5, 1, 2, 4)  # seconds


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise LenetError(f"cannot write {path}: {error.strerror}") from error


def _replace(source: Path, target: Path) -> None:
    """Windows refuses while another program, such as a virus scanner, has either file open."""
    for pause in PAUSES:
        try:
            source.replace(target)
            return
        except PermissionError:
            time.sleep(pause)
    source.replace(target)
