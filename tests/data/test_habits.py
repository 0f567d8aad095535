"""Data as pandas, spreadsheets and hasty scripts leave them."""

from dataclasses import replace

import numpy as np
import openpyxl
import pytest
import torch
from PIL import Image

from lenet.data.dataset import joined
from lenet.data.seen import identities, unseen
from lenet.data.sources import open_dataset


def save(path, rows, header=()):
    lines = [header] * bool(header) + list(rows)
    path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    return path


def everything(source):
    dataset = open_dataset(source)
    return joined(dataset.train, dataset.test)


def test_a_label_column_called_0_after_the_pixels(tmp_path, digits, holds):
    rows = np.column_stack([digits.pictures.flatten(1), digits.labels])
    assert holds(open_dataset(save(tmp_path / "a.csv", rows, [*range(784), 0])), digits)


def test_names_that_give_the_column_first(tmp_path, digits, holds):
    header = ["label", *(f"x{x}_y{y}" for y in range(28) for x in range(28))]
    rows = np.column_stack([digits.labels, digits.pictures.flatten(1)])
    assert holds(open_dataset(save(tmp_path / "a.csv", rows, header)), digits)


@pytest.mark.parametrize("header", [[], ["0"], ["label"], ["", "label"]])
def test_labels_in_a_file_of_their_own(tmp_path, digits, holds, refusal, header):
    for split, own in {"train": digits[:30], "eval": digits[30:]}.items():
        save(tmp_path / f"X_{split}.csv", own.pictures.flatten(1).tolist())
        rows = [[n, y][-max(1, len(header)) :] for n, y in enumerate(own.labels.tolist())]
        save(tmp_path / f"y_{split}.csv", rows, header)
    dataset = open_dataset(tmp_path)
    assert holds(dataset, digits[:30], digits[30:])
    assert not any("Left out" in note for note in dataset.notes)
    save(tmp_path / "y_eval.csv", [[1]] * 11)
    assert "10 pictures but y_eval.csv has 11 labels" in refusal(tmp_path)


def test_ids_and_gaps_are_no_classes(tmp_path, digits, write_csv, refusal):
    write_csv(tmp_path / "train.csv", digits)
    write_csv(tmp_path / "test.csv", replace(digits, labels=torch.arange(40)))
    assert "such as '10', are not among" in refusal(tmp_path)
    gaps = replace(digits, labels=digits.labels.index_fill(0, torch.arange(4, 9), -1))
    assert "row 5: the label is missing" in refusal(write_csv(tmp_path / "a.csv", gaps))
    signs = write_csv(tmp_path / "a.csv", replace(digits, labels=digits.labels % 3 - 1))
    assert set(open_dataset(signs).classes) == {"-1", "0", "1"}


def test_a_second_line_in_a_cell_makes_no_class(tmp_path, refusal):
    book = openpyxl.Workbook()
    for label in ["cat", "dog"] * 10 + ["dog\nI think"]:
        book.active.append([label, *[0, 255, 0, 0] * 4])
    book.save(tmp_path / "a.xlsx")
    assert "row 21: the label" in refusal(tmp_path / "a.xlsx")


def test_ids_that_lost_their_zeros(tmp_path, digits, write_pictures, holds):
    write_pictures(tmp_path, digits, "pictures/{number:03}.png")
    save(tmp_path / "a.csv", enumerate(digits.labels.tolist()), ["id", "label"])
    assert holds(open_dataset(tmp_path), digits)


def test_pictures_are_no_litter(tmp_path, digits, write_pictures, holds):
    write_pictures(tmp_path, digits, "{label}/license_plate{number}.png")
    assert holds(open_dataset(tmp_path), digits)


@pytest.mark.parametrize("change", [lambda x: x / 255 / 255, lambda x: 255 - x.repeat(3, axis=1)])
def test_divided_twice_or_grey_in_colour(tmp_path, digits, holds, change):
    np.savez(tmp_path / "a.npz", x=change(digits.pictures.numpy()), y=digits.labels)
    assert holds(open_dataset(tmp_path / "a.npz"), digits)


def test_rows_on_two_scales(tmp_path, digits, refusal):
    pictures = digits.pictures.float()
    pictures[35:] /= 255
    np.savez(tmp_path / "a.npz", x=pictures, y=digits.labels)
    assert "row 36: its pixels run from 0 to 1" in refusal(tmp_path / "a.npz")


def test_standardised_splits_share_a_scale(tmp_path, digits):
    x = digits.pictures / 80 - 0.4
    x[0] *= 1.3
    y = digits.labels
    np.savez(tmp_path / "a.npz", x_train=x, y_train=y, x_test=x[1:], y_test=y[1:])
    dataset = open_dataset(tmp_path / "a.npz")
    assert torch.equal(dataset.train.pictures[1:], dataset.test.pictures)


def test_tight_crops_and_small_things_on_black_are_characters(tmp_path, mnist):
    some = mnist.test[torch.isin(mnist.test.labels, torch.tensor([3, 8]))][:100]
    crops, blocks = some.pictures[..., 5:23, 5:23], torch.zeros(100, 28, 28, dtype=torch.uint8)
    blocks[:, 2:26, 4:24] = 200
    for pictures in (crops, 255 - crops, blocks):
        np.savez(tmp_path / "a.npz", x=pictures, y=some.labels)
        dataset = open_dataset(tmp_path / "a.npz")
        assert (dataset.characters, dataset.train.pictures[:, 0, 0, 0].median()) == (True, 0)


def test_seen_samples_outlast_a_change_of_scale(tmp_path, digits):
    x = digits.pictures / 80 - 0.4
    x[0] *= 1.3
    np.savez(tmp_path / "a.npz", x=x[:30], y=digits.labels[:30])
    np.savez(tmp_path / "b.npz", x=x[1:].double(), y=digits.labels[1:])
    assert (
        len(unseen(everything(tmp_path / "b.npz"), identities(everything(tmp_path / "a.npz"))))
        == 10
    )


def test_seen_photographs_outlast_a_change_of_size(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (4, 6, 6, 3), np.uint8)
    for number, pixels in enumerate(noise):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        Image.fromarray(pixels).resize((40 + number, 40)).save(folder / f"{number}.png")
    before = everything(tmp_path)
    (tmp_path / "a/0.png").unlink()
    after = everything(tmp_path)
    assert before.pictures.shape[1:] != after.pictures.shape[1:]
    assert not len(unseen(after, identities(before)))


@pytest.mark.parametrize("crop", [slice(0, 28), slice(2, 26)])
def test_seen_rows_are_known_as_files(tmp_path, digits, write_csv, write_pictures, crop):
    light = replace(digits, pictures=digits.pictures[..., crop, crop])
    dark = replace(light, pictures=255 - light.pictures)
    table = write_csv(tmp_path / "a.csv", (light if crop.start == 0 else dark)[:30])
    write_pictures(tmp_path / "files", dark)
    assert len(unseen(everything(tmp_path / "files"), identities(everything(table)))) == 10
