"""Every address is replaced by that of a server on this computer."""

import bz2
import contextlib
import hashlib
import pickle
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from scipy.io import savemat
from torchvision.datasets import CIFAR10

from lenet.data.dataset import NAMES
from lenet.data.readers import downloads
from lenet.data.sources import open_dataset


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        is_first = len(self.server.asked) == 1
        if self.server.mood == "silent" or (self.server.mood == "stalls once" and is_first):
            self.server.closing.wait()
        else:
            super().do_GET()

    def copyfile(self, source, target):
        target.write(source.read(20 if self.server.mood == "hangs up" else -1))

    def handle_one_request(self):
        with contextlib.suppress(ConnectionError):  # the client may have given up
            super().handle_one_request()

    def log_message(self, *_):
        pass


@pytest.fixture
def some(mnist):
    return mnist.train[100:130]


def in_colour(samples):
    tinted = (samples.pictures * torch.tensor([1, 0.5, 0.2])[:, None, None]).byte()
    return torch.nn.functional.pad(tinted, (2,) * 4)


def write_cifar(folder, samples, monkeypatch):
    folder.mkdir()
    for listing, name in (("train_list", "data_batch_1"), ("test_list", "test_batch")):
        batch = {"data": in_colour(samples).flatten(1).numpy(), "labels": samples.labels.tolist()}
        (folder / name).write_bytes(content := pickle.dumps(batch))
        monkeypatch.setattr(CIFAR10, listing, [[name, hashlib.md5(content).hexdigest()]])
    (folder / "batches.meta").touch()


@pytest.fixture
def server(tmp_path, monkeypatch, write_pair, write_idx, some):
    """Serves a small stand-in for every file, under its real name and in its real format."""
    served = tmp_path / "served"
    for part in ("train", "t10k"):
        write_pair(served, part, some.pictures, some.labels, suffix=".gz")
    for part, usps in (("train", "usps.bz2"), ("test", "usps.t.bz2")):
        write_idx(served / f"qmnist-{part}-images-idx3-ubyte.gz", some.pictures)
        facts = torch.column_stack([some.labels, torch.full((30, 7), 4000)])
        write_idx(served / f"qmnist-{part}-labels-idx2-int.gz", facts, ">i4")
        for split in ("byclass", "digits"):
            stem = f"emnist-{split}-{part}"
            write_pair(tmp_path / "gzip", stem, some.pictures.mT, some.labels, suffix=".gz")
        pixels = " ".join(f"{n}:-1" for n in range(1, 257))
        lines = "".join(f"{label + 1} {pixels}\n" for label in some.labels.tolist())
        (served / usps).write_bytes(bz2.compress(lines.encode()))
        arrays = {
            "X": in_colour(some).permute(2, 3, 1, 0),
            "y": (some.labels[:, None] - 1) % 10 + 1,
        }
        savemat(served / f"{part}_32x32.mat", {name: a.numpy() for name, a in arrays.items()})
    shutil.make_archive(served / "gzip", "zip", tmp_path, "gzip")
    write_cifar(tmp_path / "batches", some, monkeypatch)
    shutil.make_archive(served / "cifar-10-python", "gztar", tmp_path, "batches")

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=served))
    server.asked, server.mood, server.closing = [], "well", threading.Event()
    local = {
        name: {
            f"http://127.0.0.1:{server.server_port}/{file}": hashlib.md5(
                (served / file).read_bytes()
            ).hexdigest()
            for file in (url.rpartition("/")[2] for url in downloads.downloads_of(name))
        }
        for name in NAMES[1:]
    }
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(downloads, "downloads_of", local.get)
    monkeypatch.setattr(downloads, "cache_folder", lambda name: tmp_path / "cache" / name)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("name", "last"),
    [
        ("fashion-mnist", "Ankle boot"),
        ("kmnist", "wo"),
        ("emnist", "z"),
        ("qmnist", "9"),
        ("usps", "9"),
        ("cifar10", "truck"),
        ("svhn", "9"),
    ],
)
def test_each_is_fetched_once(server, some, name, last, capsys):
    dataset = open_dataset(name)
    assert (dataset.source, dataset.classes[-1], dataset.held_out) == (name, last, False)
    assert torch.equal(dataset.test.labels, some.labels)
    pictures = in_colour(some) if name in ("cifar10", "svhn") else some.pictures
    assert name == "usps" or torch.equal(dataset.train.pictures, pictures)
    assert not any("Left out" in note for note in dataset.notes)
    assert capsys.readouterr().out == ""
    server.asked.clear()
    assert len(open_dataset(name).train) == 30
    assert len(open_dataset(str(downloads.cache_folder(name))).train) == 30
    assert not server.asked


@pytest.mark.parametrize(
    ("mood", "cause"), [("hangs up", "incomplete"), ("silent", "nothing arrived")]
)
def test_a_broken_download_leaves_nothing_behind(server, refusal, monkeypatch, mood, cause):
    server.mood = mood
    with monkeypatch.context() as patch:
        patch.setattr(downloads, "PATIENCE", 0.1 if mood == "silent" else 60)
        assert cause in refusal("kmnist")
    assert not list(downloads.cache_folder("kmnist").iterdir())
    server.mood = "well"
    assert len(open_dataset("kmnist").train) == 30


def test_a_stall_is_tried_again(server, monkeypatch):
    server.mood = "stalls once"
    monkeypatch.setattr(downloads, "PATIENCE", 0.3)
    assert len(open_dataset("kmnist").train) == 30


def test_a_server_that_is_out_of_reach_says_how_to_go_on(server, refusal):
    server.shutdown()
    server.server_close()
    message = refusal("fashion-mnist")
    assert "refused" in message
    assert "give data=... the folder of a copy" in message


def test_a_missing_file_says_how_to_go_on(server, refusal, tmp_path):
    (tmp_path / "served/usps.bz2").unlink()
    err = refusal("usps")
    assert "could not download" in err
    assert f"put that file in {downloads.cache_folder('usps')}, or give data=" in err


@pytest.mark.parametrize(
    ("name", "file"), [("kmnist", "t10k-images-idx3-ubyte.gz"), ("usps", "usps.bz2")]
)
def test_a_damaged_file_is_named_and_fetched_again(server, refusal, name, file):
    open_dataset(name)
    path = downloads.cache_folder(name) / file
    path.write_bytes(path.read_bytes()[:50])
    server.mood = "hangs up"
    assert f"{path} is damaged" in refusal(name)
    server.mood, server.asked = "well", []
    assert len(open_dataset(name).test) == 30
    assert set(server.asked) == {f"/{file}"}


def test_emnist_is_mended_from_its_archive(server):
    open_dataset("emnist")
    for path in downloads.cache_folder("emnist").glob("*-test-*"):
        path.unlink()
    server.asked.clear()
    assert len(open_dataset("emnist").test) == 30
    assert not server.asked


def test_only_the_published_pickles_are_opened(tmp_path, some, monkeypatch, refusal):
    write_cifar(tmp_path / "copy", some, monkeypatch)
    assert len(open_dataset(tmp_path / "copy").test) == 30
    (tmp_path / "copy/test_batch").write_bytes(b"cos\nmkdir\n(V%b\ntR." % bytes(tmp_path / "ran"))
    assert "not the published CIFAR-10" in refusal(tmp_path / "copy")
    assert not (tmp_path / "ran").exists()
