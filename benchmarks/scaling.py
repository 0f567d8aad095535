"""Processor time and peak memory at MNIST's size and at ten times that, on one thread.

    python benchmarks/scaling.py [--samples N]

It writes 1.4 GB of temporary files. Each figure comes from a fresh process, and leaves out what
that process took before it touched the data: Python, torch and the compiled kernels.
"""

import argparse
import gzip
import multiprocessing
import resource
import shutil
import struct
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from lenet.cli._flags import whole
from lenet.data.dataset import Dataset, Samples
from lenet.data.sources import MNIST, open_dataset
from lenet.training.recipes import RECIPES
from lenet.training.run import Run
from lenet.training.team import Team

Task = Callable[[Path], float]  # returns its seconds


def write_copies(folder: Path, samples: int, times: int) -> None:
    """MNIST's first training samples `times` over, as gzipped IDX files and as a CSV file."""
    folder.mkdir()
    train = open_dataset("mnist").train[:samples]
    for path in MNIST.glob("t10k-*"):
        shutil.copy(path, folder)
    for name, values in (
        ("images-idx3", train.pictures[:, 0]),
        ("labels-idx1", train.labels.byte()),
    ):
        shape = (times * len(values), *values.shape[1:])
        header = struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape)
        body = gzip.compress(values.numpy().tobytes(), 1)
        (folder / f"train-{name}-ubyte.gz").write_bytes(gzip.compress(header) + times * body)
    with (folder / "train.csv").open("wb") as file:
        file.writelines([_text(train)] * times)
    few = train[: max(2, samples // 300)]  # the same rows in both, with ten times the columns
    side = round(100 * times**0.5)
    wide = Samples(F.interpolate(few.pictures, side), few.labels)
    names = ",".join(["label", *(f"pixel{n}" for n in range(side**2))]) + "\n"
    (folder / "wide.csv").write_bytes(names.encode() + _text(wide))


def _text(samples: Samples) -> bytes:
    cells = np.array([f"{value}," for value in range(256)], "S4")
    rows = cells[np.column_stack([samples.labels.byte(), samples.pictures.flatten(1)])]
    return b"".join(row.tobytes().replace(b"\0", b"")[:-1] + b"\n" for row in rows)


def load_idx(folder: Path) -> float:
    started = time.process_time()
    open_dataset(str(folder))
    return time.process_time() - started


def load_csv(folder: Path) -> float:
    return load_idx(folder / "train.csv")


def load_wide_csv(folder: Path) -> float:
    return load_idx(folder / "wide.csv")


def train_epoch(folder: Path) -> float:
    return _train(open_dataset(str(folder)), folder / "run")


def _train(dataset: Dataset, out: Path) -> float:
    """All of a run after the loading: splitting, the epoch, the dashboard and the test."""
    started, recipe = time.process_time(), replace(RECIPES["default"], epochs=1)
    Run.start(recipe, Team(torch.device("cpu")), out, dataset=dataset).train(quiet=True)
    return time.process_time() - started


TASKS = {
    "Loading IDX": load_idx,
    "Loading CSV": load_csv,
    "Loading a wide CSV": load_wide_csv,
    "A run of one epoch": train_epoch,
}


def measure(task: Task, folder: Path) -> tuple[float, float]:
    """Seconds, and the growth of the peak memory in MB."""
    torch.set_num_threads(1)
    if task is train_epoch:
        noise = Samples(torch.randint(256, (600, 1, 28, 28)).byte(), torch.arange(600) % 10)
        _train(Dataset("noise", tuple("0123456789"), noise, noise), folder / "warm-up")
    before = _peak()
    return task(folder), _peak() - before


def _peak() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=whole(100, 60_000), default=60_000, metavar="N")
    samples = parser.parse_args().samples
    # A child starts from its parent's peak, so the parent must never hold the data.
    context = multiprocessing.get_context("forkserver")
    pool = ProcessPoolExecutor(1, context, max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as scratch, pool:
        folders = {times: Path(scratch, f"times-{times}") for times in (1, 10)}
        for times, folder in folders.items():
            pool.submit(write_copies, folder, samples, times).result()
        print("| | Once | Ten times | Growth |\n|---|---|---|---|")
        for name, task in TASKS.items():
            small, large = pool.map(partial(measure, task), folders.values())
            cells = [f"{seconds:.2f} s, {mb:.0f} MB" for seconds, mb in (small, large)]
            growth = f"{large[0] / small[0]:.1f}x, {large[1] / max(small[1], 1):.1f}x"
            print(f"| {name} | {cells[0]} | {cells[1]} | {growth} |", flush=True)


if __name__ == "__main__":
    main()
