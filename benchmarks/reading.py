"""How well `lenet predict` reads and rejects.

    python benchmarks/reading.py [--run RUN] [--pictures DIR]... [--fashion DIR] [--validation]
    python benchmarks/reading.py --time

A folder of pictures needs a labels.csv with the columns file and label. Everything else is made
from MNIST's test digits, or, for tuning, from the validation digits of the bundled weights.
"""

import argparse
import csv
import io
import statistics
import time
from pathlib import Path

import numpy as np
from PIL import Image

from lenet import load, read
from lenet.data.dataset import Samples
from lenet.data.offcuts import side_by_side
from lenet.data.seen import unseen
from lenet.data.sources import open_dataset
from lenet.models import Network
from lenet.pictures.marks import bounds
from lenet.reading.reader import read_samples
from lenet.training.material import seen_by


def compose(
    digits: Samples, length: int, touching: float, rng: np.random.Generator
) -> tuple[Image.Image, str]:
    """A number in dark ink on white. Touching neighbours' ink meets, or overlaps by a pixel."""
    chosen = rng.integers(len(digits), size=length)
    inks = [
        picture[:, bounds(picture > 0)[1]] / 255 for picture in digits.pictures.numpy()[chosen, 0]
    ]
    gaps = [-rng.integers(2) if rng.random() < touching else rng.integers(2, 8) for _ in inks[1:]]
    line = side_by_side(inks, [int(gap) for gap in gaps], rng.integers(-2, 3, length).tolist()).max(
        0
    )
    page = (255 * (1 - np.pad(line, 8))).astype(np.uint8)
    return Image.fromarray(page), "".join(str(int(label)) for label in digits.labels[chosen])


def pictures(folder: Path, model: Network) -> None:
    with (folder / "labels.csv").open() as file:
        rows = list(csv.DictReader(file))
    results = [(row, read(folder / row["file"], model)) for row in rows]
    right = [reading for row, reading in results if reading.text == row["label"]]
    rejected = sum(reading.rejected for reading in right)
    print(f"{folder.name}: {len(right)} of {len(rows)} right, {rejected} of those rejected")
    for row, reading in results:
        if reading.text != row["label"] or reading.rejected:
            print(f"  {row['file']}: {row['label']} read as {reading.text!r}, {reading.reason}")


def strings(digits: Samples, model: Network, count: int, touching: float) -> None:
    rng = np.random.default_rng(0)
    made = (compose(digits, 5, touching, rng) for _ in range(count))
    results = [(read(picture, model), text) for picture, text in made]
    right = np.array([reading.text == text for reading, text in results])
    accepted = np.array([not reading.rejected for reading, _ in results])
    print(
        f"{count:,} five-digit strings, {touching:.0%} of neighbours touching: {right.mean():.1%} "
        f"right; {accepted.mean():.1%} accepted, {right[accepted].mean():.1%} of those right"
    )


def rejection(name: str, samples: Samples, model: Network, count: int, labelled: bool) -> None:
    rows = samples.pictures.numpy()
    ways = {
        "rows of a table": read_samples(rows, model),
        "pictures": [read(picture, model) for picture in rows[:count]],
    }
    for way, readings in ways.items():
        rejected = np.mean([reading.rejected for reading in readings])
        line = f"{len(readings):,} {name} as {way}: {rejected:.2%} rejected"
        if labelled:
            pairs = zip(readings, samples.labels.tolist(), strict=False)
            line += f", {np.mean([r.text == str(label) for r, label in pairs]):.2%} right"
        print(line)


def photo_time(digits: Samples, model: Network) -> None:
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
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        reading = read(file.getvalue(), model)
        seconds.append(time.perf_counter() - started)
    print(
        f"12-megapixel photo, {len(reading.characters)} characters found: "
        f"median {statistics.median(seconds):.2f} s, at most {max(seconds):.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--run", help="default: the bundled weights")
    parser.add_argument("--pictures", type=Path, action="append", default=[], metavar="DIR")
    parser.add_argument("--fashion", metavar="NAME|DIR", help="Fashion-MNIST, as for --data")
    parser.add_argument(
        "--count", type=int, default=1000, help="strings, and pictures of each kind"
    )
    parser.add_argument("--validation", action="store_true", help="leave the test digits alone")
    parser.add_argument("--time", action="store_true", help="time a 12-megapixel photo, and stop")
    arguments = parser.parse_args()
    model, mnist = load(arguments.run), open_dataset("mnist")
    digits = unseen(mnist.train, seen_by(model)) if arguments.validation else mnist.test
    if arguments.time:
        photo_time(digits, model)
        return
    for folder in arguments.pictures:
        pictures(folder, model)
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
