"""The data sets that torchvision knows where to fetch, kept in the user's cache folder.

Only its addresses and checksums are used: its own downloader waits for ever on a silent server,
and keeps a half-written file.
"""

import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import platformdirs
import pooch
from torchvision import datasets

from lenet.data.readers.layout import read_folder
from lenet.data.readers.part import Part, Request
from lenet.errors import LenetError
from lenet.wording import setting

PATIENCE = 6.0  # seconds without a new byte
TRIES = 3


def downloads_of(name: str) -> dict[str, str]:
    """The address of each file, and its MD5 checksum."""
    match name:
        case "emnist":
            return {datasets.EMNIST.url: datasets.EMNIST.md5}
        case "qmnist":
            return dict(datasets.QMNIST.resources["train"] + datasets.QMNIST.resources["test"])
        case "cifar10":
            return {datasets.CIFAR10.url: datasets.CIFAR10.tgz_md5}
        case "usps" | "svhn":
            splits = (datasets.USPS if name == "usps" else datasets.SVHN).split_list
            return {url: md5 for url, _, md5 in (splits["train"], splits["test"])}
    kind = {"fashion-mnist": datasets.FashionMNIST, "kmnist": datasets.KMNIST}[name]
    return {kind.mirrors[0] + file: md5 for file, md5 in kind.resources}


def cache_folder(name: str) -> Path:
    return platformdirs.user_cache_path("lenet", appauthor=False) / name


def read_cached(name: str, request: Request) -> list[Part]:
    """Fetches what is missing or damaged, and nothing else."""
    folder, downloads = cache_folder(name), downloads_of(name)
    targets = {url: folder / url.rpartition("/")[2] for url in downloads}
    if all(target.is_file() for target in targets.values()):
        with suppress(LenetError):
            return _read(name, folder, request)
    folder.mkdir(parents=True, exist_ok=True)
    for url, target in targets.items():
        _fetch(url, downloads[url], target)
        if name == "emnist":
            _unpack_by_class(target)
    return _read(name, folder, request)


def _read(name: str, folder: Path, request: Request) -> list[Part]:
    is_packed = name == "emnist" and not any(folder.glob("emnist-*"))
    parts = [] if is_packed else read_folder(folder, request)
    if {part.split for part in parts if part.labels} != {"train", "test"}:
        raise LenetError(f"{folder} lacks a split of {name}; delete the folder and try again")
    return parts


def _fetch(url: str, md5: str, target: Path) -> None:
    """pooch keeps a file with the right checksum, and names a new one only once it has that."""
    damaged = f"{target} is damaged, and we " if target.exists() else ""
    downloader = pooch.HTTPDownloader(sys.stderr.isatty(), chunk_size=1 << 16, timeout=PATIENCE)
    for _ in range(TRIES):
        try:
            pooch.retrieve(url, f"md5:{md5}", target.name, target.parent, None, downloader)
            return
        except (OSError, ValueError) as error:  # from the network or the disk, or a wrong checksum
            cause = _cause(error)
    raise LenetError(
        f"{damaged}could not download {url} ({cause}); try again, or put that file in "
        f"{target.parent}, or give {setting('data')} the folder of a copy that you have"
    )


def _cause(error: BaseException) -> str:
    """The innermost exception has the plainest words."""
    while (error.__context__ and not error.__suppress_context__) or error.__cause__:
        error = error.__cause__ or error.__context__ or error
    if isinstance(error, TimeoutError):
        return f"nothing arrived for {PATIENCE:g} s"
    if isinstance(error, ValueError) or "IncompleteRead" in repr(error):
        return "it arrived incomplete or altered"
    return " ".join(str(getattr(error, "strerror", None) or error).split())


def _unpack_by_class(archive: Path) -> None:
    """Only the split that we use, and still compressed: all six would take 2 GB."""
    scratch = tempfile.TemporaryDirectory(prefix=".partial-", dir=archive.parent)
    with zipfile.ZipFile(archive) as files, scratch as folder:
        for member in files.namelist():
            if Path(member).match("emnist-byclass-*.gz"):
                Path(files.extract(member, folder)).replace(archive.with_name(Path(member).name))
