"""The dashboard's pictures. Pillow draws them all in less time than matplotlib takes over one.

Each has the size of a card of TensorBoard, which would make a larger one illegible by scaling it.
`make_grid` could neither fit tiles to that size nor caption them, and importing it takes a second.
"""

from collections.abc import Sequence
from functools import cache, lru_cache

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from lenet import nn
from lenet.data.dataset import Samples
from lenet.data.retina import boxed, present, visible
from lenet.functional import NO_CHARACTER
from lenet.models import Network, Retina
from lenet.models.codes import COLUMNS, ROWS
from lenet.models.network import by_task
from lenet.models.tracing import trace
from lenet.models.wrapper import Wrapper
from lenet.training.tasks import Guesses

WIDTH, TALL, GAP, FONT, LINE, THUMBNAIL = 320, 212, 3, 11, 13, 64  # pixels
MOST_CLASSES, MOST_MAPS, MOST_LAYERS, MOST_MISTAKES = 100, 16, 12, 18  # drawn


@by_task
def of_data(network: Network, train: Samples) -> Image.Image:
    """The first few samples of each class with their labels, before any distortion."""
    labels = train.labels.cpu()
    classes = labels.unique()[:MOST_CLASSES]
    each = max(1, min(5, 40 // len(classes)))
    chosen = torch.cat([(labels == label).nonzero()[:each, 0] for label in classes])
    names = ["none" if c == NO_CHARACTER else network.classes[c] for c in labels[chosen].tolist()]
    return _thumbnails(train.pictures[chosen], names)


@by_task
def of_answers(network: Network, scored: Guesses) -> dict[str, Image.Image]:
    """Every picture that applies to this network, by tag."""
    samples, labels, classes = scored.samples, scored.samples.labels.cpu(), network.classes
    pictures = {"results/worst_mistakes": _mistaken(scored, classes)}
    if len(classes) <= MOST_CLASSES:
        pictures["results/confusion"] = confusion(labels, scored.penalties.argmin(1), classes)
    shown = labels.unique().tolist()[:20]
    firsts = samples.pictures[[int((labels == c).byte().argmax()) for c in shown]]
    return pictures | of_layers(network, present(firsts, network.retina), shown)


@torch.no_grad()
def of_layers(network: Network, x: Tensor, shown: Sequence[int] = ()) -> dict[str, Image.Image]:
    """`shown` has the classes of the inputs."""
    (calls, _), count = trace(network, x.to(network.example(0))), len(x)
    pictures: dict[str, Image.Image] = {}
    maps = {}
    for call in calls:
        name, layer, x, y = call.path, call.layer, [*call.sources, call][0].y, call.y
        weights = [] if layer is None else [*layer.parameters(), *layer.buffers()]
        if weights and weights[0].dim() == 4 and not pictures:
            kernels = weights[0][: 4 * MOST_MAPS, 0]
            pictures["layers/first_kernels"] = sheet(signed(kernels))
        if isinstance(layer, nn.RBF) and x.shape[1:] == (ROWS * COLUMNS,) and shown:
            pairs = torch.stack([x, layer.centers[list(shown)]], 1).view(-1, ROWS, COLUMNS)
            captions = [text for c in shown for text in ("F6", network.classes[c])]
            pictures["layers/f6_beside_codes"] = sheet(signed(pairs), captions, group=2)
        if layer is not None and y.dim() == 4 and len(y) == count and y.shape[2] > 1:
            # Of a Network's layer, such as c1, only the last step is drawn.
            maps[name if isinstance(network, Wrapper) else name.split(".")[0]] = y[:4, :MOST_MAPS]
    for name, y in list(maps.items())[:MOST_LAYERS]:
        # A row for each input if the maps are few, and else only the first input's.
        some, group = (y, y.shape[1]) if len(y) > 1 and y.shape[1] <= 8 else (y[:1], 1)
        pictures[f"feature_maps/{name}"] = sheet(signed(some.flatten(0, 1)), group=group)
    return pictures


def _mistaken(scored: Guesses, classes: Sequence[str]) -> Image.Image:
    """The samples whose own class lost by the most."""
    labels, (best, guesses) = scored.samples.labels.cpu(), scored.penalties.min(1)
    deficit = scored.penalties.gather(1, labels[:, None])[:, 0] - best
    worst = deficit.argsort(descending=True)[: min(MOST_MISTAKES, int((deficit > 0).sum()))]
    pairs = zip(labels[worst].tolist(), guesses[worst].tolist(), strict=True)
    captions = [verdict(classes[truth], classes[guess]) for truth, guess in pairs]
    return _thumbnails(scored.samples.pictures[worst], captions)


def verdict(truth: str, guess: str) -> str:
    return f"truth {truth}\nguess {guess or 'nothing'}"


def _thumbnails(pictures: Tensor, captions: Sequence[str]) -> Image.Image:
    rows, columns = pictures.shape[2:]
    if max(rows, columns) > THUMBNAIL or 2 * columns < rows:
        rows = columns = THUMBNAIL
    tiles = boxed(visible(pictures.cpu()), Retina(box=(rows, columns), channels=3))
    return sheet(tiles.permute(0, 2, 3, 1), captions)


def confusion(labels: Tensor, guesses: Tensor, classes: Sequence[str]) -> Image.Image:
    """A row for each true class and a column for each guess, shaded by the count's logarithm."""
    count = len(classes)
    counts = torch.bincount(labels * count + guesses, minlength=count**2).view(count, count)
    longest = min(WIDTH // 6, int(max(map(_font().getlength, classes))) + 2 * GAP)
    left, wide = LINE + longest, max(LINE - 2, (WIDTH - LINE - longest) // count)
    upright = longest <= wide  # whether the names fit above their columns
    top = LINE + (LINE if upright else longest)
    high = max(LINE - 2, (TALL - top) // count)
    shades = signed(-counts.float().log1p()).repeat_interleave(high, 0).repeat_interleave(wide, 1)
    size = max(WIDTH, left + wide * count), max(TALL, top + high * count)
    picture = Image.new("RGB", size, "white")
    picture.paste(Image.fromarray(shades.numpy()), (left, top))
    _write(picture, "guess", left + wide * count // 2, LINE // 2, WIDTH)
    _write(picture, "truth", LINE // 2, top + high * count // 2, WIDTH, upright=False)
    for i, (name, row) in enumerate(zip(classes, counts.tolist(), strict=True)):
        y = top + high * i + high // 2
        _write(picture, name, left + wide * i + wide // 2, (LINE + top) // 2, longest, upright)
        _write(picture, name, (LINE + left) // 2, y, longest)
        for j, number in enumerate(row):
            if number and _font().getlength(str(number)) <= wide:
                colour = "white" if number**1.5 > counts.max() else "black"
                _write(picture, str(number), left + wide * j + wide // 2, y, wide, colour=colour)
    return picture


def signed(values: Tensor) -> Tensor:
    """(...) → RGB bytes (..., 3): blue below zero, white at zero, orange above."""
    values = values.detach().cpu().nan_to_num()
    values = (values / values.abs().max().clamp(min=1e-12))[..., None]
    full = torch.where(values < 0, torch.tensor([20, 90, 170]), torch.tensor([210, 90, 0]))
    return (255 + values.abs() * (full - 255)).byte()


def sheet(tiles: Tensor, captions: Sequence[str] = (), group: int = 1) -> Image.Image:
    """RGB bytes (tiles, rows, columns, 3) in the grid that shows them largest on a card.

    A row has a multiple of `group` tiles. Too many for a card make the picture taller.
    """
    lines = [caption.split("\n") for caption in captions] or [[]] * len(tiles)
    below = GAP + LINE * max(map(len, lines), default=0)
    longest = max((_font().getlength(line) for some in lines for line in some), default=0)
    most = max(group, 3, int(WIDTH // (longest + 2 * GAP)) if captions else WIDTH // (4 * GAP))

    def zoom(across: int) -> float:
        down = max(1, -(-len(tiles) // across))
        room = (WIDTH // across - GAP) / tiles.shape[2], (TALL // down - below) / tiles.shape[1]
        return min(room[0], max(room[1], 2 * LINE / tiles.shape[1] if captions else 0))

    choices = range(group, most + 1, group)
    across = max(choices, key=lambda n: (zoom(n), n))
    height, width = (max(1, int(zoom(across) * side)) for side in tiles.shape[1:3])
    pitch_x, pitch_y = WIDTH // across, height + below
    size = WIDTH, max(TALL, -(-len(tiles) // across) * pitch_y)
    picture = Image.new("RGB", size, "#eeeeee")
    for i, tile in enumerate(tiles.contiguous().numpy()):
        left, top = i % across * pitch_x + (pitch_x - width) // 2, i // across * pitch_y + GAP // 2
        picture.paste(
            Image.fromarray(tile).resize((width, height), Image.Resampling.BOX), (left, top)
        )
        for n, line in enumerate(lines[i]):
            _write(picture, line, left + width // 2, top + height + LINE * n + LINE // 2, pitch_x)
    return picture


def _write(
    picture: Image.Image,
    text: str,
    x: int,
    y: int,
    room: int,
    upright: bool = True,
    colour: str = "black",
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
