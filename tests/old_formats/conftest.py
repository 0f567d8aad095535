"""Runs that the releases wrote, in runs/VERSION-DATA.

Each is `lenet train --recipe lenet1 --epochs 4 --batch-size 16 --validation 0.1 --plain` on what
`tables.write` saves. Its checkpoint.pt is that of the second epoch, and finished.pt that of the
last. results.json has that release's metrics, and what it read in MNIST's test digits 1000 to 1024.

0.2.0-lines           the first of two epochs, on 64 lines and a LineReader with smaller layers
0.2.0-module          `lenet.train` of `Own`, with no distortion, on the floats as a torch Dataset
0.3.0-digits_resumed  0.1.0-digits, resumed by 0.3.0; its checkpoint.pt is that of the third epoch
0.3.0-dark_saved      0.2.0-dark, loaded and saved again by 0.3.0
"""

import json
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
import torch

from lenet.data.readers import assembly
from lenet.pictures import normalise
from tests.old_formats import tables

RUNS = Path(__file__).parent / "runs"
CHARACTERS = {}

read_path_once = cache(assembly.read_path)


def character_once(picture, *settings, find=normalise.character):
    key = picture.size, picture.tobytes(), settings
    if key not in CHARACTERS:
        CHARACTERS[key] = find(picture, *settings)
    return CHARACTERS[key]


@dataclass
class OldRun:
    name: str
    data: Path
    scratch: Path

    @property
    def results(self):
        return json.loads((RUNS / self.name / "results.json").read_text())

    def folder(self, file="finished.pt", source=None):
        """A run's folder with this checkpoint, as if it had been trained on `source` or `data`."""
        folder, source = self.scratch / Path(file).stem, str(source or self.data)
        shutil.copytree(RUNS / self.name, folder, dirs_exist_ok=True)
        saved = torch.load(folder / file)
        for record, key in (
            (saved["model"].get("provenance"), "source"),
            (saved["training"].get("recipe"), "data"),
        ):
            if record:
                record[key] = source
        torch.save(saved, folder / "checkpoint.pt")
        return folder


@pytest.fixture(scope="session")
def data_of(tmp_path_factory, mnist):
    return cache(lambda kind: tables.write(kind, tmp_path_factory.mktemp(kind), mnist.test))


@pytest.fixture
def old(data_of, tmp_path):
    return lambda name: OldRun(name, data_of(name.split("-")[1].split("_")[0]), tmp_path)


@pytest.fixture(autouse=True)
def read_once(monkeypatch):
    """Each opening reads the run's data and finds their ink again. No test rewrites a data set."""
    monkeypatch.setattr(assembly, "read_path", read_path_once)
    monkeypatch.setattr(normalise, "character", character_once)
