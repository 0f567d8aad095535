"""Old runs whose data have moved, changed or gone, and the less usual kinds of run."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
from torch import nn

import lenet
from lenet import LenetError
from lenet.explorer.app import create_app
from lenet.explorer.subject import open_subject
from lenet.models import checkpoint
from lenet.training.evaluation import error_rate
from tests.old_formats.conftest import RUNS

pytestmark = pytest.mark.usefixtures("no_pictures")

EXPECTS = "expects grey pictures of 22x22 with light ink on black, centred in 28x28"
BRIEFLY = {"epochs": 1, "lr": 1e-9, "plain": True, "device": "cpu"}


class Own(nn.Module):
    def __init__(self):
        super().__init__()
        self.maps = nn.Conv2d(1, 3, 7, 3)
        self.norm = nn.BatchNorm2d(3)
        self.out = nn.Linear(192, 10)

    def forward(self, x):
        return self.out(self.norm(self.maps(x)).relu().flatten(1))


def edited(folder, change):
    saved = torch.load(folder / "checkpoint.pt")
    change(saved)
    torch.save(saved, folder / "checkpoint.pt")
    return folder


@pytest.mark.parametrize("name", ["0.1.0-tiny", "0.2.0-dark"])
def test_without_its_data_it_opens_and_nothing_is_guessed(cli, old, name, mnist, tmp_path, capsys):
    folder, other = old(name).folder(source=tmp_path / "gone.csv"), old("0.1.0-drawings").data
    model, some = lenet.load(folder), mnist.test[2000:2010]
    assert EXPECTS in capsys.readouterr().err
    assert model(torch.zeros(1, 1, 28, 28)).shape == (1, 10)
    for use in (
        lambda: lenet.present(some.pictures, model.retina),
        lambda: error_rate(model, some),
        lambda: lenet.read(some.pictures[0, 0].numpy(), folder),
    ):
        with pytest.raises(LenetError, match=EXPECTS):
            use()
    for command in (
        ("eval", folder, "--data", other, "--device", "cpu"),
        ("predict", next(other.glob("*/*.png")), "--run", folder),
        ("export", folder, "--onnx", tmp_path / "old.onnx"),
    ):
        status, out, said = cli(*command)
        assert (status, out) == (1, "") and EXPECTS in said
    page = create_app(open_subject(folder)).test_client()
    assert EXPECTS in page.post("/api/drawing", data=bytes(28 * 28)).json["error"]


@pytest.mark.parametrize("name", ["0.1.0-tiny", "0.2.0-dark"])
def test_a_copy_of_its_data_will_do(old, name, tmp_path):
    run = old(name)
    folder = run.folder(source=tmp_path / "gone.csv")
    assert lenet.evaluate(folder, run.data) == run.results["test_error"]
    assert lenet.evaluate(lenet.load(folder, data=run.data)) == run.results["test_error"]


@pytest.mark.parametrize("how", ["init", "model"])
def test_without_its_data_it_still_starts_a_run(old, how, tmp_path, capsys):
    run = old("0.1.0-digits")
    folder, other = run.folder(source=tmp_path / "gone.csv"), old("0.2.0-dark").data
    start = {"init": folder} if how == "init" else {"model": lenet.load(folder)}
    new = lenet.train(data=other, recipe="lenet1", out=tmp_path / "new", **start, **BRIEFLY)
    assert "samples that it trained on are not recognised" in "".join(capsys.readouterr())
    assert lenet.evaluate(new.folder) == new.metrics["test_error"] < 0.3


@pytest.mark.parametrize("name", ["0.1.0-digits", "0.2.0-dark"])
def test_other_data_in_the_place_of_its_own_are_refused(old, name, tmp_path):
    run, source = old(name), tmp_path / "changed.csv"
    rows = np.loadtxt(run.data, int, delimiter=",")
    np.savetxt(source, np.column_stack([rows[:, 0], rows[:, :0:-1]]), "%d", ",")
    folder = run.folder("checkpoint.pt", source)
    with pytest.raises(LenetError, match="has changed"):
        lenet.evaluate(folder)
    with pytest.raises(LenetError, match=r"is not the data.*init="):
        lenet.train(resume=folder, device="cpu")


def test_digests_tell_its_samples_in_data_that_have_lost_a_row(cli, old, tmp_path):
    run, source = old("0.2.0-grey"), tmp_path / "shorter.csv"
    source.write_text(run.data.read_text().partition("\n")[2])
    folder = run.folder("checkpoint.pt", source)
    result = json.loads(cli("eval", folder, "--json", "--device", "cpu")[1])
    assert result["test_repeats"] in (507, 508)
    with pytest.raises(LenetError, match="is not the data"):
        lenet.train(resume=folder, device="cpu")


def test_a_changed_folder_still_reads_but_cannot_be_split(old, tmp_path):
    run = old("0.1.0-drawings")
    source = shutil.copytree(run.data, tmp_path / "fewer")
    picture = next(source.glob("1/*.png")).rename(tmp_path / "one.png")
    assert lenet.read(picture, run.folder(source=source), single=True).characters
    with pytest.raises(LenetError, match="its training samples cannot be told"):
        lenet.evaluate(run.folder(source=source))


@pytest.mark.parametrize("name", ["0.1.0-grey", "0.2.0-dark"])
def test_one_that_added_non_characters_is_scored_and_resumed(old, name):
    def add_non_characters(saved):
        saved["training"]["recipe"]["non_characters"] = 0.01
        saved["training"]["fingerprint"] += 1

    run = old(name)
    folder = edited(run.folder(), add_non_characters)
    assert lenet.evaluate(folder) == run.results["test_error"]
    with pytest.raises(LenetError, match="is not the data"):
        lenet.train(data=old("0.1.0-digits").data, resume=folder, device="cpu")
    assert (
        lenet.train(resume=folder, device="cpu").metrics["test_error"] == run.results["test_error"]
    )


def test_a_named_data_set_needs_no_recovery_and_no_download(old, monkeypatch):
    monkeypatch.setattr("lenet.old_formats.read_dataset", None)
    model = lenet.load(old("0.1.0-digits").folder(source="usps"))
    assert (model.retina.unknown, model.retina.size) == (None, (1, 16, 16))


def test_weights_alone_start_a_run(old, tmp_path):
    run = old("0.1.0-digits")
    folder = edited(run.folder(), lambda saved: saved["training"].clear())
    new = lenet.train(data=run.data, recipe="lenet1", init=folder, out=tmp_path / "new", **BRIEFLY)
    torch.testing.assert_close(new.model.state_dict(), lenet.load(folder).state_dict())


def test_one_that_was_saved_again_unrecovered_is_recovered(old):
    model = lenet.load(old("0.3.0-dark_saved").folder("checkpoint.pt"))
    assert model.retina.levels == (255, 0)
    assert lenet.evaluate(model) == old("0.2.0-dark").results["test_error"]


def test_a_module_that_learnt_a_torch_dataset_takes_its_values_and_resumes(data_of, tmp_path):
    folder = shutil.copytree(RUNS / "0.2.0-module", tmp_path / "run")
    results, arrays = json.loads((folder / "results.json").read_text()), np.load(data_of("floats"))
    x, y = torch.from_numpy(arrays["x"]).float()[:, None], torch.from_numpy(arrays["y"])
    finished = lenet.load(folder / "finished.pt", Own())
    assert error_rate(finished, lenet.open_dataset(data_of("floats")).test) == results["test_error"]
    run = lenet.train(Own(), torch.utils.data.TensorDataset(x, y), resume=folder, device="cpu")
    torch.testing.assert_close(run.model(x), finished(x), rtol=0, atol=0.01)


def test_a_line_reader_goes_on_with_its_own_layers(tmp_path, monkeypatch):
    monkeypatch.setattr("lenet.reading.line_sets.TEST_LINES", 1)
    folder = shutil.copytree(RUNS / "0.2.0-lines", tmp_path / "lines")
    tuned = lenet.train(recipe="lines", init=folder, lines=8, out=tmp_path / "new", **BRIEFLY)
    torch.testing.assert_close(tuned.model.state_dict(), lenet.load(folder).state_dict())
    assert lenet.train(resume=folder, device="cpu").metrics["epochs"] == 2


def test_current_files_never_import_the_old_formats(monkeypatch):
    monkeypatch.setitem(sys.modules, "lenet.old_formats", None)
    for run in (RUNS / "0.3.0-dark", checkpoint.BUNDLED, checkpoint.BUNDLED_LINES):
        assert "7" in checkpoint.load(run).classes
