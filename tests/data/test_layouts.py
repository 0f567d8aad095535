"""Folders and archives of several files, and pictures that a table names."""

import re
import shutil
import unicodedata
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet
from scipy.io import savemat

from lenet.data.sources import open_dataset


def write_list(path, names, samples, header="file,label\n", form="{},{}\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(header + "".join(map(form.format, names, samples.labels.tolist())))


def test_validation_serves_as_test_if_there_is_no_other(tmp_path, digits, write_csv, holds):
    write_csv(tmp_path / "train.csv", digits[:30])
    write_csv(tmp_path / "valid.csv", digits[30:])
    dataset = open_dataset(tmp_path)
    assert holds(dataset, digits[:30], digits[30:], digits[30:])
    assert "no test split" in dataset.notes[0]
    write_csv(tmp_path / "myTest.csv", digits[:5])
    assert holds(open_dataset(tmp_path), digits[:30], digits[30:], digits[:5])


@pytest.mark.parametrize("other", ["latest_backup.csv", "contest.csv", "old/constraints.csv"])
def test_another_file_is_named_and_is_no_split(tmp_path, digits, write_csv, holds, other):
    write_csv(tmp_path / "train.csv", digits)
    write_csv(tmp_path / other, digits[:9])
    dataset = open_dataset(tmp_path)
    assert holds(dataset, digits)
    assert dataset.notes[0].endswith(str(tmp_path / other))


@pytest.mark.parametrize("names", [("a.csv", "b.csv"), ("train.csv", "train_old.csv")])
def test_two_files_for_one_split_are_refused(tmp_path, digits, write_csv, refusal, names):
    for name in names:
        write_csv(tmp_path / name, digits[:5])
    assert f"both {names[0]} and {names[1]}" in refusal(tmp_path)


def test_a_test_file_never_stands_in_for_a_bad_training_file(tmp_path, digits, write_csv, refusal):
    write_csv(tmp_path / "test.csv", digits)
    (tmp_path / "train.csv").write_text("1,2\n", "utf-16")
    assert "train.csv is not a table in UTF-8" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("file,label\n", "{}.png,{}\n"),
        ("", "{}.png {}\n"),
        ("My digits\n\ndigit;writer;path\n", "{1};a;C:\\old\\images\\{0}.png\n"),
        ("id,label\n", "{},{}\n"),
    ],
)
def test_listed_pictures(tmp_path, digits, write_pictures, holds, header, form):
    write_pictures(tmp_path / "images", digits, "{number}.png")
    write_list(tmp_path / "labels.csv", range(40), digits, header, form)
    assert holds(open_dataset(tmp_path), digits)
    assert holds(open_dataset(tmp_path / "labels.csv"), digits)


def test_a_competition(tmp_path, digits, write_pictures, holds):
    names = write_pictures(tmp_path / "train", digits, "{number}.png")
    write_list(tmp_path / "train.csv", names, digits)
    names = write_pictures(tmp_path / "test", digits[30:], "{number}.png")  # the same names
    write_list(tmp_path / "sample_submission.csv", names, digits[:10])
    dataset = open_dataset(tmp_path)
    assert holds(dataset, digits)
    assert dataset.notes[0].endswith("and 10 more")
    write_list(tmp_path / "test.csv", names, digits[30:])
    assert holds(open_dataset(tmp_path), digits, digits[30:])


def test_one_list_for_the_folders_of_two_splits(tmp_path, digits, write_pictures, holds):
    names = write_pictures(tmp_path, digits[:30], "train/{number}.png")
    names += write_pictures(tmp_path, digits[30:], "test/{number}.png")
    write_list(tmp_path / "labels.csv", names, digits)
    assert holds(open_dataset(tmp_path), digits[:30], digits[30:])


def test_a_list_may_compose_a_name_that_the_disk_keeps_decomposed(
    tmp_path, digits, write_pictures, holds
):
    names = write_pictures(tmp_path, digits, unicodedata.normalize("NFD", "é/é{number}.png"))
    write_list(tmp_path / "a.csv", [unicodedata.normalize("NFC", name) for name in names], digits)
    assert holds(open_dataset(tmp_path), digits)


def test_a_listed_picture_that_is_missing(tmp_path, digits, write_pictures, refusal):
    write_list(tmp_path / "a.csv", write_pictures(tmp_path, digits[:5], "{number}.png"), digits)
    (tmp_path / "3.png").unlink()
    assert "a.csv, row 5: there is no picture '3.png'" in refusal(tmp_path)


def test_a_list_that_contradicts_the_folders(tmp_path, digits, write_pictures, holds, refusal):
    names = write_pictures(tmp_path, digits)
    pens = "".join(f"{name},{'ab'[n % 2]}\n" for n, name in enumerate(names))
    (tmp_path / "pens.csv").write_text("file,pen\n" + pens)
    assert "give label_column='pen' or label_column='folder'" in refusal(tmp_path)
    assert holds(open_dataset(tmp_path, label_column="folder"), digits)
    assert open_dataset(tmp_path, label_column="pen").classes == ("a", "b")


def test_kaggles_archive(tmp_path, digits, write_csv, holds):
    write_csv(tmp_path / "in/train.csv", digits)
    np.savetxt(tmp_path / "in/test.csv", digits.pictures[:5].flatten(1), "%d", ",")
    path = shutil.make_archive(tmp_path / "kaggle", "zip", tmp_path / "in")
    dataset = open_dataset(path)
    assert holds(dataset, digits)
    assert dataset.notes == (f"Left out, as it has no labels: {tmp_path / 'kaggle.zip/test.csv'}",)
    assert dataset.source == path


def test_an_archive_may_have_utf_8_names_without_saying_so(tmp_path, digits, write_pictures):
    write_pictures(tmp_path / "in", digits[:20], "XX{label}/{number}.png")
    shutil.make_archive(tmp_path / "a", "zip", tmp_path / "in")
    content = (path := tmp_path / "a.zip").read_bytes()
    path.write_bytes(re.sub(rb"XX(?=\d/)", "é".encode(), content))
    assert open_dataset(path).classes[0] == "é0"


def test_names_in_an_old_code_page_get_a_note(tmp_path, digits, write_pictures):
    write_pictures(tmp_path / "in", digits[:20], "XX{label}/{number}.png")
    shutil.make_archive(tmp_path / "a", "zip", tmp_path / "in")
    content = (path := tmp_path / "a.zip").read_bytes()
    assert open_dataset(path).notes == ()
    japanese = "表".encode("shift-jis")  # ends in a backslash
    path.write_bytes(re.sub(rb"XX(?=\d/)", lambda _: japanese, content))
    dataset = open_dataset(path)
    assert (dataset.classes[0], "old code page" in dataset.notes[0]) == ("ò\\0", True)


@pytest.mark.parametrize("is_listed", [False, True])
def test_an_archive_keeps_names_that_no_disk_may(tmp_path, digits, is_listed):
    folders = ["A", "a", "x" * 300]
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for n, picture in enumerate(digits.pictures[:6, 0].numpy()):
            with archive.open(f"{folders[n % 3]}/{n // 3}.png", "w") as file:
                Image.fromarray(picture).save(file, "PNG")
        if is_listed:
            rows = [f"{folders[n % 3]}/{n // 3}.png,{folders[n % 3]}" for n in range(6)]
            archive.writestr("labels.csv", "\n".join(["file,label", *rows]))
    dataset = open_dataset(tmp_path / "a.zip")
    assert dataset.classes == tuple(folders)
    for samples in (dataset.train, dataset.test):
        for picture, label in zip(samples.pictures, samples.labels, strict=True):
            assert any(map(picture.equal, digits.pictures[label:6:3]))


def test_an_archive_may_hold_any_format(tmp_path, digits, holds, write_pair):
    x, y = digits.pictures[:, 0].numpy(), digits.labels.numpy()
    for name in ("npy", "npz", "mat", "parquet"):
        (tmp_path / name).mkdir()
    write_pair(tmp_path / "idx/raw", "train", x, y, suffix=".gz")
    np.save(tmp_path / "npy/x.npy", x)
    np.save(tmp_path / "npy/y.npy", y)
    np.savez(tmp_path / "npz/a.npz", x=x, y=y)
    savemat(tmp_path / "mat/a.mat", {"x": x, "y": y})
    parquet.write_table(pa.table({"x": x.tolist(), "y": y}), tmp_path / "parquet/a.parquet")
    for folder in list(tmp_path.iterdir()):
        assert holds(open_dataset(shutil.make_archive(folder, "zip", folder)), digits)


def test_an_archive_within_an_archive(tmp_path, digits, write_pictures, holds):
    names = write_pictures(tmp_path / "pictures", digits, "{number}.png")
    write_list(tmp_path / "in/labels.csv", names, digits)
    shutil.make_archive(tmp_path / "in/pictures", "zip", tmp_path / "pictures")
    path = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "in")
    assert holds(open_dataset(path), digits)


def test_nothing_of_an_archive_is_written(tmp_path, refusal):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("../../../x.txt", "..\\..\\..\\y.txt", str(tmp_path / "z.txt")):
            archive.writestr(name, "text")
    assert f"{tmp_path / 'a.zip'} holds no" in refusal(tmp_path / "a.zip")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.zip"]
