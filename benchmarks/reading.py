"""How well `lenet predict` reads and rejects.

    python benchmarks/reading.py [--run RUN] [--lines DIR]... [--pictures DIR]... [--fashion DIR]
    python benchmarks/reading.py --time [--lines DIR]...

Each folder needs a labels.csv with the columns file and label. --pictures compares exactly, and
lists the mistakes. --lines compares as loosely as real sets are labelled: on the digits alone if no
label has a sign, and otherwise with . and , as one and without a closing point. Everything else is
made from MNIST's test digits; --count 0 leaves that out. If RapidOCR is installed, its recogniser
reads the --lines too.
"""

import argparse
import csv
import importlib.util
import io
import re
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lenet import load, read
from lenet.data.dataset import Samples
from lenet.data.sources import open_dataset
from lenet.data.splits import unseen
from lenet.models import Network
from lenet.pictures.marks import bounds
from lenet.reading import Reading
from lenet.reading.reader import read_samples
from lenet.reading.synthetic.lines import side_by_side
from lenet.training.setup import seen_by


def compose(
    digits: Samples, length: int, touching: float, rng: np.random.Generator
) -> tuple[Image.Image, str]:
    """A number in dark ink on white. Touching neighbours' ink meets, or overlaps by a pixel."""
    chosen = rng.integers(len(digits), size=length)
    inks = [
        picture[:, bounds(picture > 0)[1]] / 255 for picture in digits.pictures.numpy()[chosen, 0]
    ]
    gaps = [-rng.integers(2) if rng.random() < touching else rng.integers(2, 8) for _ in inks[1:]]
    drops = rng.integers(-2, 3, length)
    tops = abs(drops).max() + drops
    height = 2 * abs(drops).max() + 1
    inks = [np.pad(ink, [(top, height - top), (0, 0)]) for ink, top in zip(inks, tops, strict=True)]
    line = side_by_side(inks, [0, *map(int, gaps)])
    page = (255 * (1 - np.pad(line, 8))).astype(np.uint8)
    return Image.fromarray(page), "".join(str(int(label)) for label in digits.labels[chosen])


def labelled(folder: Path) -> list[dict[str, str]]:
    with (folder / "labels.csv").open() as file:
        return list(csv.DictReader(file))


def report(name: str, right: Sequence[bool], readings: Sequence[Reading]) -> None:
    accepted = [good for good, read in zip(right, readings, strict=True) if not read.rejected]
    print(
        f"{len(right):,} {name}: {np.mean(right):.1%} right; {len(accepted) / len(right):.1%} "
        f"accepted, {accepted.count(False) / max(1, len(accepted)):.1%} of those wrong; "
        f"{sum(accepted) / max(1, sum(right)):.1%} of the right ones accepted"
    )


def lines(folder: Path, model: Network | None, every: int) -> None:
    rows = labelled(folder)[::every]
    signed, rival = not all(row["label"].isdigit() for row in rows), rapidocr()

    def loosely(text: str) -> str:
        kept = re.sub(" " if signed else r"\D", "", text)
        return kept.replace(",", ".").removesuffix(".")

    for integers in (True, False):
        if some := [row for row in rows if row["label"].isdigit() == integers]:
            readings = [read(folder / row["file"], model) for row in some]
            pairs = zip(readings, some, strict=True)
            right = [loosely(reading.text) == loosely(row["label"]) for reading, row in pairs]
            report(f"{'integers' if integers else 'with signs'} in {folder}", right, readings)
            if rival:
                right = [loosely(rival(folder / r["file"])) == loosely(r["label"]) for r in some]
                print(f"  RapidOCR: {np.mean(right):.1%} right")


def rapidocr() -> Callable[[Path], str] | None:
    """Its recogniser alone, since the pictures are cropped already."""
    if not importlib.util.find_spec("rapidocr"):
        return None
    from rapidocr import RapidOCR

    engine: Any = RapidOCR(params={"Global.log_level": "error"})
    return lambda file: "".join(engine(file, use_det=False, use_cls=False).txts or ())


def pictures(folder: Path, model: Network | None) -> None:
    rows = labelled(folder)
    results = [(row, read(folder / row["file"], model)) for row in rows]
    right = [reading for row, reading in results if reading.text == row["label"]]
    rejected = sum(reading.rejected for reading in right)
    print(f"{folder.name}: {len(right)} of {len(rows)} right, {rejected} of those rejected")
    for row, reading in results:
        if reading.text != row["label"] or reading.rejected:
            print(f"  {row['file']}: {row['label']} read as {reading.text!r}, {reading.reason}")


def strings(digits: Samples, model: Network | None, count: int, touching: float) -> None:
    rng = np.random.default_rng(0)
    made = (compose(digits, 5, touching, rng) for _ in range(count))
    results = [(read(picture, model), text) for picture, text in made]
    name = f"five-digit strings, {touching:.0%} of neighbours touching"
    report(name, [read.text == text for read, text in results], [read for read, _ in results])


def rejection(
    name: str, samples: Samples, model: Network | None, count: int, labelled: bool
) -> None:
    rows = samples.pictures.numpy()
    ways = {
        "rows of a table": read_samples(samples, model),
        "pictures": [read(picture, model) for picture in rows[:count]],
    }
    for way, readings in ways.items():
        rejected = np.mean([reading.rejected for reading in readings])
        line = f"{len(readings):,} {name} as {way}: {rejected:.2%} rejected"
        if labelled:
            pairs = zip(readings, samples.labels.tolist(), strict=False)
            line += f", {np.mean([r.text == str(label) for r, label in pairs]):.2%} right"
        print(line)


def photo_time(digits: Samples, model: Network | None) -> None:
    """A 4000x3000 JPEG of three lines of eight digits, with grain and uneven light."""
    rng, page = np.random.default_rng(0), Image.new("L", (4000, 3000), 255)
    for row in range(3):
        line, _ = compose(digits, 8, 1 / 3, rng)
        page.paste(
            line.resize((16 * line.width, 16 * line.height), Image.Resampling.BICUBIC),
            (300, 200 + 850 * row),
        )
    light = np.asarray(page) * np.linspace(0.5, 0.8, 4000) + rng.normal(30, 4, (3000, 4000))
    file = io.BytesIO()
    Image.fromarray(light.clip(0, 255).astype(np.uint8)).convert("RGB").save(
        file, "JPEG", quality=90
    )
    timed("12-megapixel photo", [file.getvalue()] * 5, model)


def timed(name: str, files: Sequence[bytes], model: Network | None) -> None:
    found, seconds = len(read(files[0], model).characters), []  # and the start-up is over
    for file in files:
        started = time.process_time()
        read(file, model)
        seconds.append(time.process_time() - started)
    print(
        f"{name}, {found} characters found in the first: CPU time, median "
        f"{1000 * statistics.median(seconds):,.0f} ms, at most {1000 * max(seconds):,.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--run", help="default: the bundled weights")
    parser.add_argument("--pictures", type=Path, action="append", default=[], metavar="DIR")
    parser.add_argument("--lines", type=Path, action="append", default=[], metavar="DIR")
    parser.add_argument("--every", type=int, default=1, help="read every Nth of the --lines")
    parser.add_argument("--fashion", metavar="NAME|DIR", help="Fashion-MNIST, as for --data")
    parser.add_argument(
        "--count", type=int, default=1000, help="strings, and pictures of each kind"
    )
    parser.add_argument("--validation", action="store_true", help="leave the test digits alone")
    parser.add_argument("--time", action="store_true", help="time a large photo, and --lines")
    arguments = parser.parse_args()
    model, mnist = load(arguments.run) if arguments.run else None, open_dataset("mnist")
    digits = unseen(mnist.train, seen_by(load())) if arguments.validation else mnist.test
    if arguments.time:
        photo_time(digits, model)
        for folder in arguments.lines:
            files = [(folder / row["file"]).read_bytes() for row in labelled(folder)[:100]]
            timed(str(folder), files, model)
        return
    for folder in arguments.lines:
        lines(folder, model, arguments.every)
    for folder in arguments.pictures:
        pictures(folder, model)
    if not arguments.count:
        return
    strings(digits, model, arguments.count, touching=1 / 3)
    for touching in (0, 1):
        strings(digits, model, arguments.count // 5, touching)
    rejection("MNIST digits", digits, model, arguments.count, labelled=True)
    if arguments.fashion:
        rejection(
            "clothes", open_dataset(arguments.fashion).test, model, arguments.count, labelled=False
        )


if __name__ == "__main__":
    main()
