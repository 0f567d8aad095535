"""NumPy's files, Parquet, workbooks and torch's Datasets, and the limits on all formats."""

import gzip
import io
import json
import struct
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
import torch
from PIL import Image
from pyarrow import parquet
from scipy.io import savemat
from torch.utils.data import Subset, TensorDataset

from lenet.data import dataset as limits
from lenet.data.dataset import Samples
from lenet.data.sources import open_dataset

ARRAYS = {
    "keras": lambda x, y: (x[:, 0], y),
    "channels last, one of n": lambda x, y: (x.transpose(0, 2, 3, 1), np.eye(10)[y]),
    "flat, labels in a column": lambda x, y: (x.reshape(len(x), -1).astype(int), y[:, None] * 1.0),
    "names": lambda x, y: (x, y.astype(str)),
}


@pytest.mark.parametrize("form", ARRAYS)
def test_npz(tmp_path, digits, holds, form):
    x, y = ARRAYS[form](digits.pictures.numpy(), digits.labels.numpy())
    np.savez(tmp_path / "a.npz", x_train=x[:30], y_train=y[:30], x_test=x[30:], y_test=y[30:])
    assert holds(open_dataset(tmp_path / "a.npz"), digits[:30], digits[30:])
    np.savez_compressed(tmp_path / "b.npz", x, y)
    assert holds(open_dataset(tmp_path / "b.npz"), digits)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: 255 - x,
        lambda x: x.view(np.int8),
        lambda x: x.astype(np.uint16) * 200,
        lambda x: (x / 2.55).astype(np.float32),
        lambda x: 1e12 + x / 3,
    ],
)
def test_arrays_keep_their_values(tmp_path, digits, change):
    x, y = change(digits.pictures.numpy()), digits.labels
    np.savez(tmp_path / "femnist_digits.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    assert np.array_equal(open_dataset(tmp_path / "femnist_digits.npz").test.pictures, x)


MATLAB = {
    "rows": lambda x, y: {"X": x.reshape(len(x), -1), "y": y[:, None]},
    "columns": lambda x, y: {"data": x.reshape(len(x), -1).T, "label": y[None] * 1.0},
    "pages": lambda x, y: {"images": x.transpose(1, 2, 0), "labels": y},
    "cells": lambda x, y: {"Data": np.fromiter(x, object)[:, None], "labels": y},
    "struct": lambda x, y: {"set": {"train": {"images": x, "labels": y, "writers": y + 50}}},
}


@pytest.mark.parametrize("form", MATLAB)
def test_matlab(tmp_path, digits, holds, form):
    savemat(tmp_path / "a.mat", MATLAB[form](digits.pictures[:, 0].numpy(), digits.labels.numpy()))
    assert holds(open_dataset((tmp_path / "a.mat").rename(tmp_path / "download")), digits)


@pytest.mark.parametrize(("form", "flat"), [("rows", "X'"), ("columns", "data")])
@pytest.mark.parametrize("version", ["4", "5"])
def test_flat_pictures_of_matlab_say_how_they_were_read(
    tmp_path, digits, holds, form, flat, version
):
    x, y = digits.pictures[:, 0].numpy(), digits.labels.numpy()
    savemat(tmp_path / "a.mat", MATLAB[form](x, y * 1.0), format=version)
    dataset = open_dataset(tmp_path / "a.mat")
    assert holds(dataset, digits)
    assert dataset.notes[0].startswith("Read row by row")
    assert dataset.notes[0].endswith(f"reshape({flat}, 28, 28, [])")


def test_the_advised_reshape_gives_the_pictures_of_matlabs_columns(tmp_path, digits, holds):
    flat = np.stack([picture.ravel("F") for picture in digits.pictures[:, 0].numpy()])
    savemat(tmp_path / "a.mat", {"X": flat.T.reshape(28, 28, -1, order="F"), "y": digits.labels})
    dataset = open_dataset(tmp_path / "a.mat")
    assert (holds(dataset, digits), dataset.notes) == (True, ())


def element(kind, content):
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def categorical(name):
    """As MATLAB saves an object: its flags, three names, and an array that refers to its data."""
    opaque, numbers = (element(6, struct.pack("<II", kind, 0)) for kind in (17, 13))
    reference = numbers + element(5, struct.pack("<ii", 1, 1)) + element(1, b"")
    names = b"".join(element(1, text) for text in (name, b"MCOS", b"categorical"))
    return element(14, opaque + names + element(14, reference + element(6, bytes(4))))


@pytest.mark.parametrize(
    "change",
    [
        lambda content: content + categorical(b"y"),
        lambda content: content[:124] + b"\0\2IM" + bytes(400),  # version 7.3
        lambda content: b"# Created by Octave 9.2.0\n# name: y\n# type: scalar\n1\n" * 4,
    ],
)
def test_a_sound_matlab_file_that_cannot_be_read_is_not_damaged(tmp_path, digits, refusal, change):
    savemat(path := tmp_path / "a.mat", {"X": digits.pictures.numpy()})
    content = path.read_bytes()
    path.write_bytes(change(content))
    assert refusal(path).endswith("save plain arrays, with -v7")
    path.write_bytes(content[:5000])
    assert "truncated or damaged" in refusal(path)


def test_arrays_of_no_split_are_not_trained_on(tmp_path, digits, holds):
    x, y = digits.pictures, digits.labels
    np.savez(tmp_path / "a.npz", x_train=x[:30], y_train=y[:30], x_extra=x[30:], y_extra=y[30:])
    dataset = open_dataset(tmp_path / "a.npz")
    assert holds(dataset, digits[:30])
    assert dataset.notes[0].endswith("x_extra")


def test_arrays_in_files_of_their_own(tmp_path, digits, holds):
    for split, samples in (("train", digits[:30]), ("test", digits[30:])):
        np.save(tmp_path / f"X_{split}.npy", samples.pictures)
        np.save(tmp_path / f"y_{split}.npy", samples.labels)
    dataset = open_dataset(tmp_path)
    assert holds(dataset, digits[:30], digits[30:])
    assert dataset.notes == ()


def test_colour_arrays_keep_their_channels_and_their_classes_order(tmp_path):
    x = torch.randint(256, (4, 6, 9, 3)).byte()
    np.savez(tmp_path / "a.npz", images=x, labels=[0, 1, 1, 0], classes=["dog", "cat"])
    dataset = open_dataset(tmp_path / "a.npz")
    assert dataset.classes == ("dog", "cat")
    assert dataset.train.pictures.shape == (2, 3, 6, 9)
    assert all(
        (x == picture.permute(1, 2, 0)).all((1, 2, 3)).any() for picture in dataset.train.pictures
    )


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"y": np.array([{}, {}])}, "Python objects"),
        ({"y": [1, 2, 3]}, "2 pictures but 3 labels"),
        ({"a": [1, 2], "b": [3, 4]}, "could be a or b; say which with label_column="),
        ({"y": [1, np.nan]}, "row 2: the label is missing"),
        ({"y": [1, 2], "z": np.zeros((2, 4, 4))}, "both 'x' and 'z'"),
    ],
)
def test_bad_arrays(tmp_path, refusal, arrays, cause):
    np.savez(tmp_path / "a.npz", x=np.zeros((2, 4, 4)), **arrays)
    assert cause in refusal(tmp_path / "a.npz")


def png(picture):
    Image.fromarray(picture[0].numpy()).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write_shard(path, samples, labelled=True):
    """The classes are listed backwards, so that a reader which ignores the list is wrong."""
    features = {"label": {"names": list("9876543210"), "_type": "ClassLabel"}}
    table = pa.table(
        {
            "image": [{"bytes": png(picture), "path": None} for picture in samples.pictures],
            "label": (9 - samples.labels).numpy() if labelled else [-1] * len(samples),
        },
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    path.parent.mkdir(exist_ok=True)
    parquet.write_table(table, path)


def test_hugging_faces_shards(tmp_path, digits, holds):
    write_shard(tmp_path / "data/train-00000-of-00002.parquet", digits[:20])
    write_shard(tmp_path / "data/validation-00000-of-00001.parquet", digits[30:])
    write_shard(tmp_path / "data/test-00000-of-00001.parquet", digits[:5], labelled=False)
    assert "Only 1 of the 2 shards" in open_dataset(tmp_path).notes[0]
    write_shard(tmp_path / "data/train-00001-of-00002.parquet", digits[20:30])
    dataset = open_dataset(tmp_path)
    assert holds(dataset, digits[:30], digits[30:], digits[30:])
    assert dataset.classes == tuple("9876543210")


COLUMNS = {
    "pixels": lambda x: {f"pixel{n}": column for n, column in enumerate(x.flatten(1).T.numpy())},
    "lists": lambda x: {"image": x.flatten(1).tolist()},
    "nested lists": lambda x: {"image": x[:, 0].tolist()},
    "files": lambda x: {"image": list(map(png, x))},
}


@pytest.mark.parametrize("form", COLUMNS)
def test_parquet(tmp_path, digits, holds, refusal, form):
    columns, labels = COLUMNS[form](digits.pictures), digits.labels.tolist()
    parquet.write_table(pa.table(columns | {"digit": labels}), path := tmp_path / "a.parquet")
    assert holds(open_dataset(path), digits)
    parquet.write_table(pa.table(columns | {"digit": [*labels[:-1], None]}), path)
    assert "row 40: the label is missing" in refusal(path)


def test_a_workbook(tmp_path, digits, holds):
    small = Samples(digits.pictures[..., ::3, ::3], digits.labels)
    book = openpyxl.Workbook()
    book.active.append(["Written with a pen"])
    for name, samples in (("Train", small[:30]), ("Test", small[30:])):
        sheet = book.create_sheet(name)
        sheet.append([*(f"pixel {n}" for n in range(100)), "the\nanswer"])
        for sample in samples:
            sheet.append([*sample.pictures.flatten().tolist(), float(sample.labels)])
    book.save(tmp_path / "a.xlsx")
    assert holds(open_dataset(tmp_path / "a.xlsx"), small[:30], small[30:])


@pytest.mark.parametrize("name", ["a.npz", "a.npy", "a.parquet", "a.xlsx", "a.zip", "a.mat"])
def test_a_damaged_file_is_called_that(tmp_path, refusal, name):
    (tmp_path / name).write_text("<html>Not found</html>")
    assert "damaged" in refusal(tmp_path / name)


def write_large(path):
    zeros = np.zeros((2000, 28, 28), np.uint8)
    match path.name:
        case "a.npz":
            np.savez_compressed(path, zeros)
        case "a.zip" | "a.xlsx":
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("a.csv", zeros.tobytes())
        case "lists.parquet":
            lists = pa.FixedSizeListArray.from_arrays(zeros.ravel(), 784)
            parquet.write_table(pa.table({"image": lists}), path)
        case "files.parquet":
            parquet.write_table(pa.table({"image": [bytes(784)] * 2000}), path)
        case "a.csv.gz":
            path.write_bytes(gzip.compress(2000 * (784 * b"0," + b"1\n")))


@pytest.mark.parametrize(
    "name", ["a.npz", "a.zip", "a.xlsx", "lists.parquet", "files.parquet", "a.csv.gz"]
)
def test_what_unpacks_to_too_much_is_refused(tmp_path, refusal, monkeypatch, name):
    monkeypatch.setattr(limits, "MOST_BYTES", 500_000)
    write_large(tmp_path / name)
    assert "unpacks to" in refusal(tmp_path / name)


def test_a_large_gzip_is_refused_from_its_beginning(tmp_path, refusal, monkeypatch):
    monkeypatch.setattr(limits, "MOST_BYTES", 10**7)
    rows = gzip.compress(900 * (784 * b"0," + b"1\n"))
    (tmp_path / "a.csv.gz").write_bytes(rows + bytes(10**8 // 3))  # only the beginning is rows
    assert "unpacks to" in refusal(tmp_path / "a.csv.gz")


@pytest.mark.parametrize(("count", "cause"), [(5_000_000, "characters"), (400_000, "columns")])
def test_an_endless_line_is_refused(tmp_path, refusal, count, cause):
    (tmp_path / "a.csv").write_text("0," * count)
    assert f"0,000 {cause}" in refusal(tmp_path / "a.csv")


def test_the_byte_limit_is_a_third_of_a_limit_on_memory(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("resource"), "getrlimit", lambda _: (3000, 3000))
    assert limits.byte_limit() == 1000


ITEMS = {
    "tensors": lambda x, y: (x, y[None].float()),
    "bytes": lambda x, y: (x[0].numpy(), int(y)),
    "PIL": lambda x, y: (Image.fromarray(x[0].numpy()), str(int(y))),
}


@pytest.mark.parametrize("form", ITEMS)
def test_a_torch_dataset(digits, holds, form):
    dataset = open_dataset([ITEMS[form](s.pictures, s.labels) for s in digits])
    assert holds(dataset, digits)


def test_a_datasets_classes_name_its_labels(digits):
    data = TensorDataset(digits.pictures, 2 * (digits.labels % 2))
    assert open_dataset(data).source == "<TensorDataset, a torch Dataset>"
    data.classes = ["7 - seven", "b", "a"]
    assert open_dataset(Subset(data, range(20))).classes == ("7", "b", "a")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([], "is empty"),
        (7, "is no data set"),
        ([torch.zeros(8, 8)], "give (picture, label) pairs"),
        ([(torch.zeros(8, 8), 0.5)], "give a whole number"),
        ([(torch.zeros(7), 0)], "shape"),
        ([(torch.full((8, 8), torch.nan), 0)], "not finite"),
    ],
)
def test_a_bad_torch_dataset(refusal, data, cause):
    assert cause in refusal(data)
