"""The data sets that torchvision knows where to fetch, kept in the user's cache folder.

Its data set classes are not used for the fetching: they wait for ever on a silent server, and keep
a half-written file. We take their addresses and checksums, and watch its downloader at work.
"""

import sys
import tempfile
import threading
import time
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import torch
from torchvision import datasets
from torchvision.datasets.utils import check_integrity, download_url

from lenet.data.assembly import assemble
from lenet.data.dataset import Dataset, Samples
from lenet.data.idx import read_idx_folder
from lenet.errors import LenetError
from lenet.models import DIGITS

PATIENCE = 6.0  # seconds without a new byte


@dataclass(frozen=True)
class Download:
    url: str
    md5: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def downloads_of(name: str) -> list[Download]:
    match name:
        case "emnist":
            return [Download(datasets.EMNIST.url, datasets.EMNIST.md5)]
        case "qmnist":
            resources = datasets.QMNIST.resources
            return [Download(url, md5) for url, md5 in resources["train"] + resources["test"]]
        case "usps":
            return [Download(url, md5) for url, _, md5 in datasets.USPS.split_list.values()]
    kind = {"fashion-mnist": datasets.FashionMNIST, "kmnist": datasets.KMNIST}[name]
    return [Download(kind.mirrors[0] + file, md5) for file, md5 in kind.resources]


def cache_folder(name: str) -> Path:
    return platformdirs.user_cache_path("lenet", appauthor=False) / name


def open_cached(name: str) -> Dataset:
    """Fetches what is missing or damaged, and nothing else."""
    folder, downloads = cache_folder(name), downloads_of(name)
    if all((folder / download.name).is_file() for download in downloads):
        with suppress(LenetError):
            return _read(name, folder)
    folder.mkdir(parents=True, exist_ok=True)
    for download in downloads:
        if not check_integrity(folder / download.name, download.md5):
            _fetch(download, folder)
    if name == "emnist":
        _unpack_by_class(folder / downloads[0].name)
    return _read(name, folder)


def read_usps(folder: Path, source: str) -> Dataset:
    """The two compressed text files that torchvision keeps."""
    parts = []
    for split, (_, file, _) in datasets.USPS.split_list.items():
        try:
            usps = datasets.USPS(folder, train=split == "train")
        except (OSError, EOFError, ValueError, IndexError):
            raise LenetError(f"{folder / file} is missing or damaged; get a new copy") from None
        if not len(usps):
            raise LenetError(f"{folder / file} holds no samples; get a new copy")
        parts.append(Samples(torch.from_numpy(usps.data), torch.tensor(usps.targets)))
    return assemble(source, DIGITS, parts)


def _read(name: str, folder: Path) -> Dataset:
    dataset = read_usps(folder, name) if name == "usps" else read_idx_folder(folder, name)
    if dataset.held_out:
        raise LenetError(f"{folder} lacks a split of {name}; delete the folder and try again")
    return dataset


def _fetch(download: Download, folder: Path) -> None:
    """The file gets its name only once it is whole and has the right checksum."""
    target = folder / download.name
    damaged = f"{target} is damaged, and we " if target.exists() else ""
    print(f"Downloading {download.url}", file=sys.stderr)
    with _scratch(folder) as scratch:
        partial = Path(scratch, download.name)
        failure = _watch(download.url, partial)
        # Checked here, since the time that a large file's checksum takes would look like silence.
        if not failure and not check_integrity(partial, download.md5):
            failure = "it arrived incomplete or altered"
        if failure:
            raise LenetError(
                f"{damaged}could not download {download.url} ({failure}); try again, or put that "
                f"file in {folder}, or give --data the folder of a copy that you have"
            )
        partial.replace(target)


def _watch(url: str, partial: Path) -> str | None:
    """Download on a thread that we can abandon, and return why it failed, if it did.

    A socket's time-out would not do: it misses the look-up of the host's name, and starts afresh
    for each of the host's addresses.
    """
    failures = []

    def work() -> None:
        try:
            download_url(url, partial.parent, partial.name)
        except Exception as error:  # from the socket, TLS, HTTP or the disk
            failures.append(" ".join(str(getattr(error, "reason", error)).split()) or repr(error))

    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    size, deadline = 0, time.monotonic() + PATIENCE
    while worker.is_alive():
        if partial.exists() and partial.stat().st_size != size:
            size, deadline = partial.stat().st_size, time.monotonic() + PATIENCE
        if time.monotonic() > deadline:
            return f"nothing arrived for {PATIENCE:g} s"
        worker.join(0.1)
    return failures[0] if failures else None


def _unpack_by_class(archive: Path) -> None:
    """Only the split that we use, and still compressed: all six would take 2 GB."""
    with zipfile.ZipFile(archive) as files, _scratch(archive.parent) as scratch:
        for member in files.namelist():
            if Path(member).match("emnist-byclass-*.gz"):
                Path(files.extract(member, scratch)).replace(archive.with_name(Path(member).name))


def _scratch(folder: Path) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=".partial-", dir=folder, ignore_cleanup_errors=True)
