"""Data as pandas, spreadsheets and hasty scripts leave them."""

from dataclasses import replace

import numpy as np
import openpyxl
import pytest
import torch
from PIL import Image

from lenet.data.dataset import joined
from lenet.data.sources import open_dataset
from lenet.data.splits import ids_of, unseen


def save(path, rows, header=()):
    lines = [header, *rows] if header else rows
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


def test_the_names_of_pictures_and_labels_may_differ_in_more(tmp_path, digits, holds):
    save(tmp_path / "csvTrainImages 40x784.csv", digits.pictures.flatten(1).tolist())
    save(tmp_path / "csvTrainLabel 40x1.csv", digits.labels[:, None].tolist())
    assert holds(open_dataset(tmp_path), digits)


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


def test_seen_samples_outlast_a_change_of_precision(tmp_path, digits):
    x = digits.pictures / 80 - 0.4
    x[0] *= 1.3
    np.savez(tmp_path / "a.npz", x=x[:30], y=digits.labels[:30])
    np.savez(tmp_path / "b.npz", x=x[1:].double(), y=digits.labels[1:])
    assert len(unseen(everything(tmp_path / "b.npz"), ids_of(everything(tmp_path / "a.npz")))) == 10


def test_seen_photographs_outlast_a_change_of_size(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (4, 6, 6, 3), np.uint8)
    for number, pixels in enumerate(noise):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        Image.fromarray(pixels).resize((40 + 2 * number, 40)).save(folder / f"{number}.png")
    before = everything(tmp_path)
    (tmp_path / "a/0.png").unlink()
    (tmp_path / "b/1.png").unlink()
    after = everything(tmp_path)
    assert before.pictures.shape[1:] != after.pictures.shape[1:]
    assert not len(unseen(after, ids_of(before)))


def test_seen_rows_are_known_as_files(tmp_path, digits, write_csv, write_pictures):
    table = write_csv(tmp_path / "a.csv", digits[:30])
    write_pictures(tmp_path / "files", digits)
    assert len(unseen(everything(tmp_path / "files"), ids_of(everything(table)))) == 10
