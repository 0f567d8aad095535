import io
import socket
import sys

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torch.testing import assert_close
from werkzeug.serving import BaseWSGIServer

import lenet
from lenet import exercises, models
from lenet.explorer.app import UPLOAD_LIMIT, create_app
from lenet.explorer.subject import open_subject
from lenet.scoring import penalties_of


@pytest.fixture
def client(app):
    return app.test_client()


def png(picture):
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()


def test_an_upload_is_read_and_the_target_is_the_answer_unless_chosen(client, mnist, unpack):
    seven = png(
        ImageOps.invert(Image.fromarray(mnist.test.pictures[0, 0].numpy())).resize((200, 200))
    )
    found = unpack(client.post("/api/picture", data=seven))
    assert (found["ranking"][0], found["target"], found["blank"]) == (7, 7, False)
    other = unpack(client.post("/api/picture?target=0", data=seven))
    assert other["target"] == other["layers"][-1]["δ"].argmax() == 0
    assert other["loss"] > found["loss"]


def test_a_blank_page_has_no_ink(client, unpack):
    assert unpack(client.post("/api/picture", data=png(Image.new("L", (99, 99), 255))))["blank"]


def test_a_stroke_from_edge_to_edge_of_the_pad_is_ink(client, unpack):
    pad = torch.zeros(84, 84, dtype=torch.uint8)
    assert unpack(client.post("/api/drawing", data=pad.numpy().tobytes()))["blank"]
    pad[:, 10:16] = 255
    found = unpack(client.post("/api/drawing", data=pad.numpy().tobytes()))
    assert (found["ranking"][0], found["blank"]) == (1, False)
    assert (found["picture"][0] < 255).any(1).sum() == round(28 * lenet.load().extent)


@pytest.mark.parametrize("size", [0, 99, 281**2])
def test_a_drawing_is_a_small_square(client, size):
    response = client.post("/api/drawing", data=bytes(size))
    assert (response.status_code, "square" in response.json["error"]) == (400, True)


def test_the_mistakes_are_the_networks(client, mnist, unpack):
    first = mnist.test[:2000]
    wrong = (penalties_of(lenet.load(), first.pictures).argmin(1) != first.labels).nonzero()[:, 0]
    test_set = client.get("/api/test-set").json
    assert test_set["size"] == 10_000
    assert [i for i in test_set["mistakes"] if i < 2000] == wrong.tolist()
    found = unpack(client.get(f"/api/sample?index={wrong[0]}"))
    assert found["target"] == found["label"] == first.labels[wrong[0]] != found["ranking"][0]
    assert torch.equal(255 - found["picture"][:1].byte(), first.pictures[wrong[0]])


def test_data_with_other_classes_is_not_browsed(saved):
    response = (
        create_app(open_subject(saved(models.LeNet5("ab")))).test_client().get("/api/test-set")
    )
    assert (response.status_code, "classes" in response.json["error"]) == (400, True)


def test_other_data_is_matched_to_the_network_as_in_eval(tmp_path, mnist, unpack):
    some = mnist.test[(mnist.test.labels == 3) | (mnist.test.labels == 8)][:50]
    rows = torch.column_stack([some.labels, some.pictures[..., 3:25, 3:25].flatten(1)]).tolist()
    for name in ("train.csv", "test.csv"):
        (tmp_path / name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    client = create_app(open_subject(None, data=str(tmp_path))).test_client()
    found = unpack(client.get("/api/sample?index=0"))
    assert found["label"] == some.labels[0]
    assert (found["picture"][0, :3] == 255).all()  # the margin that the file lacks
    assert len(client.get("/api/test-set").json["mistakes"]) < 10


class Small(torch.nn.Sequential):
    def __init__(self, channels=1):
        super().__init__(torch.nn.Conv2d(channels, 2, 7, 7), torch.nn.Flatten())
        self.append(torch.nn.Linear(32, 10))


class SmallInColour(Small):
    def __init__(self):
        super().__init__(3)


def noise(x, channels):
    return torch.randint(256, (len(x), channels, 28, 28), dtype=torch.uint8)


# The data made of MNIST's pictures, their network, and whether the pad shows their negative.
KINDS = {
    "dark ink": (lambda x: 255 - x, Small, False),
    "floats": (lambda x: (x - 33.0) / 78, Small, True),
    "grey photos": (lambda x: noise(x, 1), Small, False),
    "colour": (lambda x: noise(x, 3), SmallInColour, False),
}


@pytest.mark.parametrize(("change", "build", "is_negative"), KINDS.values(), ids=KINDS)
def test_a_sample_gets_the_runs_own_answer(mnist, tmp_path, unpack, change, build, is_negative):
    x, y = change(mnist.test.pictures[:120]).numpy(), mnist.test.labels[:120].numpy()
    np.savez(tmp_path / "a.npz", x_train=x[20:], y_train=y[20:], x_test=x[:20], y_test=y[:20])
    model, folder = build(), tmp_path / "run"
    run = lenet.train(model, tmp_path / "a.npz", out=folder, epochs=1, device="cpu", plain=True)
    moved = (tmp_path / "a.npz").rename(tmp_path / "b.npz")
    subject = open_subject(folder, str(moved), f"{__file__}:{build.__name__}")
    client, first = create_app(subject).test_client(), torch.from_numpy(x[0])
    assert len(client.get("/api/test-set").json["mistakes"]) == round(
        20 * run.metrics["test_error"]
    )

    found = unpack(client.get("/api/sample?index=0"))
    scores = model(first[None] if first.is_floating_point() else first[None] / 255)
    assert_close(found["layers"][-1]["a"], scores[0])
    likeness = torch.corrcoef(torch.stack([found["picture"][0], first[0]]).flatten(1))[0, 1]
    assert likeness.item() == pytest.approx(-1 if is_negative else 1, abs=1e-3)

    pad = torch.zeros(84, 84, dtype=torch.uint8).index_fill(1, torch.arange(36, 48), 255)
    drawing = unpack(client.post("/api/drawing", data=pad.numpy().tobytes()))["picture"]
    assert drawing[0, 14, 14] < drawing[0, 14, 0]  # dark on light, as it was drawn


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("sample?index=10000", "index must be a whole number from 0 to 9999"),
        ("sample?index=-1", "index must be"),
        ("sample?index=0&target=10", "target must be a whole number from 0 to 9"),
        ("sample?index=0&target=three", "target must be"),
        ("convolution?size=99999&kernel=3&stride=1&padding=0&seed=0", "size must be"),
        ("convolution?size=4&kernel=3&stride=0&padding=0&seed=0", "stride must be"),
        ("convolution?size=2&kernel=5&stride=1&padding=0&seed=0", "does not fit"),
    ],
)
def test_a_bad_setting_is_named(client, path, cause):
    response = client.get(f"/api/{path}")
    assert response.status_code == 400
    assert cause in response.json["error"]


@pytest.mark.parametrize(
    ("size", "status", "cause"),
    [(0, 400, "no picture"), (100, 400, "no picture"), (UPLOAD_LIMIT + 1, 413, "than 20 MB")],
)
def test_a_bad_upload_is_refused(client, size, status, cause):
    response = client.post("/api/picture", data=bytes(size))
    assert response.status_code == status
    assert cause in response.json["error"]


@pytest.mark.parametrize("path", ["/", "/static/main.js", "/api/network"])
def test_only_requests_addressed_to_localhost_are_answered(client, path):
    # The test client calls the app directly: these names are only headers.
    statuses = {"localhost:1998": 200, "127.0.0.1:80": 200, "localhost.invalid": 400}
    for host, status in statuses.items():
        with client.get(path, headers={"Host": host}) as response:
            assert response.status_code == status
            assert "default-src 'self'" in response.headers["Content-Security-Policy"]


def test_another_site_may_link_to_the_page_but_not_use_it(client):
    elsewhere = {"Sec-Fetch-Site": "cross-site"}
    with client.get("/", headers=elsewhere) as response:
        assert response.status_code == 200
    assert client.post("/api/picture", headers=elsewhere).status_code == 403


def test_the_command_listens_on_loopback_and_prints_the_address(cli, monkeypatch):
    bound = []

    def serve(server):
        bound.append(server.socket.getsockname())
        server.server_close()

    monkeypatch.setattr(BaseWSGIServer, "serve_forever", serve)
    status, out, _ = cli("explore", "--port", "0", "--no-browser")
    [(host, port)] = bound
    assert (status, host, out) == (0, "127.0.0.1", f"http://127.0.0.1:{port}/\n")


def test_the_page_says_which_exercises_it_runs(cli, monkeypatch, tmp_path, unpack):
    exercises.write(tmp_path, solved=True, steps=[5, 18])
    exercises.write(tmp_path)
    notes = []

    def serve(server):
        client = server.app.test_client()
        notes.append(unpack(client.get("/api/network"))["note"])
        for stride in (1, 2):
            address = f"/api/convolution?size=4&kernel=3&stride={stride}&padding=0&seed=0"
            notes.append(client.get(address).json["whose"])
        layers = unpack(client.post("/api/drawing", data=bytes(4)))["layers"]
        assert all(layer["δ"].isfinite().all() for layer in layers)
        server.server_close()

    monkeypatch.setattr(BaseWSGIServer, "serve_forever", serve)
    assert cli("explore", "--layers", tmp_path, "--port", "0", "--no-browser")[0] == 0
    assert "04_squash.py" in notes[0].partition("Still blank")[2]
    assert "Steps in use: 18_rbf_map_loss.py. " in notes[0]
    assert "stride" not in notes[0]
    assert "your 05_convolution_one_map.py" in notes[1]
    assert "08_convolution_stride.py is still blank" in notes[2]


def refusal(outcome):
    status, out, err = outcome
    assert (status, out, err.count("\n")) == (1, "", 1)
    return err


def test_a_port_in_use_gets_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is in use" in refusal(cli("explore", "--port", port))


def test_a_missing_flask_gets_one_line(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "flask", None)
    assert "pip install flask" in refusal(cli("explore"))


def test_a_network_that_reads_lines_gets_one_line(cli, saved):
    assert "reads whole lines" in refusal(cli("explore", saved(models.SweptLeNet5())))


def test_an_unexpected_exception_is_given_as_it_is(client, edit):
    edit("return F.conv2d(x, w, b,", "return F.conv(x, w, b,")
    error = client.get("/api/sample?index=0").json["error"]
    assert error.startswith("AttributeError")
    assert error.endswith("of convolution.py")
