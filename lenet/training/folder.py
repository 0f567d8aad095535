"""A run's folder: one run owns it at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

import filelock

from lenet.errors import LenetError
from lenet.wording import setting

RUNS = Path("runs")
LOCK = ".lock"
LAUNCH = ".launch"  # see restarts.py


def fresh_folder(recipe_name: str) -> Path:
    stem = f"{recipe_name}-{datetime.now():%Y%m%d-%H%M%S}"
    attempts = (RUNS / (f"{stem}-{n}" if n > 1 else stem) for n in count(1))
    while True:
        try:
            (folder := next(attempts)).mkdir(parents=True)
            return folder
        except FileExistsError:
            if not RUNS.is_dir():
                raise


@contextmanager
def owning(folder: Path, launch: str | None, *, new: bool) -> Iterator[None]:
    """Keep other runs out of the folder. The system drops the lock even if we are killed."""
    folder.mkdir(parents=True, exist_ok=True)
    if new:
        _require_empty(folder)  # before the lock too, to leave no file in a folder that isn't ours
    try:
        lock = filelock.FileLock(folder / LOCK).acquire(timeout=0)
    except filelock.Timeout:
        raise LenetError(f"another run is writing to {folder}; wait for it to end") from None
    with lock:
        if new:
            _require_empty(folder)
        if launch:
            (folder / LAUNCH).write_text(launch, "utf-8")
        yield


def _require_empty(folder: Path) -> None:
    if any(
        path.name not in (LOCK, LAUNCH) and path.suffix != ".partial" for path in folder.iterdir()
    ):
        raise LenetError(
            f"{folder} is not empty; choose another {setting('out')}, or go on with the run there "
            f"by {setting('resume', folder)}"
        )
