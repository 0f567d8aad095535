"""Finding the files in a folder."""

import os
from pathlib import Path

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".heic", ".heif"),
    *(".webp", ".tif", ".tiff", ".bmp", ".gif", ".pgm", ".ppm", ".pbm", ".pnm"),
)


def files_in(folder: Path) -> list[Path]:
    """At any depth, in order, without hidden files and the folders of runs. A file has none."""
    files, visited = [], set()
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited or any(name.startswith("events.out.tfevents") for name in names):
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(n for n in subfolders if not n.startswith((".", "__MACOSX")))
        files += [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
    return files


def pictures_in(folder: Path) -> list[Path]:
    return sorted(file for file in files_in(folder) if file.suffix.lower() in SUFFIXES)
