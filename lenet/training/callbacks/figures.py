"""The dashboard's pictures. Pillow draws them all in less time than matplotlib takes over one.

TensorBoard scales a picture to the width of its card, so all are about as wide as a card is at
first, in the pixels of a fine screen.
"""

from collections.abc import Sequence
from functools import cache, lru_cache

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from lenet import nn
from lenet.data.dataset import Samples
from lenet.data.retina import boxed, brighten, present
from lenet.data.strips import HEIGHT, Lines, Strips
from lenet.functional import NO_CHARACTER
from lenet.models import Network, Retina
from lenet.models.codes import COLUMNS, ROWS
from lenet.models.tracing import trace
from lenet.models.wrapper import Wrapper
from lenet.training.tasks import Guesses, Readings, Scored, spelled

WIDTH, GAP, FONT, LINE, THUMBNAIL = 640, 6, 22, 26, 64  # pixels
WIDEST = 300  # columns of a strip that are drawn
MOST_CLASSES, MOST_MAPS, MOST_LAYERS, MOST_MISTAKES, MOST_LINES = 100, 16, 12, 18, 10  # drawn


def of_data(train: Samples, network: Network) -> Image.Image:
    """The first few samples of each class with their labels, just as they were read."""
    if isinstance(train, Lines):
        some = train[:MOST_LINES]
        return _strips(some.pictures, [spelled(text, network) for text in some.texts()])
    labels = train.labels.cpu()
    classes = labels.unique()[:MOST_CLASSES]
    each = max(1, min(5, 40 // len(classes)))
    chosen = torch.cat([(labels == label).nonzero()[:each, 0] for label in classes])
    names = ["none" if c == NO_CHARACTER else network.classes[c] for c in labels[chosen].tolist()]
    return _thumbnails(train.pictures[chosen], names)


def of_answers(scored: Scored, network: Network) -> dict[str, Image.Image]:
    """Every picture that applies to this network, by tag."""
    if isinstance(scored, Readings):
        x = brighten(scored.lines.pictures[:1].pictures(96).float(), network.retina)
        return {"results/worst_mistakes": _misread(scored, network)} | _layers(network, x)
    samples, labels, classes = scored.samples, scored.samples.labels.cpu(), network.classes
    pictures = {"results/worst_mistakes": _mistaken(scored, classes)}
    if len(classes) <= MOST_CLASSES:
        pictures["results/confusion"] = confusion(labels, scored.penalties.argmin(1), classes)
    shown = labels.unique().tolist()[:20]
    firsts = samples.pictures[[int((labels == c).byte().argmax()) for c in shown]]
    return pictures | _layers(network, present(firsts, network.retina), shown)


@torch.no_grad()
def _layers(network: Network, x: Tensor, shown: Sequence[int] = ()) -> dict[str, Image.Image]:
    """`shown` has the classes of the inputs."""
    calls, count = trace(network, x.to(network.example(0))), len(x)
    pictures: dict[str, Image.Image] = {}
    maps = {}
    for name, layer, x, y in calls:
        weights = [] if layer is None else [*layer.parameters(), *layer.buffers()]
        if weights and weights[0].dim() == 4 and not pictures:
            kernels = weights[0][: 4 * MOST_MAPS, 0]
            pictures["layers/first_kernels"] = sheet(signed(kernels), min(len(kernels), 8))
        if isinstance(layer, nn.RBF) and x.shape[1] == ROWS * COLUMNS and shown:
            pairs = torch.stack([x, layer.centers[list(shown)]], 1).view(-1, ROWS, COLUMNS)
            captions = [text for c in shown for text in ("F6", network.classes[c])]
            pictures["layers/f6_beside_codes"] = sheet(signed(pairs), 10, captions)
        if layer is not None and y.dim() == 4 and len(y) == count and y.shape[2] > 1:
            # Of a Network's layer, such as c1, only the last step is drawn.
            maps[name if isinstance(network, Wrapper) else name.split(".")[0]] = y[:, :MOST_MAPS]
    for name, y in list(maps.items())[:MOST_LAYERS]:
        # A row holds one input's maps, or a part of them. A line's are so wide that few fit.
        most = max(1, round(8 * min(1, y.shape[2] / y.shape[3])))
        rows = -(-y.shape[1] // most)
        tiles = signed(y[: max(1, 4 // rows)].flatten(0, 1))
        pictures[f"feature_maps/{name}"] = sheet(tiles, -(-y.shape[1] // rows))
    return pictures


def _mistaken(scored: Guesses, classes: Sequence[str]) -> Image.Image:
    """The samples whose own class lost by the most."""
    labels, (best, guesses) = scored.samples.labels.cpu(), scored.penalties.min(1)
    deficit = scored.penalties.gather(1, labels[:, None])[:, 0] - best
    worst = deficit.argsort(descending=True)[: min(MOST_MISTAKES, int((deficit > 0).sum()))]
    pairs = zip(labels[worst].tolist(), guesses[worst].tolist(), strict=True)
    captions = [_verdict(classes[truth], classes[guess]) for truth, guess in pairs]
    return _thumbnails(scored.samples.pictures[worst], captions)


def _misread(scored: Readings, network: Network) -> Image.Image:
    """The wrong readings that the network was surest of."""
    surest = scored.confidence.argsort(descending=True)
    worst = surest[scored.wrong[surest]][:MOST_LINES]
    pairs = ((scored.truths[n], scored.texts[n]) for n in worst.tolist())
    captions = [_verdict(spelled(truth, network), spelled(text, network)) for truth, text in pairs]
    return _strips(scored.lines.pictures[worst], captions)


def _verdict(truth: str, guess: str) -> str:
    return f"truth {truth}\nguess {guess}"


def _strips(lines: Strips, captions: Sequence[str]) -> Image.Image:
    width = min(max([3 * HEIGHT, *lines.widths.tolist()]), WIDEST)
    tiles = lines.pictures(width).cpu().expand(-1, 3, -1, -1).permute(0, 2, 3, 1)
    return sheet(tiles, 2, captions)


def _thumbnails(pictures: Tensor, captions: Sequence[str]) -> Image.Image:
    """As many in a row as their captions leave room for."""
    rows, columns = pictures.shape[2:]
    if max(rows, columns) > THUMBNAIL or 2 * columns < rows:
        rows = columns = THUMBNAIL
    tiles = boxed(pictures.cpu(), Retina(box=(rows, columns), channels=3)).permute(0, 2, 3, 1)
    longest = max(map(_font().getlength, "\n".join(["", *captions]).split("\n")))
    return sheet(tiles, min(10, max(4, int(WIDTH // (longest + 3 * GAP)))), captions)


def confusion(labels: Tensor, guesses: Tensor, classes: Sequence[str]) -> Image.Image:
    """A row for each true class and a column for each guess, shaded by the count's logarithm."""
    count = len(classes)
    counts = torch.bincount(labels * count + guesses, minlength=count**2).view(count, count)
    left = LINE + min(WIDTH // 4, int(max(map(_font().getlength, classes))) + 2 * GAP)
    top, cell = left, max(LINE - 6, (WIDTH - left) // count)
    shades = signed(-counts.float().log1p()).repeat_interleave(cell, 0).repeat_interleave(cell, 1)
    picture = Image.new("RGB", (left + cell * count,) * 2, "white")
    picture.paste(Image.fromarray(shades.numpy()), (left, top))
    _write(picture, "guess", left + cell * count // 2, LINE // 2, WIDTH)
    _write(picture, "truth", LINE // 2, top + cell * count // 2, WIDTH, upright=False)
    for i, (name, row) in enumerate(zip(classes, counts.tolist(), strict=True)):
        middle, margin = left + cell * i + cell // 2, (LINE + left) // 2
        _write(picture, name, middle, margin, left - LINE, upright=left - LINE <= cell)
        _write(picture, name, margin, middle, left - LINE)
        for j, number in enumerate(row):
            if number and _font().getlength(str(int(counts.max()))) <= cell:
                colour = "white" if number**2 > counts.max() else "black"
                _write(picture, str(number), left + cell * j + cell // 2, middle, cell, colour)
    return picture


def signed(values: Tensor) -> Tensor:
    """(...) → RGB bytes (..., 3): blue below zero, white at zero, orange above."""
    values = values.detach().cpu().nan_to_num()
    values = (values / values.abs().max().clamp(min=1e-12))[..., None]
    full = torch.where(values < 0, torch.tensor([20, 90, 170]), torch.tensor([210, 90, 0]))
    return (255 + values.abs() * (full - 255)).byte()


def sheet(tiles: Tensor, across: int, captions: Sequence[str] = ()) -> Image.Image:
    """RGB bytes (tiles, rows, columns, 3) in a grid, magnified to fill its width."""
    lines = [caption.split("\n") for caption in captions] or [[]] * len(tiles)
    pitch_x = (WIDTH - GAP) // across
    width = pitch_x - GAP
    height = min(WIDTH // 2, max(1, width * tiles.shape[1] // tiles.shape[2]))
    pitch_y = height + GAP + LINE * max(map(len, lines), default=0)
    picture = Image.new("RGB", (WIDTH, GAP + -(-len(tiles) // across) * pitch_y), "#eeeeee")
    for i, tile in enumerate(tiles.contiguous().numpy()):
        left, top = GAP + i % across * pitch_x, GAP + i // across * pitch_y
        magnified = Image.fromarray(tile).resize((width, height), Image.Resampling.NEAREST)
        picture.paste(magnified, (left, top))
        for n, line in enumerate(lines[i]):
            _write(picture, line, left + width // 2, top + height + LINE * n + LINE // 2, pitch_x)
    return picture


def _write(
    picture: Image.Image,
    text: str,
    x: int,
    y: int,
    room: int,
    colour: str = "black",
    upright: bool = True,
) -> None:
    """Centred on (x, y), and cut short to a width of `room`."""
    mask = _lettering(" ".join(text.split())[:100], room)
    mask = mask if upright else mask.transpose(Image.Transpose.ROTATE_90)
    picture.paste(colour, (x - mask.width // 2, y - mask.height // 2), mask)


@lru_cache(1024)
def _lettering(text: str, room: int) -> Image.Image:
    while len(text) > 3 and _font().getlength(text) > room:
        text = text[:-3] + ".."
    mask = Image.new("L", (int(_font().getlength(text)) + 2, LINE))
    ImageDraw.Draw(mask).text((mask.width / 2, LINE / 2), text, 255, _font(), anchor="mm")
    return mask


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(FONT)
