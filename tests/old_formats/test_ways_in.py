"""Every public way in gives what the release that wrote the run gave."""

import json
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch
import torch.nn.functional as F
from PIL import Image

import lenet
from lenet import export
from lenet.explorer.app import create_app
from lenet.explorer.subject import open_subject
from lenet.models import checkpoint
from lenet.training.evaluation import error_rate

pytestmark = pytest.mark.usefixtures("no_pictures")

TABLES = [
    *("0.1.0-digits", "0.1.0-tiny", "0.1.0-grey"),
    *("0.2.0-dark", "0.2.0-grey", "0.2.0-floats"),
    *("0.3.0-dark", "0.3.0-digits_resumed"),
]
FOLDERS = ["0.1.0-drawings", "0.1.0-icons", "0.2.0-drawings"]
METRICS = "test_error", "validation_error", "train_samples", "test_samples"


def share_wrong(scores, samples):
    return int((scores.argmax(1) != samples.labels).sum()) / len(samples)


@pytest.mark.parametrize("name", [*TABLES, *FOLDERS, "0.2.0-mixed"])
def test_eval_scores_the_samples_that_were_held_out(cli, old, name):
    run = old(name)
    result = json.loads(cli("eval", run.folder(), "--json", "--device", "cpu")[1])
    assert result["test_samples"] == run.results["test_samples"]
    assert result["test_error"] == run.results["test_error"]


@pytest.mark.parametrize("name", TABLES)
def test_a_loaded_model_takes_the_pictures_as_its_data_have_them(old, name):
    run = old(name)
    model, test = lenet.load(run.folder()), lenet.open_dataset(run.data).test
    scores = model(lenet.present(test.pictures, model.retina))
    errors = share_wrong(scores, test), error_rate(model, test), lenet.evaluate(model)
    assert errors == (run.results["test_error"],) * 3


@pytest.mark.parametrize("name", ["0.1.0-tiny", "0.1.0-grey", "0.2.0-dark", "0.2.0-drawings"])
def test_it_reads_pictures_as_it_did(old, name, mnist):
    run = old(name)
    model = lenet.load(run.folder())
    pictures = (Image.fromarray(x[0].numpy()) for x in mnist.test.pictures[1000:1025])
    texts = [lenet.read(picture, model, single=True).text for picture in pictures]
    # The ink is found in other ways today, which may tip a close call.
    assert sum(a == b for a, b in zip(texts, run.results["texts"], strict=True)) >= 22


@pytest.mark.parametrize("name", ["0.1.0-grey", "0.2.0-dark"])
def test_predict_reads_the_rows_of_its_data_wherever_they_are(cli, old, name, tmp_path):
    run = old(name)
    model, data = lenet.load(run.folder()), lenet.open_dataset(run.data)
    right = sum(round(len(part) * (1 - error_rate(model, part))) for part in data.splits())
    _, _, said = cli("predict", run.data, "--run", run.folder(source=tmp_path / "gone.csv"))
    assert f": {right} of " in said


def test_an_export_says_how_its_data_are_prepared(cli, old, tmp_path, monkeypatch):
    """Short of the slow conversion, whose scores and metadata test_export.py checks."""
    run, export_onnx = old("0.2.0-dark"), Mock(return_value=0.0)
    monkeypatch.setattr(export, "export_onnx", export_onnx)
    assert cli("export", run.folder(), "--onnx", tmp_path / "old.onnx")[0] == 0
    model, _ = export_onnx.call_args.args
    retina = json.loads(export.metadata(model)["retina"])
    test = lenet.open_dataset(run.data).test
    x = F.interpolate(test.pictures.float(), retina["box"], mode="bilinear", antialias=True).round()
    x = F.pad(x, [(retina["plane"] - retina["box"]) // 2] * 4, value=retina["padding"][0])
    x = retina["background"] + x / 255 * (retina["ink"] - retina["background"])
    assert share_wrong(model(x), test) == run.results["test_error"]


@pytest.mark.parametrize("name", ["0.1.0-tiny", "0.2.0-grey"])
def test_the_explorer_shows_its_mistakes_from_data_that_have_moved(old, name, tmp_path):
    run = old(name)
    subject = open_subject(run.folder(source=tmp_path / "gone.csv"), str(run.data))
    shown = create_app(subject).test_client().get("/api/test-set").json
    assert shown["size"] == run.results["test_samples"]
    assert len(shown["mistakes"]) / shown["size"] == run.results["test_error"]


@pytest.mark.parametrize("name", TABLES + FOLDERS)
def test_it_resumes_to_the_result_of_the_unbroken_run(old, name, tmp_path):
    run = old(name)
    folder = run.folder("checkpoint.pt", source=tmp_path / "gone")
    resumed = lenet.train(data=run.data, resume=folder, device="cpu")
    expected = torch.load(run.folder() / "checkpoint.pt")["model"]["weights"]
    # Values that were rounded to bytes no longer are.
    slack = 1e-2 if name in ("0.1.0-tiny", "0.2.0-floats") else 1e-4
    torch.testing.assert_close(dict(resumed.model.state_dict()), expected, rtol=0, atol=slack)
    assert [resumed.metrics[key] for key in METRICS] == [run.results[key] for key in METRICS]
    assert checkpoint._is_current(torch.load(folder / "checkpoint.pt"))


def test_it_keeps_its_split_and_its_paper_once_it_is_saved_anew(old):
    run = old("0.1.0-grey")
    folder = run.folder("checkpoint.pt")
    lenet.train(resume=folder, device="cpu")
    (folder / "metrics.json").unlink()
    again = lenet.train(resume=folder, device="cpu")
    assert [again.metrics[key] for key in METRICS] == [run.results[key] for key in METRICS]
    assert lenet.evaluate(folder) == run.results["test_error"]


@pytest.mark.parametrize("name", ["0.1.0-grey", "0.2.0-grey", "0.2.0-floats"])
def test_a_run_that_starts_from_it_knows_what_it_trained_on(old, name, tmp_path):
    run = old(name)
    data, settings = lenet.open_dataset(run.data), {"epochs": 1, "lr": 1e-9, "plain": True}
    swapped = replace(data, source="<swapped>", train=data.test, test=data.train, held_out=False)
    new = lenet.train(
        None,
        swapped,
        recipe="lenet1",
        init=run.folder(),
        out=tmp_path / "new",
        device="cpu",
        **settings,
    )
    assert new.metrics["test_repeats"] == run.results["train_samples"]
    torch.testing.assert_close(new.model.state_dict(), lenet.load(run.folder()).state_dict())
    assert "split" not in new.model.provenance


def test_a_finished_run_is_left_as_it_is(old):
    folder = old("0.1.0-digits").folder()
    metrics = json.loads((folder / "finished.json").rename(folder / "metrics.json").read_text())
    before = (folder / "checkpoint.pt").read_bytes()
    assert lenet.train(resume=folder, device="cpu").metrics == metrics
    assert (folder / "checkpoint.pt").read_bytes() == before


def test_the_first_format_opens_whole(old):
    folder = old("0.1.0-digits").folder()
    saved, (model, training) = torch.load(folder / "checkpoint.pt"), checkpoint.read(folder)
    torch.testing.assert_close(dict(model.state_dict()), saved["model"]["weights"], rtol=0, atol=0)
    assert (model.extent, model.thresholds) == (
        saved["model"]["extent"],
        saved["model"]["thresholds"],
    )
    assert training["history"] == saved["training"]["history"]
