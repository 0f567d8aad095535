import numpy as np
import pytest
from PIL import Image

from lenet.data.sources import open_dataset
from lenet.pictures import character, open_picture


@pytest.fixture
def folder(tmp_path, draw_class):
    for name, shape in (("shape 10", "ring"), ("shape 9", "peak"), ("ü", "cup")):
        draw_class(tmp_path / name, shape, 5)
    return tmp_path


def test_subfolders_are_classes_and_pictures_are_prepared_as_for_predict(folder):
    (folder / ".ipynb_checkpoints").mkdir()
    (folder / "empty").mkdir()
    for litter in ("ü/._0.png", "ü/Thumbs.db", "labels.csv", ".ipynb_checkpoints/0.png"):
        (folder / litter).write_text("litter")
    dataset = open_dataset(str(folder))
    assert dataset.classes == ("shape 9", "shape 10", "ü")
    assert (len(dataset.train), len(dataset.test), dataset.held_out) == (12, 3, True)
    assert len(dataset.train[:5].labels.unique()) > 1
    cups = [character(open_picture(path)) for path in (folder / "ü").glob("[0-9]*")]
    for picture in dataset.train.pictures[dataset.train.labels == 2]:
        assert any(np.array_equal(picture, cup) for cup in cups)


def test_train_and_test_subfolders_are_the_split(tmp_path, draw_class):
    draw_class(tmp_path / "train/a", "ring", 2)
    draw_class(tmp_path / "train/b", "cup", 2)
    draw_class(tmp_path / "Test/b", "cup", 3)
    dataset = open_dataset(str(tmp_path))
    assert (dataset.classes, dataset.notes) == (("a", "b"), ())
    assert dataset.test.labels.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("train", "test"),
    [("training_set", "test_set"), ("trainImages", "valid"), ("zip/train", "zip/test")],
)
def test_other_layouts_are_not_taken_for_two_classes(tmp_path, draw_class, train, test):
    for split, count in ((train, 2), (test, 1)):
        draw_class(tmp_path / split / "a", "ring", count)
        draw_class(tmp_path / split / "b", "cup", count)
    dataset = open_dataset(str(tmp_path))
    assert (dataset.classes, len(dataset.train), len(dataset.test)) == (("a", "b"), 4, 2)


def test_other_folders_beside_train_are_no_classes(tmp_path, draw_class):
    draw_class(tmp_path / "train/a", "ring", 2)
    draw_class(tmp_path / "train/b", "cup", 2)
    draw_class(tmp_path / "unsorted", "cup", 2)
    (tmp_path / "runs/default").mkdir(parents=True)
    assert open_dataset(str(tmp_path)).classes == ("a", "b")


def test_a_spare_split_is_named(tmp_path, draw_class):
    for split in ("train", "val", "test"):
        draw_class(tmp_path / split / "a", "ring", 1)
    (note,) = open_dataset(str(tmp_path)).notes
    assert note.endswith(str(tmp_path / "val"))


def test_a_class_in_another_format_is_named(folder):
    (folder / "lost").mkdir()
    Image.new("L", (40, 40)).save(folder / "lost/0.pgm")
    assert open_dataset(str(folder)).notes[0].endswith(str(folder / "lost"))


def test_a_class_may_be_called_train(tmp_path, draw_class):
    draw_class(tmp_path / "train", "ring", 2)
    draw_class(tmp_path / "bus", "cup", 2)
    assert open_dataset(str(tmp_path)).classes == ("bus", "train")


def test_a_blank_picture_is_left_out_and_named(folder):
    Image.new("L", (40, 40), 255).save(folder / "ü/blank.png")
    dataset = open_dataset(str(folder))
    assert len(dataset.train) + len(dataset.test) == 15
    assert "blank.png" in dataset.notes[0]


def test_a_damaged_picture_is_named(folder, refusal):
    (folder / "ü/broken.png").write_bytes((folder / "ü/0.png").read_bytes()[:60])
    assert "broken.png is damaged" in refusal(folder)
