import errno
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import lenet
from lenet import wording
from lenet.cli import main
from lenet.errors import LenetError
from lenet.files import write_atomically
from lenet.models import checkpoint
from lenet.training import loop, optimizers

pytestmark = pytest.mark.usefixtures("trusted_kernels")

ROOT = Path(__file__).parents[2]


@pytest.fixture
def quick(small_idx):
    return ["train", "--data", small_idx, "--epochs", 2, "--device", "cpu"]


def test_a_run_learns_and_eval_and_load_agree(cli, trained_run):
    metrics = json.loads((trained_run / "metrics.json").read_text())
    assert metrics["test_error"] < 0.1  # seeds give 7% to 9%
    assert (metrics["parameters"], metrics["train_samples"]) == (60_000, 4096)
    assert metrics["train_seconds"] > 0
    evaluated = json.loads(cli("eval", trained_run, "--json")[1])
    assert evaluated["test_error"] == pytest.approx(metrics["test_error"], abs=2e-4)
    assert lenet.load(trained_run)(torch.zeros(2, 1, 32, 32)).shape == (2, 10)


def test_results_go_to_stdout_and_a_row_for_each_epoch_to_stderr(cli, quick, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, results, progress = cli(*quick)
    assert results.startswith("Test error: ")
    assert "tensorboard" in results.splitlines()[-1].lower()
    assert results.endswith(" --logdir runs\n")
    assert [line.split()[0] for line in progress.splitlines()[-3:]] == ["epoch", "1", "2"]


def test_a_run_never_overwrites_another(cli, quick, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli(*quick), cli(*quick)
    first, _ = sorted(Path("runs").iterdir())
    before = {path: path.read_bytes() for path in first.iterdir()}
    status, _, message = cli(*quick, "--seed", 1, "--out", first)
    assert status == 1
    assert "is not empty" in message
    assert before == {path: path.read_bytes() for path in first.iterdir()}


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", ROOT / "train.py", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--resume" in done.stdout
    assert "torch" not in [line.split("|")[-1].strip() for line in done.stderr.splitlines()]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--epochs", "0"], "--epochs"),
        (["--batch-size", "many"], "--batch-size"),
        (["--lr", "nan"], "--lr"),
        (["--validation", "0.9"], "--validation"),
        (["--recipe", "lenet6"], "lenet6"),
        (["--device", "cuda:99"], "cuda:99"),
        (["--device", "abacus"], "abacus"),
        (["--device", "meta"], "meta"),
        (["--resume", "nowhere"], "nowhere"),
        (["--set", "weights=wdie"], "did you mean wide?"),
        (["--set", "epoch=3"], "did you mean epochs?"),
        (["--set", "fade"], "FIELD=VALUE"),
        (["--set", "options.pooling=min"], "subsample, average or max"),
        (["--set", "rubbish=2", "--recipe", "mlp"], "--set rubbish=... would be ignored"),
        (["--model", "nowhere.py:Net"], "nowhere.py"),
        (["--model", "Net"], "FILE.py:Class"),
        (["--out", __file__, "--limit", "9"], __file__),
    ],
)
def test_a_bad_flag_gets_one_line(cli, tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    status, results, message = cli("train", *flags)
    assert status != 0
    assert (results, message.count("\n")) == ("", 1)
    assert cause in message
    assert not list(tmp_path.iterdir())


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(
    cli, quick, tmp_path, monkeypatch
):
    rate = optimizers.learning_rate
    monkeypatch.setattr(
        optimizers, "learning_rate", lambda *given: 1e30 if given[-1] > 0.5 else rate(*given)
    )
    status, _, message = cli(*quick, "--out", tmp_path)
    assert status == 1
    assert "not finite in epoch 2" in message.splitlines()[-1]
    model, training = checkpoint.read(tmp_path)
    assert len(training["history"]) == 1
    assert all(p.isfinite().all() for p in model.parameters())


def test_weights_that_overflow_in_the_last_update_are_not_saved(cli, quick, tmp_path):
    flags = ["--recipe", "modern", "--limit", 100, "--epochs", 1, "--lr", 1e12]
    status, _, message = cli(*quick, *flags, "--out", tmp_path)
    assert status == 1
    assert "not finite in epoch 1" in message
    assert lenet.load(tmp_path)(torch.ones(1, 1, 32, 32)).isfinite().all()
    assert "unfinished, at epoch 0 of 1" in cli("eval", tmp_path)[2]


def test_resuming_a_stray_checkpoint_leaves_its_folder_alone(cli, trained_run, tmp_path):
    stray = shutil.copy(trained_run / "checkpoint.pt", tmp_path / "backup.pt")
    status, _, message = cli("train", "--resume", stray)
    assert status == 1
    assert "copy it to a new folder" in message
    assert list(tmp_path.iterdir()) == [stray]


def test_non_characters_need_no_validation_split(cli, quick, tmp_path):
    flags = ["--recipe", "reader", "--limit", 40, "--validation", "0.0"]
    assert cli(*quick, *flags, "--out", tmp_path)[0] == 0


def test_a_full_disk_keeps_the_last_checkpoint(cli, quick, tmp_path, monkeypatch):
    writes = []

    def fsync(_):
        writes.append(None)
        if len(writes) > 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    status, _, message = cli(*quick, "--out", tmp_path)
    assert status == 1
    assert message.splitlines()[-1].endswith("checkpoint.pt: No space left on device")
    assert len(checkpoint.read(tmp_path)[1]["history"]) == 1
    assert not list(tmp_path.glob("*.partial"))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "foreign", "code"])
def test_a_damaged_checkpoint_gets_one_line(cli, trained_run, tmp_path, damage):
    path = shutil.copytree(trained_run, tmp_path / "run") / "checkpoint.pt"
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes({"empty": b"", "cut": content[:5000]}.get(damage, content))
    if damage in ("foreign", "code"):
        torch.save({"w": torch.ones(1)} if damage == "foreign" else Trap(tmp_path / "ran"), path)
    for command in (["eval", path.parent], ["train", "--resume", path.parent]):
        status, _, message = cli(*command)
        assert (status, message.count("\n")) == (1, 1)
        assert f"{path} is damaged" in message
    assert not (tmp_path / "ran").exists()


def test_a_newer_format_asks_for_an_upgrade(trained_run, tmp_path):
    saved = torch.load(trained_run / "checkpoint.pt", weights_only=True)
    torch.save({**saved, "format": checkpoint.FORMAT + 1}, tmp_path / "checkpoint.pt")
    with pytest.raises(LenetError, match="upgrade lenet"):
        lenet.load(tmp_path)


def test_set_changes_any_field(cli, quick, tmp_path):
    changes = ["options.pooling=max", "distortion.shift=0", "shuffle=false", "weight-decay=1e-1"]
    assert cli(*quick, "--out", tmp_path, *(f"--set={change}" for change in changes))[0] == 0
    recipe = json.loads((tmp_path / "metrics.json").read_text())["recipe"]
    assert (recipe["shuffle"], recipe["weight_decay"]) == (False, 0.1)
    assert (recipe["distortion"]["shift"], recipe["distortion"]["rotate"]) == (0, 8)
    assert isinstance(lenet.load(tmp_path).s2[0], lenet.nn.MaxPool2d)


def test_a_batch_too_large_for_memory_gets_one_line(cli, quick, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "take_step", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    status, _, message = cli(*quick, "--out", tmp_path)
    assert status == 1
    assert message.splitlines()[-1].endswith("batches of 128 samples; give a smaller --batch-size")


def test_a_file_that_another_program_holds_for_a_moment_is_replaced(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [PermissionError(13, "Access is denied")] * 2

    def held(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(Path, "replace", held)
    write_atomically(tmp_path / "file", b"whole")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"whole"]


def test_commands_are_quoted_for_the_systems_shell(monkeypatch):
    for name, expected in (("posix", r"--resume 'C:\my runs'"), ("nt", r'--resume "C:\my runs"')):
        monkeypatch.setattr(wording, "os", SimpleNamespace(name=name))
        assert wording.command("--resume", r"C:\my runs") == expected


def test_output_survives_a_pipe_that_lacks_its_characters(trained_run, tmp_path, monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", pipe)
    run = shutil.copytree(trained_run, tmp_path / "δ")
    assert main(["train", "--resume", str(run), "--device", "cpu"]) == 0
    assert rb"\u03b4" in pipe.buffer.getvalue()
