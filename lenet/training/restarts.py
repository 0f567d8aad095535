"""When torchrun restarts its processes, they go on with the run that they had begun.

The run's folder is marked with the launch that it belongs to, so a restart never takes another's.
"""

import os
from itertools import count
from pathlib import Path

from lenet.models import checkpoint
from lenet.training.folder import LAUNCH, RUNS

_runs_begun = count()  # a script may train several


def launch_mark() -> str | None:
    """Names the next run of this process, the same after a restart. None without restarts."""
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
