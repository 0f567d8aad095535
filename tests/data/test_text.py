import gzip
from dataclasses import replace

import numpy as np
import pytest
import torch

from lenet.data.readers import table_files
from lenet.data.readers.assembly import read_rows
from lenet.data.readers.labels import class_names
from lenet.data.sources import open_dataset
from lenet.errors import LenetError

PIXELS = [f"pixel{n}" for n in range(784)]
KAGGLE = ["label", *PIXELS]


def read_table(path, label_column=None):
    (part,) = read_rows(path, label_column)
    labels = part.labels and class_names(part.labels)
    return replace(part, pictures=torch.from_numpy(part.pictures), labels=labels)


@pytest.fixture
def some(mnist):
    return mnist.train[100:105]


@pytest.fixture
def rows(some, monkeypatch):
    monkeypatch.setattr(table_files, "BLOCK", 24_000)
    return [[str(int(s.labels)), *map(str, s.pictures.flatten().tolist())] for s in some]


def text(rows, between=",", end="\n"):
    return "".join(between.join(row) + end for row in rows)


def each(rows, change):
    return [[row[0], *(change(int(cell)) for cell in row[1:])] for row in rows]


FORMS = {
    "headerless": text,
    "kaggle": lambda rows: text([KAGGLE, *rows]),
    "excel": lambda rows: "\ufeff" + text([KAGGLE, *rows], ";", "\r\n"),
    "mark without header": lambda rows: "\ufeff" + text(rows),
    "tabs": lambda rows: text(rows, "\t"),
    "old mac": lambda rows: text(rows, end="\r"),
    "quotes": lambda rows: text([[f'"{cell}"' for cell in row] for row in [KAGGLE, *rows]]),
    "spaces": lambda rows: text([KAGGLE, *rows], ", "),
    "titles": lambda rows: "sep=,\nMy digits,,,\n\n" + text([KAGGLE, *rows]),
    "empty rows and columns": lambda rows: text([*rows[:2], [""] * 785, *rows[2:]], end=",,\n"),
    "label last": lambda rows: text([[*row[1:], row[0]] for row in [["class", *PIXELS], *rows]]),
    "columns reversed": lambda rows: text([row[::-1] for row in [KAGGLE, *rows]]),
    "row numbers": lambda rows: text([["", *KAGGLE], *([str(n), *r] for n, r in enumerate(rows))]),
    "numbered header": lambda rows: text([[str(n) for n in range(785)], *rows]),
    "rows by columns": lambda rows: text(
        [["label", *(f"{y}x{x}" for y in range(1, 29) for x in range(1, 29))], *rows]
    ),
    "savetxt": lambda rows: text([[f"{int(cell):.18e}" for cell in row] for row in rows]),
    "decimal commas": lambda rows: text([[f"{cell},0" for cell in row] for row in rows], ";"),
    "aligned": lambda rows: text([[cell.rjust(4) for cell in row] for row in rows], " "),
    "label last without header": lambda rows: text([[*row[1:], row[0]] for row in rows]),
    "label last, numbered": lambda rows: text(
        [[f"V{n}" for n in range(785)], *([*row[1:], row[0]] for row in rows)]
    ),
    "one-hot labels last": lambda rows: text(
        [[*row[1:], *("01"[row[0] == str(n)] for n in range(10))] for row in rows], " "
    ),
    "joined files": lambda rows: text([KAGGLE, *rows[:2], KAGGLE, *rows[2:]]),
    "remarks": lambda rows: text([[*KAGGLE, "remark"], [*rows[0], '"a, b"'], *rows[1:]]),
    "a quoted line break": lambda rows: text(
        [[*KAGGLE, '"my\nremark"'], [*rows[0], '"a,\n\n""b"""'], [*rows[1], '5" wide'], *rows[2:]]
    ),
    "pixels in one column": lambda rows: text(
        [["emotion", "pixels", "Usage"], *([r[0], " ".join(r[1:]), "Training"] for r in rows)]
    ),
    "a list in one column": lambda rows: text([[f'"[{", ".join(r[1:])}]"', r[0]] for r in rows]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(tmp_path, some, rows, form):
    (tmp_path / "a.csv").write_bytes(FORMS[form](rows).encode())
    found = read_table(tmp_path / "a.csv")
    assert (found.pictures.dtype, found.pictures.equal(some.pictures)) == (torch.uint8, True)
    assert found.labels == [row[0] for row in rows]


@pytest.mark.parametrize("header", [[], [PIXELS], [[str(n) for n in range(784)]]])
def test_the_unlabelled_form(tmp_path, some, rows, header, refusal):
    (tmp_path / "a.csv").write_text(text(header + [row[1:] for row in rows]))
    found = read_table(tmp_path / "a.csv")
    assert torch.equal(found.pictures, some.pictures)
    assert found.labels is None
    assert "no label column" in refusal(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda value: 255 - value, torch.uint8),
        (lambda value: value // 16, torch.uint8),
        (lambda value: value - 128, torch.int32),
        (lambda value: value * 257, torch.int32),
        (lambda value: 1e9 + value / 7, torch.float64),
    ],
)
def test_values_stay_as_they_are_written(tmp_path, some, rows, change, kind):
    (tmp_path / "a.csv").write_text(text(each(rows, lambda value: str(change(value)))))
    found = read_table(tmp_path / "a.csv").pictures
    assert (found.dtype, found.double().equal(change(some.pictures.double()))) == (kind, True)


def test_a_table_is_known_by_its_content(tmp_path, mnist, holds):
    """As the digits of the UCI repository and of the Elements of Statistical Learning are named."""
    train, test = mnist.train[:40], mnist.test[:9]
    for samples, uci, esl in ((train, "tra", "train"), (test, "tes", "test")):
        y, x = samples.labels, samples.pictures.flatten(1)
        for name in ("uci", "esl"):
            (tmp_path / name).mkdir(exist_ok=True)
        np.savetxt(tmp_path / f"uci/optdigits.{uci}", np.column_stack([x, y]), "%d", ",")
        np.savetxt(tmp_path / f"esl/zip.{esl}.gz", np.column_stack([y, x]), "%.4f", newline=" \n")
    (tmp_path / "uci/optdigits.names").write_text("1. Title: Optical Recognition")
    assert holds(open_dataset(tmp_path / "uci"), train, test)
    assert holds(open_dataset(tmp_path / "esl"), train, test)


def test_labels_are_any_text_and_the_file_may_be_compressed(tmp_path, rows):
    labels = ['"a, b"', "#", "é", "007", "７"]
    content = text([[label, *row[1:]] for label, row in zip(labels, rows, strict=True)])
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(content.encode()))
    assert read_table(tmp_path / "a.csv.gz").labels == ["a, b", "#", "é", "007", "7"]


@pytest.mark.parametrize("index", [0, 3])
@pytest.mark.parametrize("cell", ["", "abc", "nan", "inf", "#DIV/0!"])
def test_a_bad_pixel_is_named_by_row_and_column(tmp_path, rows, index, cell):
    rows[index][40] = cell
    (tmp_path / "a.csv").write_text("\n" + text(rows))
    with pytest.raises(LenetError, match=f"a.csv, row {index + 2}: column 41 holds '{cell}'"):
        read_table(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: [*rows[:4], rows[4][:300]], "row 5: column 301 holds ''"),
        (lambda rows: [*rows[:2], [*rows[2], "0"]], "row 3: it ends at column 786"),
        (lambda rows: [*rows[:3], ["", *rows[3][1:]]], "row 4: the label is missing"),
        (lambda rows: [rows[0][:5], *rows], "row 1: too few columns"),
        (lambda rows: [row[:700] for row in rows], "700 columns make no square picture"),
        (lambda rows: [["who", "what", *PIXELS], ["1", *rows[0]]], "both 'who' and 'what'"),
        (lambda rows: [rows[0], ['"7', *rows[1][1:]]], "row 2: a quotation mark is unclosed"),
        (
            lambda rows: [["1", " ".join(r[n:])] for n, r in zip((1, 1, 2), rows, strict=False)],
            "row 3: its pic",
        ),
        (lambda rows: [KAGGLE], "no row of pixels"),
        (lambda rows: [], "no row of pixels"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, rows, refusal, change, cause):
    (tmp_path / "a.csv").write_text(text(change(rows)))
    assert cause in refusal(tmp_path / "a.csv")


def test_another_encoding_is_refused(tmp_path, rows, refusal):
    (tmp_path / "a.csv").write_text(text(rows), "utf-16")
    assert "save it as CSV UTF-8" in refusal(tmp_path / "a.csv")


def test_a_fifth_of_each_class_is_held_out(tmp_path, write_csv, mnist):
    samples = mnist.train[:106]
    samples = type(samples)(samples.pictures, torch.tensor([2] * 50 + [10] * 53 + [3] * 2 + [4]))
    dataset = open_dataset(str(write_csv(tmp_path / "a.csv", samples)))
    assert dataset.classes == ("2", "3", "4", "10")
    assert dataset.train.labels.bincount().tolist() == [40, 1, 1, 42]
    assert dataset.test.labels.bincount().tolist() == [10, 1, 0, 11]
    assert (dataset.held_out, dataset.notes) == (True, ())
    assert len(dataset.train[:10].labels.unique()) > 1  # what --limit would keep
    both = torch.cat([dataset.train.pictures, dataset.test.pictures])
    assert len(both.unique(dim=0)) == 106
    assert torch.equal(open_dataset(dataset.source).test.pictures, dataset.test.pictures)


def test_a_folder_with_a_training_and_a_test_file(tmp_path, write_csv, mnist):
    write_csv(tmp_path / "fashion-mnist_train.csv", mnist.train[100:130])
    write_csv(tmp_path / "fashion-mnist_test.csv", mnist.test[:7])
    (tmp_path / "runs" / "default").mkdir(parents=True)  # as training in that folder leaves it
    dataset = open_dataset(str(tmp_path))
    assert (len(dataset.train), len(dataset.test), dataset.classes[1]) == (30, 7, "Trouser")


def save(path, *columns, header=""):
    np.savetxt(path, np.column_stack(columns), "%s", ",", header=header, comments="")
    return path


@pytest.mark.parametrize("last", [False, True])
def test_the_label_is_told_from_a_noisy_corner(tmp_path, mnist, last):
    some = mnist.train[100:220]
    noisy = some.pictures.flatten(1).clamp(max=250) + torch.randint(4, (120, 784)).byte()
    columns = (noisy, some.labels) if last else (some.labels, noisy)
    found = read_table(save(tmp_path / "a.csv", *columns))
    assert found.labels == list(map(str, some.labels.tolist()))
    assert torch.equal(found.pictures.flatten(1), noisy)


def test_a_label_that_looks_like_the_corner_has_to_be_named(tmp_path, refusal):
    values = torch.randint(4, (100, 17))
    path = save(tmp_path / "a.csv", values)
    assert "give label_column='first' or label_column='last'" in refusal(path)
    for wanted, column in (("first", 0), ("last", 16), ("5", 4)):
        assert read_table(path, wanted).labels == list(map(str, values[:, column].tolist()))


def test_a_label_column_is_chosen_by_name(tmp_path, digits, holds, refusal):
    header = ",".join(["who", "what", *PIXELS])
    columns = torch.arange(40) % 2, digits.labels, digits.pictures.flatten(1)
    path = save(tmp_path / "a.csv", *columns, header=header)
    assert holds(open_dataset(path, label_column="what"), digits)
    assert "no column 'wat'; give label_column='who'" in refusal(path, label_column="wat")
    assert "leave out label_column=" in refusal("mnist", label_column="what")


def test_a_column_of_splits_is_obeyed(tmp_path, digits, holds):
    splits = ["Training"] * 30 + ["val"] * 4 + ["PublicTest"] * 6
    columns = digits.labels, digits.pictures.flatten(1), splits
    path = save(tmp_path / "a.csv", *columns, header=",".join([*KAGGLE, "Usage"]))
    assert holds(open_dataset(path), digits[:30], digits[30:34], digits[34:])


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)], ids=["planes", "pixel by pixel"])
def test_colour_rows_keep_their_channels(tmp_path, digits, order):
    tinted = (digits.pictures * torch.tensor([1, 0.5, 0.2])[:, None, None]).byte()
    path = save(tmp_path / "a.csv", digits.labels, tinted.permute(order).flatten(1))
    assert torch.equal(read_table(path).pictures, tinted)


def test_a_header_may_give_a_shape_that_is_not_square(tmp_path, digits):
    narrow = digits.pictures[..., 4:24]
    header = ",".join(["label", *(f"{y}x{x}" for y in range(28) for x in range(20))])
    path = save(tmp_path / "a.csv", digits.labels, narrow.flatten(1), header=header)
    assert torch.equal(read_table(path).pictures, narrow)


NUMBERS, WORDS = ["0", "1", "2"], ["cat", "dog", "horse"]


@pytest.mark.parametrize(
    ("usual", "junk"),
    [
        *((NUMBERS, junk) for junk in ("NaN", "?", "-", "about 2", "1.5", "-1", "9999", "Total")),
        *(
            (WORDS, junk)
            for junk in ("nan", "N/A", "#REF!", "CAT", "cat.", "Total", "\x1b[1mdog", "a\tb")
        ),
    ],
)
def test_a_stray_label_is_no_class(tmp_path, refusal, usual, junk):
    labels = usual * 10
    labels[7] = junk
    path = save(tmp_path / "a.csv", labels, torch.randint(100, 256, (30, 16)))
    assert "a.csv, row 8: the label" in refusal(path)


@pytest.mark.parametrize(
    "classes", ["0123456789-+", "aA?", ("na", "ni", "nu"), ("-1", "1"), ("Alpha", "alpha", "none")]
)
def test_unusual_classes_are_classes(tmp_path, classes):
    path = save(tmp_path / "a.csv", [*classes] * 3, torch.randint(100, 256, (3 * len(classes), 16)))
    assert set(open_dataset(path).classes) == set(classes)


def test_a_sign_is_no_slip(tmp_path):
    labels = ["100"] * 20 + ["-100", "-200", "200"] * 5
    path = save(tmp_path / "a.csv", labels, torch.randint(100, 256, (35, 16)))
    assert len(open_dataset(path, label_column="first").classes) == 4


def test_row_numbers_are_no_classes(tmp_path, digits, refusal):
    path = save(tmp_path / "a.csv", range(40), digits.pictures.flatten(1))
    assert "as if those were row numbers" in refusal(path)


def test_class_names_cannot_steer_the_terminal(tmp_path):
    path = save(tmp_path / "a.csv", ["\x1b[2Ja", "b"] * 3, torch.randint(256, (6, 16)))
    assert open_dataset(path).classes == ("\\x1b[2Ja", "b")
