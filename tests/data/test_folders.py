import numpy as np
import pytest
import torch
from PIL import Image

from lenet.data.picture_files import values_of
from lenet.data.sources import open_dataset


@pytest.fixture
def folder(tmp_path, draw_class):
    for name, shape in (("shape 10", "ring"), ("shape 9", "peak"), ("ü", "cup")):
        draw_class(tmp_path / name, shape, 5)
    return tmp_path


def test_subfolders_are_classes_and_pictures_are_whole(folder):
    (folder / ".ipynb_checkpoints").mkdir()
    (folder / "empty").mkdir()
    for litter in ("ü/._0.png", "ü/Thumbs.db", "labels.csv", ".ipynb_checkpoints/0.png"):
        (folder / litter).write_text("litter")
    dataset = open_dataset(str(folder))
    assert dataset.classes == ("shape 9", "shape 10", "ü")
    assert (len(dataset.train), len(dataset.test), dataset.held_out) == (12, 3, True)
    assert len(dataset.train[:5].labels.unique()) > 1
    cups = [values_of(path) for path in (folder / "ü").glob("[0-9]*")]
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


@pytest.mark.parametrize(
    "pattern",
    [
        "SPLIT/{label}/{number}.png",
        "{label}/SPLIT/{number}.pgm",
        "a/my_SPLIT/b/{label}/{number}.png",
    ],
)
def test_three_splits(tmp_path, digits, write_pictures, holds, pattern):
    splits = {"train": digits[:30], "val": digits[30:34], "test": digits[34:]}
    for name, samples in splits.items():
        write_pictures(tmp_path, samples, pattern.replace("SPLIT", name))
    assert holds(open_dataset(tmp_path), *splits.values())


@pytest.mark.parametrize("test", ["test", "test/all"])
def test_unlabelled_test_pictures_are_left_out(tmp_path, digits, write_pictures, holds, test):
    write_pictures(tmp_path / "train", digits)
    write_pictures(tmp_path / test, digits[:3], "{number}.png")
    dataset = open_dataset(tmp_path)
    assert holds(dataset, digits)
    assert "test" in dataset.notes[0].replace(str(tmp_path), "")


def test_splits_are_never_taken_for_classes(tmp_path, digits, write_pictures, refusal):
    for split in ("train", "test"):
        write_pictures(tmp_path / split, digits[:3], "{number}.png")
    assert "nothing says which class" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("pattern", "names", "level"),
    [
        ("WHO/{label}", ("writer-0", "writer-1"), None),
        ("{label}/WHO", ("hsf_0", "hsf_1"), None),
        ("WHO/{label}", ("left", "right"), "subfolder"),
        ("{label}/WHO", ("left", "right"), "folder"),
    ],
)
def test_two_levels(tmp_path, digits, write_pictures, holds, refusal, pattern, names, level):
    for name, samples in zip(names, (digits[:20], digits[20:]), strict=True):
        write_pictures(tmp_path, samples, pattern.replace("WHO", name) + "/{number}.png")
    assert holds(open_dataset(tmp_path, label_column=level), digits)
    assert not level or "label_column='folder' or label_column='subfolder'" in refusal(tmp_path)


def test_the_whole_path_may_be_the_class(tmp_path, draw_class, refusal):
    paths = ["Greek/character01", "Greek/character02", "Latin/character01"]
    for path in paths:
        draw_class(tmp_path / path, "ring", 2)
    assert "label_column='path'" in refusal(tmp_path)
    assert open_dataset(tmp_path, label_column="path").classes == tuple(paths)


def test_sixteen_bits_are_kept(tmp_path):
    for number, level in enumerate((1000, 1001, 60000, 60001)):
        (folder := tmp_path / "ab"[number // 2]).mkdir(exist_ok=True)
        Image.fromarray(np.full((8, 8), level, np.uint16)).save(folder / f"{number}.png")
    found = {int(v) for s in open_dataset(tmp_path).splits() for v in s.pictures.unique()}
    assert found == {1000, 1001, 60000, 60001}


def test_a_file_in_another_format_is_named(folder):
    (folder / "ü/lost\x07.svg").touch()
    assert open_dataset(folder).notes[0].endswith("lost\\x07.svg")


def test_each_page_of_a_tiff_is_a_sample(tmp_path, digits, holds):
    for label in range(10):
        pages = [Image.fromarray(p[0].numpy()) for p in digits.pictures[digits.labels == label]]
        (tmp_path / str(label)).mkdir()
        pages[0].save(tmp_path / f"{label}/all.tif", save_all=True, append_images=pages[1:])
    assert holds(open_dataset(tmp_path), digits)


def write_photographs(folder, sizes, mode="RGB"):
    """Patches of colour with hard edges, as things have."""
    for number, size in enumerate(sizes):
        patches = Image.fromarray(torch.randint(256, (3, 3, 3)).byte().numpy())
        (folder / "ab"[number % 2]).mkdir(exist_ok=True)
        path = folder / "ab"[number % 2] / f"{number}.png"
        patches.resize(size, Image.Resampling.NEAREST).convert(mode).save(path)


@pytest.mark.parametrize(("mode", "channels"), [("RGB", 3), ("L", 1)])
def test_photographs_are_taken_whole(tmp_path, mode, channels):
    write_photographs(tmp_path, [(36, 30)] * 8, mode)
    dataset = open_dataset(tmp_path)
    assert dataset.notes == ()
    assert dataset.train.pictures.shape == (6, channels, 30, 36)
    files = {values_of(path).tobytes() for path in tmp_path.glob("*/*")}
    assert {picture.tobytes() for picture in dataset.train.pictures.numpy()} < files


def test_photographs_of_many_sizes_get_one_bounded_size(tmp_path):
    write_photographs(tmp_path, [(600, 300), (640, 320), (700, 350), (20, 20), (800, 400)])
    dataset = open_dataset(tmp_path)
    assert dataset.train.pictures.shape[1:] == (3, 128, 256)


def test_a_class_may_be_called_train(tmp_path, draw_class):
    draw_class(tmp_path / "train", "ring", 2)
    draw_class(tmp_path / "bus", "cup", 2)
    assert open_dataset(str(tmp_path)).classes == ("bus", "train")


@pytest.mark.parametrize("folders", [["test"], ["test/a", "test/b"]])
def test_a_folder_called_test_among_classes_is_asked_about(folder, draw_class, refusal, folders):
    for name in folders:
        draw_class(folder / name, "ring", 2)
    assert "the folder test may be a class or not" in refusal(folder)
    dataset = open_dataset(folder, label_column="folder")
    assert dataset.classes == ("shape 9", "shape 10", "test", "ü")


def test_a_blank_picture_is_a_sample(folder):
    Image.new("L", (40, 40), 255).save(folder / "ü/blank.png")
    dataset = open_dataset(str(folder))
    assert len(dataset.train) + len(dataset.test) == 16


def test_a_damaged_picture_is_named(folder, refusal):
    (folder / "ü/broken.png").write_bytes((folder / "ü/0.png").read_bytes()[:60])
    assert "broken.png is damaged" in refusal(folder)
