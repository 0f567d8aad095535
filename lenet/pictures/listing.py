"""Finding the picture files in a folder."""

import os
from pathlib import Path

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".heic", ".heif"),
    *(".webp", ".tif", ".tiff", ".bmp", ".gif", ".pgm", ".ppm", ".pbm", ".pnm"),
)


def pictures_in(folder: Path) -> list[Path]:
    """At any depth, in order. Empty for a path that is no folder."""
    files = []
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = filter(_is_visible, subfolders)
        files += [Path(parent, name) for name in names if _is_visible(name)]
    return sorted(file for file in files if file.suffix.lower() in SUFFIXES)


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))
