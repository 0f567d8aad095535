import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import lenet
from lenet.data.retina import present
from lenet.export import export_onnx, exported_program
from lenet.models import NETWORKS, LeNet5, Swept
from tests.functional.parity import CLASSIFIERS


def session_of(path):
    return onnxruntime.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])


# An export takes seconds. LeNet-5 has the next test, and the layers of these are all in others.
COVERED = ("LeNet5", "LeNet4", "Perceptron", "ModernLeNet")


@pytest.mark.parametrize(
    "name",
    [*(n for n in CLASSIFIERS if n not in COVERED), "SweptLeNet5", "LineReader"],
)
@torch.no_grad()
def test_every_network_scores_alike_at_any_batch_size(tmp_path, mnist, name):
    model = NETWORKS[name](["α", 'a "b"', "c, d"])
    if name == "BoostedLeNet4":
        model.options["trained"] = 2
    export_onnx(model, tmp_path / "model.onnx")
    assert model.training  # the caller's model is left as it was
    model.eval()
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    session = session_of(tmp_path / "model.onnx")
    for batch in (1, 37):
        x = present(mnist.test.pictures[:batch], model.retina)
        if isinstance(model, Swept):  # and at any width
            x = x.repeat(1, 1, 1, 5)[..., : 131 if batch == 1 else 16]
        (scores,) = session.run(["scores"], {"input": x.numpy()})
        np.testing.assert_allclose(scores, model(x), rtol=0, atol=1e-4)
    assert (
        tuple(json.loads(session.get_modelmeta().custom_metadata_map["classes"])) == model.classes
    )


@torch.no_grad()
def test_the_file_alone_is_enough_to_read_digits(tmp_path, mnist, cli):
    path, some = tmp_path / "lenet.onnx", mnist.test[:200]
    status, out, err = cli("export", "--onnx", path)
    assert (status, err, "smallest wins" in out) == (0, "", True)
    assert str(Path(lenet.__file__).parent).encode() not in path.read_bytes()

    session = session_of(path)
    about = session.get_modelmeta().custom_metadata_map
    retina = json.loads(about["retina"])
    margin = (retina["plane"] - retina["box"]) // 2
    x = np.pad(some.pictures, [(0, 0), (0, 0), (margin, margin), (margin, margin)]) / 255
    x = (retina["background"] + x * (retina["ink"] - retina["background"])).astype(np.float32)
    (scores,) = session.run(None, {"input": x})
    assert about["winner"] == "smallest"
    assert (scores.argmin(1) == some.labels.numpy()).mean() > 0.97
    # Trained distances pass 100, where float32's own rounding reaches 1e-4 now and then.
    differences = abs(scores - lenet.load()(torch.from_numpy(x)).numpy())
    assert np.quantile(differences, 0.99) < 1e-4
    assert differences.max() < 3e-4


@torch.no_grad()
def test_torch_export_survives_saving(tmp_path):
    model, x = LeNet5(pooling="average", output="trained_rbf"), torch.randn(5, 1, 32, 32)
    torch.export.save(exported_program(model), tmp_path / "model.pt2")
    torch.testing.assert_close(torch.export.load(tmp_path / "model.pt2").module()(x), model(x))


def test_a_missing_extra_gets_one_line(tmp_path, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    status, _, err = cli("export", "--onnx", tmp_path / "lenet.onnx")
    assert (status, err.count("\n"), "pip install" in err) == (1, 1, True)


@pytest.mark.parametrize(
    ("target", "cause"),
    [(".", "is a folder"), ("absent/a.onnx", "no folder"), ("checkpoint.pt", "is no .onnx file")],
)
def test_a_bad_target_is_refused(tmp_path, cli, target, cause):
    (tmp_path / "checkpoint.pt").write_text("precious")
    status, _, err = cli("export", "--onnx", tmp_path / target)
    assert (status, cause in err) == (1, True)
    assert (tmp_path / "checkpoint.pt").read_text() == "precious"
