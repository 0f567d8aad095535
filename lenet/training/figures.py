"""The dashboard's pictures. Pillow draws them all in less time than matplotlib takes over one."""

from collections.abc import Sequence
from functools import cache

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from lenet import nn
from lenet.data.dataset import Samples
from lenet.data.retina import present
from lenet.models import Network
from lenet.models.codes import COLUMNS, ROWS

GAP, CAPTION = 6, 16
MOST_CLASSES = 100  # drawn in one picture


@torch.no_grad()
def draw_all(model: Network, samples: Samples, penalties: Tensor) -> dict[str, Image.Image]:
    """Every picture that applies to this network, by tag."""
    labels = samples.labels.cpu()
    pictures = {"results/worst_mistakes": worst_mistakes(samples, penalties, model.classes)}
    if len(model.classes) <= MOST_CLASSES:
        pictures["results/confusion"] = confusion(labels, penalties.argmin(1), model.classes)
    convolutions = [layer for layer in nn.steps(model) if isinstance(layer, nn.Conv2d)]
    if convolutions:
        kernels = convolutions[0].weight[:, 0]
        pictures["layers/first_kernels"] = sheet(signed(kernels), zoom=16, across=6)

    shown = [label for label in labels.unique().tolist() if label >= 0][:20]
    x = present(samples.pictures[[int((labels == c).byte().argmax()) for c in shown]], model.retina)
    for name, layer in model.named_children():
        last = nn.steps(layer)[-1]
        if isinstance(last, nn.RBF):
            pairs = torch.stack([x, last.centers[shown]], 1).view(-1, ROWS, COLUMNS)
            captions = [text for c in shown for text in ("F6", model.classes[c])]
            pictures["layers/f6_beside_codes"] = sheet(signed(pairs), 6, 10, captions)
        x = layer(x)
        if x.dim() == 4 and x.shape[2] > 1:
            maps = signed(x[:4].flatten(0, 1))
            pictures[f"feature_maps/{name}"] = sheet(maps, max(2, 40 // x.shape[2]), x.shape[1])
    return pictures


def worst_mistakes(samples: Samples, penalties: Tensor, classes: Sequence[str]) -> Image.Image:
    """The samples whose own class lost by the most, as truth > guess."""
    labels = samples.labels.cpu()
    best, guesses = penalties.min(1)
    deficit = penalties.gather(1, labels[:, None])[:, 0] - best
    worst = deficit.argsort(descending=True)[: min(32, int((deficit > 0).sum()))]
    pairs = zip(labels[worst].tolist(), guesses[worst].tolist(), strict=True)
    captions = [f"{classes[truth][:4]} > {classes[guess][:4]}" for truth, guess in pairs]
    grey = 255 - samples.pictures[worst.to(samples.pictures.device)].cpu()
    return sheet(grey[..., None].expand(-1, -1, -1, 3), max(1, 64 // grey.shape[1]), 8, captions)


def confusion(labels: Tensor, guesses: Tensor, classes: Sequence[str]) -> Image.Image:
    """A row for each true class and a column for each guess, shaded by the count's logarithm."""
    count = len(classes)
    counts = torch.bincount(labels * count + guesses, minlength=count**2).view(count, count)
    cell = 36 if count <= 16 else 14
    shades = signed(-counts.float().log1p()).repeat_interleave(cell, 0).repeat_interleave(cell, 1)
    picture = Image.new("RGB", (cell * (count + 1),) * 2, "white")
    picture.paste(Image.fromarray(shades.numpy()), (cell, cell))
    for i, (name, row) in enumerate(zip(classes, counts.tolist(), strict=True)):
        middle = cell * (i + 1) + cell // 2
        _write(picture, name[: cell // 8], middle, cell // 2)
        _write(picture, name[: cell // 8], cell // 2, middle)
        for j, number in enumerate(row if count <= 16 else []):
            if number:
                colour = "white" if number**2 > counts.max() else "black"
                _write(picture, str(number), cell * (j + 1) + cell // 2, middle, colour)
    return picture


def signed(values: Tensor) -> Tensor:
    """(...) → RGB bytes (..., 3): blue below zero, white at zero, orange above."""
    values = values.detach().cpu().nan_to_num()
    values = (values / values.abs().max().clamp(min=1e-12))[..., None]
    full = torch.where(values < 0, torch.tensor([20, 90, 170]), torch.tensor([210, 90, 0]))
    return (255 + values.abs() * (full - 255)).byte()


def sheet(tiles: Tensor, zoom: int, across: int, captions: Sequence[str] = ()) -> Image.Image:
    """RGB bytes (tiles, rows, columns, 3), magnified and laid out in a grid."""
    width, height = tiles.shape[2] * zoom, tiles.shape[1] * zoom
    pitch_x, pitch_y = width + GAP, height + GAP + (CAPTION if captions else 0)
    size = (GAP + across * pitch_x, GAP + -(-len(tiles) // across) * pitch_y)
    picture = Image.new("RGB", size, "#eeeeee")
    for i, tile in enumerate(tiles.contiguous().numpy()):
        left, top = GAP + i % across * pitch_x, GAP + i // across * pitch_y
        magnified = Image.fromarray(tile).resize((width, height), Image.Resampling.NEAREST)
        picture.paste(magnified, (left, top))
        if captions:
            _write(picture, captions[i], left + width // 2, top + height + CAPTION // 2 + 1)
    return picture


def _write(picture: Image.Image, text: str, x: int, y: int, colour: str = "black") -> None:
    ImageDraw.Draw(picture).text((x, y), " ".join(text.split()), colour, _font(), anchor="mm")


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(12)
