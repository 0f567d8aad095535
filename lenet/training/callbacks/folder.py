"""A run's folder: the checkpoint and the metrics in it, and which run may write there."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

import filelock

from lenet.errors import LenetError
from lenet.files import write_atomically
from lenet.models import checkpoint
from lenet.training.state import RunState
from lenet.wording import setting

RUNS = Path("runs")
METRICS, LOCK, LAUNCH = "metrics.json", ".lock", ".launch"

_runs_begun = count()  # a script may train several


class Saver:
    def before_training(self, run: RunState) -> None:
        if not run.history:
            run.save()

    def after_epoch(self, run: RunState) -> None:
        if run.reports:
            run.save()

    def after_training(self, run: RunState) -> None:
        """Resuming a finished run changes nothing."""
        if not (file := Path(run) / METRICS).exists():
            run.save()
            write_atomically(file, json.dumps(run.metrics, indent=2).encode() + b"\n")
        run.metrics = json.loads(file.read_bytes())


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
def owning(run: RunState, new: bool, launch: str | None) -> Iterator[None]:
    """Keep other runs out of the folder. The system drops the lock even if we are killed.

    `launch` marks the folder, if torchrun may restart the run.
    """
    (folder := Path(run)).mkdir(parents=True, exist_ok=True)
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
        try:
            yield
        except Exception:
            if new and run.step == 0:  # nothing was learnt, and the mended call needs the folder
                for file in (folder / checkpoint.NAME, *folder.glob("events.out.*.lenet")):
                    file.unlink(missing_ok=True)
            raise


def _require_empty(folder: Path) -> None:
    if any(
        path.name not in (LOCK, LAUNCH) and path.suffix != ".partial" for path in folder.iterdir()
    ):
        raise LenetError(
            f"{folder} is not empty; choose another {setting('out')}, or go on with the run there "
            f"by {setting('resume', folder)}"
        )


def launch_mark() -> str | None:
    """Names the next run of this process, the same after torchrun has restarted it.

    The run's folder is marked with it, so that a restart goes on with that run and with no other.
    """
    if os.environ.get("TORCHELASTIC_MAX_RESTARTS", "0") == "0":
        return None
    # torchrun makes a folder with a random name for each launch, and one in it for each attempt.
    logs = os.environ.get("TORCHELASTIC_ERROR_FILE", "").partition("attempt_")[0]
    return f"{os.environ['TORCHELASTIC_RUN_ID']} {os.getppid()} {logs} {next(_runs_begun)}"


def begun_by(mark: str | None, out: Path | None) -> Path | None:
    """The folder that an earlier attempt at this run has left, if there is one."""
    for folder in () if mark is None else [out] if out else RUNS.glob("*"):
        files = folder / LAUNCH, folder / checkpoint.NAME
        if all(file.is_file() for file in files) and files[0].read_text("utf-8") == mark:
            return folder
    return None
