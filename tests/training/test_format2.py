"""Run folders of format 2, as version 0.2.0 wrote them.

Each is `lenet train --recipe lenet1 --epochs 4 --batch-size 16 --validation 0.1 --plain` on what
`write` saves. Its checkpoint.pt is that of the second epoch, and finished.pt that of the last.
`lines` is the first of two epochs of that recipe, on 64 lines and a LineReader with smaller layers.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import lenet
from lenet import LenetError

FOLDERS = Path(__file__).parent / "format2"


def write(kind, folder, mnist):
    """Dark ink as standardised floats, which 0.2.0 turned into bytes, or as drawings."""
    x, y = mnist.test.pictures[:120, 0].numpy(), mnist.test.labels[:120].numpy()
    if kind == "floats":
        np.savez(folder / "floats.npz", x=(200.0 - x) / 78, y=y)
        return folder / "floats.npz"
    for n in range(60):
        (folder / kind / str(y[n])).mkdir(parents=True, exist_ok=True)
        page = Image.fromarray(255 - np.pad(x[n], [(n % 9, 9), (7, n % 13)]))
        page.save(folder / kind / str(y[n]) / f"{n}.png")
    return folder / kind


def moved(file, data, target):
    saved = torch.load(file)
    saved["model"]["provenance"]["source"] = saved["training"]["recipe"]["data"] = str(data)
    target.mkdir()
    torch.save(saved, target / "checkpoint.pt")
    return target


@pytest.mark.parametrize("kind", ["floats", "drawings"])
def test_it_scores_predicts_and_resumes_as_it_did(cli, kind, mnist, tmp_path):
    data = write(kind, tmp_path, mnist)
    before = json.loads((FOLDERS / kind / "results.json").read_text())
    finished = moved(FOLDERS / kind / "finished.pt", data, tmp_path / "finished")
    assert json.loads(cli("eval", finished, "--json")[1]).items() >= before["eval"].items()
    readings = cli("predict", data, "--run", finished, "--json", "--single")[1].splitlines()
    assert "".join(json.loads(line)["text"] for line in readings) == before["texts"]

    folder = shutil.copytree(FOLDERS / kind, tmp_path / "run")
    run = lenet.train(data=data, resume=folder, device="cpu")
    expected = lenet.load(finished).state_dict()
    torch.testing.assert_close(run.model.state_dict(), expected, rtol=0, atol=1e-3)
    assert torch.load(folder / "checkpoint.pt")["format"] == 3
    assert lenet.evaluate(folder) == run.metrics["test_error"] == before["eval"]["test_error"]
    assert lenet.train(resume=folder, device="cpu").metrics["epochs"] == 4


def test_samples_that_cannot_be_prepared_as_they_were(cli, mnist, tmp_path):
    data = write("floats", tmp_path, mnist)
    np.savez(data, x=np.load(data)["x"].swapaxes(1, 2), y=np.load(data)["y"])
    folder = moved(FOLDERS / "floats/checkpoint.pt", data, tmp_path / "run")
    with pytest.raises(LenetError, match=r"no longer be prepared.*init="):
        lenet.train(resume=folder)
    with pytest.raises(LenetError, match="its training samples cannot be told"):
        lenet.evaluate(folder)
    assert "is read otherwise today" in cli("predict", data, "--run", folder)[2]


def test_a_line_reader_goes_on_with_its_own_layers(train, tmp_path, monkeypatch):
    monkeypatch.setattr("lenet.data.line_sets.TEST_LINES", 10)
    folder = shutil.copytree(FOLDERS / "lines", tmp_path / "lines")
    before = lenet.load(folder).state_dict()
    tuned = train(recipe="lines", init=folder, lines=8, epochs=1, lr=1e-9, plain=True)
    torch.testing.assert_close(tuned.model.state_dict(), before)
    assert lenet.train(resume=folder, device="cpu").metrics["epochs"] == 2
