import gzip
import string
import struct

import pytest
import torch

from lenet.data.measures import ink_extent
from lenet.data.sources import open_dataset

FASHION_OPENING = [9, 0, 0, 3, 0, 2, 7, 2, 5, 5, 0, 9, 5, 5, 7, 9]


@pytest.fixture
def some(mnist):
    return mnist.train[100:160]


@pytest.fixture
def folder(tmp_path, write_pair, some):
    write_pair(tmp_path / "set", "train", some.pictures, some.labels)
    write_pair(tmp_path / "set", "t10k", some.pictures[:9], some.labels[:9])
    return tmp_path / "set"


def test_mnist_is_whole(mnist):
    assert (len(mnist.train), len(mnist.test), mnist.notes) == (60_000, 10_000, ())
    assert mnist.classes == tuple(string.digits)
    assert ink_extent(mnist.train.pictures) == 20 / 28


@pytest.mark.parametrize("below", [".", "MNIST/raw"])
@pytest.mark.parametrize("joint", "-.")
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_every_spelling_loads_alike(tmp_path, write_pair, some, below, joint, suffix):
    write_pair(tmp_path / below, "train", some.pictures, some.labels, joint, suffix)
    write_pair(tmp_path / below, "t10k", some.pictures[:9], some.labels[:9], joint, suffix)
    dataset = open_dataset(str(tmp_path))
    assert torch.equal(dataset.train.pictures, some.pictures)
    assert torch.equal(dataset.train.labels, some.labels)
    assert torch.equal(dataset.test.labels, some.labels[:9])
    assert (dataset.source, dataset.held_out) == (str(tmp_path.resolve()), False)


def test_splits_may_have_their_own_subfolders(tmp_path, write_pair, some):
    write_pair(tmp_path / "train", "train", some.pictures, some.labels)
    write_pair(tmp_path / "test", "t10k", some.pictures[:9], some.labels[:9])
    assert len(open_dataset(str(tmp_path)).test) == 9


def test_a_browser_may_have_unpacked_the_archive(folder, some):
    for path in list(folder.iterdir()):
        path.rename(path.with_name(path.name + ".gz"))
    assert torch.equal(open_dataset(str(folder)).train.pictures, some.pictures)


@pytest.mark.parametrize(
    ("below", "name"),
    [("FashionMNIST/raw", "Trouser"), ("KMNIST/raw", "ki"), ("kmnist", "ki"), ("mine", "1")],
)
def test_class_names_follow_the_folder(tmp_path, write_pair, some, below, name):
    write_pair(tmp_path / below, "train", some.pictures, some.labels)
    assert open_dataset(str(tmp_path)).classes[1] == name


def test_the_labels_outrank_the_folder(tmp_path, write_pair, mnist):
    digits = mnist.train[:16]
    write_pair(tmp_path / "mnist", "train", digits.pictures, FASHION_OPENING)
    write_pair(tmp_path / "fashion-mnist", "train", digits.pictures, digits.labels)
    assert open_dataset(str(tmp_path / "mnist")).classes[9] == "Ankle boot"
    assert open_dataset(str(tmp_path / "fashion-mnist")).classes[9] == "9"


def test_two_data_sets_are_never_mixed(tmp_path, write_pair, some, refusal):
    write_pair(tmp_path / "MNIST/raw", "train", some.pictures, some.labels)
    file = write_pair(tmp_path / "KMNIST/raw", "t10k", some.pictures, some.labels)
    assert "holds 2 data sets" in refusal(tmp_path)
    assert str(file) in refusal(tmp_path)
    assert open_dataset(str(file)).classes[0] == "o"


@pytest.mark.parametrize(
    ("split", "labels", "names"),
    [
        ("byclass", [61, 10, 36], "zAa"),
        ("balanced", [46, 10, 38], "tAd"),
        ("letters", [26, 1, 2], "zab"),
    ],
)
def test_emnist_is_upright_and_named(tmp_path, write_pair, some, split, labels, names):
    for part in ("train", "test"):
        write_pair(tmp_path, f"emnist-{split}-{part}", some.pictures[:3].mT, labels)
    dataset = open_dataset(str(tmp_path))
    assert torch.equal(dataset.test.pictures, some.pictures[:3])
    assert "".join(dataset.classes[label] for label in dataset.test.labels) == names


def test_of_emnists_splits_by_class_is_the_default(tmp_path, write_pair, some):
    write_pair(tmp_path, "emnist-byclass-train", some.pictures, some.labels)
    letters = write_pair(tmp_path, "emnist-letters-train", some.pictures, some.labels + 1)
    assert len(open_dataset(str(tmp_path)).classes) == 62
    assert len(open_dataset(str(letters)).classes) == 26


def test_labels_keep_their_numbers_as_names(tmp_path, write_pair, some):
    for part in ("train", "test"):
        write_pair(tmp_path, part, some.pictures[:3], [200, 3, 7])
    dataset = open_dataset(str(tmp_path))
    assert (dataset.classes, dataset.test.labels.tolist()) == (("3", "7", "200"), [2, 0, 1])


def test_labels_may_be_one_hot(folder, write_idx, some, holds):
    write_idx(folder / "train-labels-idx1-ubyte", torch.eye(10)[some.labels])
    assert holds(open_dataset(folder), some, some[:9])


def flip_a_bit(content):
    packed = bytearray(gzip.compress(content, 0))
    packed[len(packed) // 2] ^= 1
    return packed


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: b"", "truncated"),
        (lambda content: content[:10], "truncated"),
        (lambda content: content[:-1], "truncated after 47,039"),
        (lambda content: content + b"\0", "holds more"),
        (lambda content: content[:4] + b"\xff" * 4 + content[8:], "unpacks to 3,367.3 GB"),
        (lambda content: struct.pack(">4I", 0x803, 0, 28, 28), "no samples"),
        (lambda content: struct.pack(">3I", 0x802, 120, 392) + content[16:], "array (120, 392)"),
        (lambda content: gzip.compress(content)[:-100], "truncated"),
        (flip_a_bit, "damaged"),
        (lambda content: b"<html>Not found</html>", "not an IDX file"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(folder, refusal, damage, cause):
    path = folder / "train-images-idx3-ubyte"
    path.write_bytes(damage(path.read_bytes()))
    assert cause in refusal(folder)
    assert str(path) in refusal(folder)


def test_counts_that_disagree(folder, write_idx, refusal):
    write_idx(folder / "t10k-labels-idx1-ubyte", range(8))
    assert "9 pictures but t10k-labels-idx1-ubyte has 8 labels" in refusal(folder)


def test_a_missing_partner(folder, refusal):
    (folder / "t10k-labels-idx1-ubyte").unlink()
    assert "t10k-images-idx3-ubyte" in open_dataset(folder).notes[0]
    (folder / "train-labels-idx1-ubyte").unlink()
    assert "train-images-idx3-ubyte has no label column or file" in refusal(folder)


def test_labels_of_another_set_are_never_borrowed(folder, write_pair, some, refusal):
    write_pair(folder, "other-train", some.pictures, some.labels)
    (folder / "train-labels-idx1-ubyte").unlink()
    assert "has no label" in refusal(folder / "train-images-idx3-ubyte")
    (folder / "other-train-images-idx3-ubyte").unlink()
    assert "holds labels; give the file" in refusal(folder / "other-train-labels-idx1-ubyte")


def test_a_file_and_its_unpacked_copy_are_one(folder, write_pair, some, holds):
    write_pair(folder, "train", some.pictures, some.labels, suffix=".gz")
    assert holds(open_dataset(folder), some, some[:9])


def test_sizes_that_disagree(folder, write_idx, refusal):
    write_idx(folder / "t10k-images-idx3-ubyte", torch.zeros(9, 16, 16))
    assert "differ in size" in refusal(folder)


def test_what_is_no_data_set(tmp_path, refusal):
    assert "did you mean fashion-mnist?" in refusal("fashionmnist")
    assert "the names are" in refusal(tmp_path / "absent")
    assert "holds no IDX files, tables" in refusal(tmp_path)
    (tmp_path / "a.doc").touch()
    assert "give a folder, or a CSV" in refusal(tmp_path / "a.doc")


@pytest.mark.parametrize(
    ("dtype", "change"),
    [(">f4", lambda x: x / 255), (">f8", lambda x: x / 127.5 - 1), ("u1", lambda x: 255 - x)],
)
def test_values_stay_as_they_are(folder, write_idx, some, dtype, change):
    write_idx(folder / "train-images-idx3-ubyte", change(some.pictures), dtype)
    assert torch.equal(open_dataset(folder).train.pictures.float(), change(some.pictures).float())


@pytest.mark.parametrize(
    "names",
    [
        ("X_mine_{}-idx3-ubyte.gz", "y_mine_{}-idx1-ubyte.gz"),
        ("{}_img.bin", "{}_lbl.bin"),
        ("femnist-digits-{}-images-idx3-ubyte", "femnist-digits-{}-labels-idx1-ubyte"),
    ],
)
def test_any_names_will_do(tmp_path, write_idx, some, holds, names):
    for split, samples in (("train", some), ("test", some[:9])):
        write_idx(tmp_path / names[0].format(split), samples.pictures)
        labels = write_idx(tmp_path / names[1].format(split), samples.labels)
    assert holds(open_dataset(tmp_path), some, some[:9])
    assert holds(open_dataset(labels), some, some[:9])


def test_each_file_may_have_a_folder_of_its_own_name(folder, some, holds):
    for path in list(folder.iterdir()):
        content = path.read_bytes()
        path.unlink()
        path.mkdir()
        (path / path.name).write_bytes(content)
    assert holds(open_dataset(folder), some, some[:9])
    assert holds(open_dataset(path / path.name), some, some[:9])


def test_a_validation_split(folder, write_pair, some, holds):
    write_pair(folder, "valid", some.pictures[9:12], some.labels[9:12])
    assert holds(open_dataset(folder), some, some[9:12], some[:9])
