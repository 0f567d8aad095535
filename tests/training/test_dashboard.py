import errno
import json
import math
import re
import shutil
import subprocess
import sys
import time
import urllib.request
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lenet import LenetError
from lenet.models import checkpoint
from lenet.training.callbacks import dashboard

pytestmark = pytest.mark.usefixtures("trusted_kernels")


def test_the_real_tensorboard_serves_each_run_tidily(trained_run, tmp_path):
    for name in ("short", "same"):
        shutil.copytree(trained_run, tmp_path / "runs" / name)
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", "runs", "--port", "0"]
    command += ["--host", "127.0.0.1"]
    expected = {
        "scalars": {"train/loss", "train/learning_rate", "train/samples_per_second"}
        | {"error/train", "error/validation", "error/test"},
        "histograms": {
            f"{what}/{layer}.{kind}"
            for what in ("weights", "gradients")
            for layer in ("c1", "s2", "c3", "s4", "c5", "f6")
            for kind in ("weight", "bias")
        },
        "images": {"layers/first_kernels", "layers/f6_beside_codes", "results/confusion"}
        | {"results/worst_mistakes", *(f"feature_maps/{n}" for n in ("c1", "s2", "c3", "s4"))}
        | {"data/samples"},
        "text": {"settings/text_summary"},
    }
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"TensorBoard \S+ at (http://\S+)", line) for line in server.stderr)
            address = next(filter(None, found))[1]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def get(path):
                with direct.open(f"{address}data/{path}", timeout=30) as reply:
                    return json.load(reply)

            for _ in range(300):  # it loads the run in the background
                tags = {plugin: get(f"plugin/{plugin}/tags") for plugin in expected}
                served = [{p: set(tags[p].get(run, ())) for p in tags} for run in ("short", "same")]
                if served == [expected] * 2:
                    break
                time.sleep(0.1)
            assert served == [expected] * 2
            assert sorted(get("runs")) == ["same", "short"]
            asked = quote(json.dumps({"allowedStatuses": [0, 1, 2, 3], "sliceSize": 9}))
            rows = get(f"plugin/hparams/session_groups?request={asked}")["sessionGroups"]
            assert [(row["name"], row["hparams"]["backend"]) for row in rows] == [
                ("same", "kernels"),
                ("short", "kernels"),
            ]
        finally:
            server.kill()  # a busy TensorBoard can shrug off SIGTERM


def test_a_resumed_run_does_not_double_its_curves(cli, small_idx, tmp_path, monkeypatch):
    save = checkpoint.save

    def die_after_logging_epoch_2(folder, model, training):
        if len(training["history"]) == 2:
            raise KeyboardInterrupt
        save(folder, model, training)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "save", die_after_logging_epoch_2)
        cli(
            "train",
            "--data",
            small_idx,
            "--epochs",
            3,
            "--batch-size",
            55,
            "--device",
            "cpu",
            "--out",
            tmp_path,
        )
    for _ in range(2):  # the second finds the run finished
        assert cli("train", "--resume", tmp_path, "--device", "cpu")[0] == 0
    events = EventAccumulator(str(tmp_path)).Reload()
    assert [event.step for event in events.Scalars("error/validation")] == [10, 20, 30]
    assert [event.step for event in events.Scalars("error/test")] == [30]


def test_a_full_disk_ends_the_logging_and_not_the_run(train, monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(dashboard.RecordWriter, "write", full)
    assert train(limit=20, epochs=2).metrics["epochs"] == 2
    assert capsys.readouterr().err.count("logging has stopped: No space left") == 1


def test_a_histogram_counts_every_finite_value(train):
    def spoil(run):
        run.model.c1[0].bias.grad[:2] = torch.nan
        run.model.s2[0].bias.grad[:] = torch.inf

    run = train(limit=20, callbacks=[SimpleNamespace(after_epoch=spoil)])
    events = EventAccumulator(str(run.folder)).Reload()
    assert sum(events.Histograms("gradients/c1.bias")[0].histogram_value.bucket) == 4
    assert "gradients/s2.bias" not in events.Tags()["histograms"]


def test_a_run_that_diverges_keeps_what_it_logged(train):
    watch = SimpleNamespace(after_step=lambda run: run.log("each", run.loss))
    with pytest.raises(LenetError, match="not finite in epoch 1"):
        train(recipe="modern", lr=1e12, batch_size=100, callbacks=[watch], out="run")
    events = EventAccumulator("run").Reload()
    assert [event.step for event in events.Scalars("each")] == [1, 2, 3, 4, 5]
    assert not math.isfinite(events.Scalars("train/loss")[-1].value)


def test_an_own_network_is_described_as_itself(train):
    events = EventAccumulator(str(train(Residual(), limit=20).folder)).Reload()
    (text,) = events.Tensors("settings/text_summary")[0].tensor_proto.string_val
    assert b'about: "Residual by the recipe default"' in text


class Residual(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.block = torch.nn.Conv2d(1, 2, 5), torch.nn.Conv2d(2, 2, 3, padding=1)
        self.head = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(72, 10))

    def forward(self, x):
        x = self.stem(x)
        y = self.block(self.block(x))
        y += x
        return self.head(torch.nn.functional.max_pool2d(y, 4))


def test_the_graph_has_layers_operations_shortcuts_and_shapes(train):
    nodes = EventAccumulator(str(train(Residual(), limit=20).folder)).Reload().Graph().node
    shapes = [[d.size for d in node.attr["_output_shapes"].list.shape[0].dim] for node in nodes]
    assert [(n.name, n.op, n.input, shape) for n, shape in zip(nodes, shapes, strict=True)] == [
        ("input", "Input", [], [-1, 1, 28, 28]),
        ("stem", "Conv2d", ["input"], [-1, 2, 24, 24]),
        ("block", "Conv2d", ["stem"], [-1, 2, 24, 24]),
        ("block_2", "Conv2d", ["block"], [-1, 2, 24, 24]),
        ("add", "add", ["block_2", "stem"], [-1, 2, 24, 24]),
        ("max_pool2d", "max_pool2d", ["add"], [-1, 2, 6, 6]),
        ("head/0_Flatten", "Flatten", ["max_pool2d"], [-1, 72]),
        ("head/1_Linear", "Linear", ["head/0_Flatten"], [-1, 10]),
        ("scores", "Output", ["head/1_Linear"], [-1, 10]),
    ]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_is_one_node_between_the_input_and_the_scores(train, capsys):
    run = train(torch.jit.script(Residual()), limit=20)
    nodes = EventAccumulator(str(run.folder)).Reload().Graph().node
    assert [(n.op, n.input) for n in nodes[1:]] == [
        ("Residual", ["input"]),
        ("Output", ["forward"]),
    ]
    assert "lacks" not in capsys.readouterr().err


def test_a_graph_that_cannot_be_drawn_does_not_end_the_run(train, monkeypatch, capsys):
    monkeypatch.setattr("lenet.training.callbacks.dashboard.graph_of", lambda _: 1 / 0)
    assert train(limit=20).metrics["epochs"] == 1
    assert "The dashboard lacks the graph: ZeroDivisionError" in capsys.readouterr().err
