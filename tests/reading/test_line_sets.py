import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from lenet import LenetError
from lenet.data.dataset import Samples, digests
from lenet.models import LINE_CLASSES
from lenet.reading.line_sets import Composed, Synthetic, holds_lines, open_lines

NOTHING = torch.empty(0, dtype=torch.int64)
SIGNS = "0123456789.,-e+"


@pytest.fixture
def written(mnist):
    """A picture of so many digits, in a square if asked."""
    digits = iter(mnist.test.pictures[:, 0, :, 4:-4].numpy())

    def picture(count, square=False):
        line = np.hstack([next(digits) for _ in range(count)])
        margin = max(0, line.shape[1] - 20) // 2 if square else 0
        return Image.fromarray(255 - np.pad(line, [(margin, margin), (4, 4)]))

    return picture


def listed(folder, samples):
    folder.mkdir(parents=True)
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "label"])
        for number, (picture, label) in enumerate(samples):
            picture.save(folder / f"{number}.png")
            table.writerow([f"{number}.png", label])
    return folder


def texts(lines):
    return sorted("".join(SIGNS[c] for c in text) for text in lines.texts())


def test_texts_stay_as_they_are_written(tmp_path, written):
    labels = ["007", "7", "7.0", "7,000", "-0", "1e+3", "", "1 2"]
    listed(tmp_path / "set/train", [(written(3), label) for label in labels])
    listed(tmp_path / "set/test", [(written(3), label) for label in ("0.50", "9")])
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    lines = open_lines(archive, None, None)
    assert texts(lines.to_learn(100, 0, SIGNS)[0]) == sorted([*labels[:-1], "12"])
    assert texts(lines.to_test(NOTHING, False, SIGNS)) == ["0.50", "9"]
    assert set(lines.classes) == set("01237.,-e+")
    assert [note.split()[0] for note in lines.dataset.notes] == ["Empty", "Spaces"]


def test_arrays_and_torch_datasets_may_hold_lines(tmp_path, written):
    pairs = [(written(3), f"{number}.0") for number in range(5)]
    np.savez(tmp_path / "a.npz", x=np.stack([p for p, _ in pairs]), y=[t for _, t in pairs])
    for data in (pairs, tmp_path / "a.npz"):
        lines = open_lines(data, None, None)
        assert texts(lines.to_test(NOTHING, True, SIGNS)) == [text for _, text in pairs]


@pytest.mark.parametrize(
    ("labels", "digits", "square", "are_lines"),
    [
        (["0", "1"] * 10, 1, False, False),
        (["10", "36"] * 10, 1, False, False),
        (["plus", "times"] * 10, 1, False, False),
        (["10", "36"] * 10, 2, False, True),
        (["10", "36"] * 10, 2, True, True),
        (["yes", "not"] * 10, 3, False, True),
        ([str(number) for number in range(20)], 1, False, True),
    ],
)
def test_texts_are_told_from_the_names_of_classes(
    tmp_path, written, labels, digits, square, are_lines
):
    folder = listed(tmp_path / "set", [(written(digits, square), label) for label in labels])
    assert holds_lines(folder, None) == are_lines


def test_the_splits_of_labelled_lines_share_none(written):
    lines = open_lines([(written(2), f"{n:02}") for n in range(20)], None, None)
    parts = [*map(texts, (*lines.to_learn(100, 0.25, SIGNS), lines.to_test(NOTHING, False, SIGNS)))]
    assert list(map(len, parts)) == [12, 4, 4]
    assert len({text for part in parts for text in part}) == 20


def test_a_missing_label_is_named_by_its_row(tmp_path, written):
    folder = listed(tmp_path / "set", [(written(2), label) for label in ("12", "NaN", "34")])
    with pytest.raises(LenetError, match="row 3: the label is missing"):
        open_lines(folder, None, None)


def test_composed_lines_take_their_characters_from_their_own_split(mnist, monkeypatch):
    monkeypatch.setattr("lenet.reading.line_sets.TEST_LINES", 10)
    train, validation, test = (
        Samples(mnist.train.pictures[n::3][:9], torch.full((9,), n)) for n in range(3)
    )
    names = ("one", "two", "three")
    lines = Composed(replace(mnist, classes=names, train=train, validation=validation, test=test))
    parts = (*lines.to_learn(20, 0.5, names), lines.to_test(NOTHING, False, names))
    assert [{c for text in part.texts() for c in text} for part in parts] == [{0}, {1}, {2}]
    with pytest.raises(LenetError, match="is a training sample"):
        lines.to_test(digests(test.pictures), False, names)


def test_lines_with_letters_are_added_for_a_network_that_would_forget_them(written):
    lines = open_lines([(written(2), f"{n:02}") for n in range(20)], None, None)
    train = lines.to_learn(100, 0, LINE_CLASSES)[0]
    texts = lines.with_non_characters(train, 0.5, LINE_CLASSES).texts()
    assert texts[:16] == train.texts()
    assert [LINE_CLASSES.index("?") in text for text in texts[16:]] == [True] * 8
    assert lines.with_non_characters(train, 0.5, lines.classes) is train


def test_synthetic_lines_never_repeat_between_blocks_or_splits(monkeypatch):
    monkeypatch.setattr("lenet.reading.line_sets.TEST_LINES", 5)
    monkeypatch.setattr("lenet.reading.line_sets.BLOCK", 2)

    def strips():
        lines, classes = Synthetic(), LINE_CLASSES
        parts = (*lines.to_learn(7, 0.5, classes), lines.to_test(NOTHING, False, classes))
        return [strip.tobytes() for part in parts for strip in part.pictures]

    first = strips()
    assert len(set(first)) == 7 + 4 + 5
    assert first == strips()
