"""The data that the old runs were trained on, written again from MNIST's test digits."""

import numpy as np
import torch.nn.functional as F
from PIL import Image


def write(kind, folder, digits):
    """`digits` are MNIST's test samples. Returns the path of the data set."""
    x, y = digits.pictures[:705, 0].numpy(), digits.labels[:705].numpy()
    if kind == "floats":  # dark ink, standardised
        np.savez(folder / "floats.npz", x=(200.0 - x[:120]) / 78, y=y[:120])
        return folder / "floats.npz"
    if kind == "mixed":  # bytes, of which every third picture has light ink
        is_dark = np.arange(300)[:, None, None] % 3 > 0
        np.savez(folder / "mixed.npz", x=np.where(is_dark, 255 - x[:300], x[:300]), y=y[:300])
        return folder / "mixed.npz"
    if kind == "drawings":
        for n in range(60):
            (folder / kind / str(y[n])).mkdir(parents=True, exist_ok=True)
            page = Image.fromarray(255 - np.pad(x[n], [(n % 9, 9), (7, n % 13)]))
            page.save(folder / kind / str(y[n]) / f"{n}.png")
        return folder / kind
    if kind == "icons":  # files in MNIST's form, of which 20 repeat others
        for name, n in enumerate([*range(50), *range(20)]):
            (folder / kind / str(y[n])).mkdir(parents=True, exist_ok=True)
            Image.fromarray(x[n]).save(folder / kind / str(y[n]) / f"{name}.png")
        return folder / kind
    if kind == "digits":  # class by class, where today's validation split is another than 0.1.0's
        order = y[:240].argsort(stable=True)
        x, y = x[order], y[order]
    elif kind == "dark":
        x = 255 - x[:300]
    elif kind == "tiny":  # 8x8 and from 0 to 16, as scikit-learn's
        small = F.adaptive_avg_pool2d(digits.pictures[:400, :, 4:24, 4:24].double(), 8)
        x = (small * 16 / 255).round().byte().numpy()
    elif kind == "grey":  # each on paper of its own tone, and every 20th with faint ink
        n = np.arange(len(x))[:, None, None]
        paper, contrast = 120 + n * 37 % 125, np.where(n % 20, 70 + n * 11 % 50, 30)
        x = paper - x.astype(int) * contrast // 255
    rows = np.column_stack([y[: len(x)], x.reshape(len(x), -1)])
    np.savetxt(folder / f"{kind}.csv", rows, "%d", ",")
    return folder / f"{kind}.csv"
