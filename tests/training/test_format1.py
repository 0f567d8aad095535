"""Run folders of format 1, as version 0.1.0 wrote them.

Both are `lenet train --recipe lenet1 --epochs 4 --batch-size 16 --validation 0.1 --plain` on the
file that `digits` writes. One was interrupted after its second epoch.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import lenet
from lenet.models import checkpoint

FOLDERS = Path(__file__).parent / "format1"
METRICS = json.loads((FOLDERS / "finished" / "metrics.json").read_text())


@pytest.fixture
def digits(mnist, tmp_path):
    """Class by class, where today's validation split is another than theirs."""
    some = mnist.test[:240]
    some = some[some.labels.argsort(stable=True)]
    rows = np.column_stack([some.labels, some.pictures.flatten(1)])
    np.savetxt(tmp_path / "digits.csv", rows, "%d", ",")
    return tmp_path / "digits.csv"


def test_it_opens_whole():
    old = torch.load(FOLDERS / "finished" / "checkpoint.pt")
    model, training = checkpoint.read(FOLDERS / "finished")
    torch.testing.assert_close(model.state_dict(), old["model"]["weights"], rtol=0, atol=0)
    assert (model.extent, model.thresholds) == (old["model"]["extent"], old["model"]["thresholds"])
    assert training["history"] == old["training"]["history"]


def test_it_is_scored_on_its_own_held_out_samples(cli, digits):
    result = json.loads(cli("eval", FOLDERS / "finished", "--data", digits, "--json")[1])
    assert (result["test_error"], result["test_samples"]) == (METRICS["test_error"], 48)


def trained_on(path):
    model = lenet.load(FOLDERS / "finished")
    model.provenance["source"] = str(path.resolve())
    return model


def test_its_own_data_are_refused_once_they_have_changed(digits):
    digits.write_text(digits.read_text().partition("\n")[2])
    with pytest.raises(lenet.LenetError, match="has changed since this run trained on it"):
        lenet.evaluate(trained_on(digits))


def test_one_that_added_non_characters_is_scored_and_resumed_on_its_own_data(digits, tmp_path):
    old = torch.load(FOLDERS / "finished" / "checkpoint.pt")
    old["training"]["recipe"] |= {"data": str(digits), "non_characters": 0.01}
    torch.save(old, tmp_path / "checkpoint.pt")
    assert lenet.evaluate(tmp_path) == METRICS["test_error"]
    with pytest.raises(lenet.LenetError, match="is not the data"):
        lenet.train(data="mnist", resume=tmp_path)
    assert lenet.train(resume=tmp_path).metrics["test_error"] == METRICS["test_error"]


def test_it_resumes_to_the_result_of_the_unbroken_run(cli, digits, tmp_path, interrupt):
    folder = shutil.copytree(FOLDERS / "interrupted", tmp_path / "run")
    interrupt(2)  # so that it is also resumed from today's format
    assert cli("train", "--resume", folder, "--data", digits, "--device", "cpu")[0] == 130
    run = lenet.train(resume=folder, device="cpu")
    expected = lenet.load(FOLDERS / "finished").state_dict()
    torch.testing.assert_close(run.model.state_dict(), expected, rtol=0, atol=1e-4)
    for key in ("test_error", "validation_error", "train_samples", "test_samples", "epochs"):
        assert run.metrics[key] == METRICS[key]

    rows = digits.read_text().splitlines()
    digits.write_text("\n".join(rows[1:]))
    assert json.loads(cli("eval", folder, "--json")[1])["test_repeats"] in (172, 173)


def test_a_finished_one_is_left_as_it_is(digits, tmp_path):
    folder = shutil.copytree(FOLDERS / "finished", tmp_path / "run")
    assert lenet.train(data=digits, resume=folder, device="cpu").metrics == METRICS
    assert (folder / checkpoint.NAME).read_bytes() == (
        FOLDERS / "finished/checkpoint.pt"
    ).read_bytes()


def test_a_run_that_starts_from_it_says_if_its_samples_are_unknown(train, tmp_path, capsys):
    old = torch.load(FOLDERS / "finished" / "checkpoint.pt")
    old["training"]["recipe"]["data"] = str(tmp_path / "gone.csv")
    torch.save(old, tmp_path / "old.pt")
    train(recipe="lenet1", init=tmp_path / "old.pt")
    assert "samples that it trained on are not recognised" in "".join(capsys.readouterr())


def test_weights_alone_open_and_start_a_run(train, tmp_path):
    old = torch.load(FOLDERS / "finished" / "checkpoint.pt")
    torch.save(old | {"training": {}}, tmp_path / "weights.pt")
    run = train(recipe="lenet1", init=tmp_path / "weights.pt", lr=1e-9)
    torch.testing.assert_close(run.model.state_dict(), old["model"]["weights"])
