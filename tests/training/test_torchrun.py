import subprocess
import sys
from contextlib import nullcontext, suppress
from unittest.mock import Mock

import pytest
import torch

import lenet
from lenet import LenetError
from lenet.models import checkpoint
from lenet.training import run, team
from lenet.training.batches import Batch
from lenet.training.team import Team

needs_torchrun = pytest.mark.skipif(
    sys.platform == "win32" or not torch.distributed.is_available(),
    reason="torch's Windows build lacks the libuv that torchrun's store asks for",
)

# The second run fails, and so leaves a traceback that holds its frames.
TRAIN_THEN_LIST_THREADS = """
import gc
gc.disable()  # so that no lucky collection hides a leak

import atexit
import os
import sys
from pathlib import Path

from lenet.cli import main

@atexit.register  # first, and so it runs last
def list_threads():
    names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    Path(f"rank{os.environ['RANK']}").write_text(f"{status}\\n" + "".join(names))

status = [main(["train", *sys.argv[1:], *more]) for more in ([], ["--lr=1e38", "--out=failed"])]
"""

# Own code, and a Module drawn differently on each rank. The first attempt fails in its second run.
RESTART = """
import gc
gc.disable()  # which spares a third of the time of the imports

import os
import sys

import torch
from torch import nn

import lenet
from lenet.training.tasks import Tally

class Clipping:
    # Only the second rank asks to stop, in the middle of the last epoch.
    steps = 0

    def before_forward(self, run):
        run.labels = nn.functional.one_hot(run.labels, 10).float()

    def after_backward(self, run):
        nn.utils.clip_grad_norm_(run.model.parameters(), 0.1)

    def after_step(self, run):
        self.steps += 1
        if self.steps == 23 and run.team.rank == 1:
            run.stop()

def train(name):
    torch.manual_seed(int(os.environ["RANK"]))
    hidden = nn.Linear(784, 20), nn.BatchNorm1d(20), nn.Dropout(0.3)
    model = nn.Sequential(nn.Flatten(), *hidden, nn.Linear(20, 10))
    optimizer = torch.optim.Adam(model.parameters())
    own = dict(loss=nn.CrossEntropyLoss(label_smoothing=0.1), callbacks=[Clipping()])
    own |= dict(device="cpu", plain=True)
    own |= dict(optimizer=optimizer, scheduler=torch.optim.lr_scheduler.StepLR(optimizer, 12))
    run = lenet.train(model, sys.argv[1], epochs=3, batch_size=61, name=name, **own)
    assert run.step == 23
    found = model.state_dict(), run.metrics["test_error"], run.history[-1]["loss"]
    torch.save(found, f"{name}{os.environ['RANK']}.pt")

def failing(tally, totals=Tally.totals, epochs=[]):
    epochs.append(tally)
    if len(epochs) == 3 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        os._exit(1)
    return totals(tally)

train("whole")
Tally.totals = failing
train("broken")
"""


def on_two_ranks(script, flags, folder, *options):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    torchrun += ["--local-addr", "127.0.0.1", *options, script, *flags]
    done = subprocess.run(torchrun, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@needs_torchrun
def test_two_ranks_train_as_one_process_does_and_leave_no_thread(cli, small_idx, tmp_path):
    # Batches of 33 split unevenly, and the last batch, of one sample, leaves a rank with nothing.
    # The paper's optimiser passes a wrong scale of the gradient on, where Adam would hide it.
    flags = ["--recipe", "paper-distorted", "--data", str(small_idx), "--limit", "199"]
    flags += ["--batch-size", "33", "--epochs", "2", "--device", "cpu"]
    assert cli("train", *flags, "--out", tmp_path / "one")[0] == 0
    (tmp_path / "script.py").write_text(TRAIN_THEN_LIST_THREADS)
    done = on_two_ranks("script.py", flags, tmp_path)
    assert "FutureWarning" not in done.stderr

    (two,) = (tmp_path / "runs").iterdir()
    assert done.stdout.count("Test error") == len(list(two.glob("events.*"))) == 1
    weights = [lenet.load(folder).state_dict() for folder in (tmp_path / "one", two)]
    torch.testing.assert_close(*weights, rtol=1e-4, atol=2e-6)
    histories = [checkpoint.read(folder)[1]["history"] for folder in (tmp_path / "one", two)]
    for alone, together in zip(*histories, strict=True):
        assert together["loss"] == pytest.approx(alone["loss"], rel=1e-4)
        assert together["train_error"] == pytest.approx(alone["train_error"], abs=0.011)

    # A thread of gloo's that outlives a run aborts the process, now and then, at its exit.
    for rank in range(2):
        statuses, *threads = (tmp_path / f"rank{rank}").read_text().splitlines()
        assert statuses == "[0, 1]"
        assert threads or sys.platform != "linux"  # they are read from /proc
        assert [name for name in threads if "gloo" in name] == []


@needs_torchrun
def test_a_restart_resumes_an_own_module_bit_for_bit(small_idx, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(RESTART)
    done = on_two_ranks(script, [str(small_idx)], tmp_path, "--max-restarts", "1")
    rows = [line.split()[0] for line in done.stderr.splitlines() if line.count("%") == 2]
    assert rows == list("123123")  # no epoch twice
    assert len(list((tmp_path / "runs").iterdir())) == 2
    first, *others = (torch.load(path) for path in tmp_path.glob("*.pt"))
    assert len(others) == 3
    for other in others:
        torch.testing.assert_close(other, first, rtol=0, atol=0)


@pytest.mark.parametrize("rank", [0, 1])
def test_only_the_leader_says_how_to_resume(cli, small_idx, tmp_path, monkeypatch, interrupt, rank):
    monkeypatch.setattr(run, "assemble", lambda _: Team(torch.device("cpu"), rank, 2))
    for collective in ("all_reduce", "broadcast_object_list"):
        monkeypatch.setattr(torch.distributed, collective, lambda *_, **__: None)
    interrupt(1)
    status, _, message = cli("train", "--data", small_idx, "--device", "cpu", "--out", tmp_path)
    assert status == 130
    assert ("the same torchrun command, with --resume" in message) == (rank == 0)


@pytest.mark.parametrize("size", [2, 3, 8])
@pytest.mark.parametrize("batch", [1, 2, 7, 128])
def test_the_shares_of_a_team_add_up_to_the_mean(batch, size):
    values = torch.randn(batch, dtype=torch.float64)
    whole = Batch(values, None, values, batch)
    parts = [Team(torch.device("cpu"), rank, size).part_of(whole) for rank in range(size)]
    total = sum(part.share * part.labels.mean() for part in parts)
    torch.testing.assert_close(total, values.mean())


def assembled(monkeypatch, asked, gpus, nccl=True):
    """The team of rank 0 of two, on a machine with this many GPUs."""

    def choose(name, gpu):
        if torch.device(name or gpu).index in (None, *range(gpus)):
            return torch.device(name or gpu)
        if name:
            raise LenetError(f"the device {name!r} cannot run here; try the CPU")
        return torch.device("cpu")

    def gather(offers, offer):
        gathered.append(offer)
        offers[:] = (gathered * 2)[1::-1]

    gathered = []
    dist = Mock(all_gather_object=gather, is_nccl_available=lambda: nccl, get_world_size=lambda: 2)
    monkeypatch.setattr(team, "dist", dist)
    monkeypatch.setattr(team, "choose_device", choose)
    for rank in (1, 0):
        for name, value in {"WORLD_SIZE": 2, "RANK": rank, "LOCAL_RANK": rank}.items():
            monkeypatch.setenv(name, str(value))
        dist.get_rank.return_value = rank
        with suppress(LenetError) if rank else nullcontext():
            found = team.assemble(asked)
    return found


@pytest.mark.parametrize(
    ("gpus", "nccl", "kind"), [(2, True, "cuda"), (1, True, "cpu"), (2, False, "cpu")]
)
def test_the_ranks_agree_on_a_kind_of_device(monkeypatch, gpus, nccl, kind):
    found = assembled(monkeypatch, None, gpus, nccl)
    assert (found.device.type, found.gpus is None) == (kind, kind == "cpu")


@pytest.mark.parametrize(
    ("asked", "gpus", "nccl", "cause"),
    [
        ("cuda", 1, True, "in process 1, the device 'cuda:1' cannot run"),
        ("cuda", 2, False, "no NCCL"),
        ("cuda:0", 2, True, "share a GPU"),
    ],
)
def test_gpus_that_cannot_work_together_are_refused(monkeypatch, asked, gpus, nccl, cause):
    with pytest.raises(LenetError, match=cause):
        assembled(monkeypatch, asked, gpus, nccl)
