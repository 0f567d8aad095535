"""The manual's `lenet` commands run, shortened, in a folder with the files that they name.

One with a placeholder, such as RUN, is left out. One in a block marked `not run` is only parsed.
"""

import re
import shlex
import shutil
import webbrowser

import numpy as np
import pytest
from PIL import Image
from werkzeug.serving import BaseWSGIServer

from lenet.cli import parse
from tests.manual import PAGES, ROOT, blocks, prose

PLACEHOLDER = re.compile(r"\b(NAME|DIR|RUN|SET|FILE|PATH|N)\b|/autograder/")


def commands(text):
    """The arguments of each line that starts with `lenet`, up to a pipe or a redirection."""
    lines = (line.strip() for line in text.replace("\\\n", " ").splitlines())
    found = (shlex.split(line, comments=True) for line in lines if line.startswith("lenet "))
    return [words[1 : next((i for i, w in enumerate(words) if w in ">|"), None)] for words in found]


def concrete(words):
    return not PLACEHOLDER.search(" ".join(words))


def in_blocks(page):
    shell = [block["code"] for block in blocks(page, "sh") if block["note"] != "not run"]
    return commands("\n".join(shell))


def to_run(page):
    """Those of its shell blocks. The README's table adds the ones that are in no page's blocks."""
    rows = re.findall(r"^\| `(lenet [^`]*)` \|", prose(page), re.MULTILINE)
    rows = commands("\n".join(rows)) if page.name == "README.md" else []
    rows = [words for words in rows if not any(words in in_blocks(other) for other in PAGES)]
    return [*filter(concrete, in_blocks(page) + rows)]


@pytest.fixture(scope="session")
def files(tmp_path_factory, mnist, trained_run):
    folder = tmp_path_factory.mktemp("manual")
    pictures, labels = mnist.train.pictures[:60].numpy(), mnist.train.labels[:60].numpy()
    pictures = pictures.reshape(-1, 28, 28)
    rows = np.column_stack([labels, pictures.reshape(-1, 784)])
    np.savetxt(folder / "train.csv", rows, "%d", ",")
    np.savetxt(folder / "test.csv", rows[:, 1:], "%d", ",")

    def save(name, *numbers):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        ink = np.pad(np.hstack(pictures[list(numbers)]), 8)
        Image.fromarray(255 - ink).save(folder / name)
        return "".join(map(str, labels[list(numbers)]))

    for n, label in enumerate(labels):
        save(f"my-symbols/{'abc'[label % 3]}/{n}.png", n)
    table = [f"{n}.png,{save(f'cells/{n}.png', n, n + 1, n + 2)}" for n in range(30)]
    (folder / "cells" / "labels.csv").write_text("\n".join(["file,label", *table]))
    for name in ("my-symbols", "cells"):
        shutil.make_archive(folder / name, "zip", folder / name)
    for name in ("photo.jpg", "scans/1.png", "zip.png", "cell.png"):
        save(name, 0, 1, 2, 3, 4)
    shutil.copytree(trained_run, folder / "runs" / "mine")
    for page in PAGES:
        for block in blocks(page, "python"):
            if (block["note"] or "").startswith("file: "):
                (folder / block["note"].removeprefix("file: ")).write_text(block["code"], "utf-8")
    return folder


def shortened(words):
    """Later flags win. Nothing is downloaded, and no port is taken from anyone."""
    asked, short = parse(words), ["--epochs", "1", "--limit", "40"]
    match words[0]:
        case "train":
            return [*words, *short, "--data", asked.data or "train.csv", "--plain"]
        case "reproduce":  # test_reproduce.py runs every name
            flags = [*words[1 + len(asked.names) :], *short, "--seeds=1", "--data=mnist=train.csv"]
            return ["reproduce", "perceptron", *flags]
        case "exercises":  # so that the commands after it have answers to mark and to train with
            return [*words, "--solved"]
        case "explore":
            return [*words, "--port", "0"]
    return words


@pytest.mark.usefixtures("no_pictures", "trusted_kernels")
@pytest.mark.parametrize("page", [*filter(to_run, PAGES)], ids=lambda page: page.name)
def test_the_commands_run(page, files, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "folder"))
    monkeypatch.setattr(BaseWSGIServer, "serve_forever", BaseWSGIServer.server_close)
    monkeypatch.setattr(webbrowser, "open", lambda _: None)
    for words in to_run(page):
        status, _, message = cli(*shortened(words))
        assert status == 0, (words, message)


def test_every_command_that_is_mentioned_can_be_parsed():
    quoted = [text for page in PAGES for text in re.findall(r"`(lenet [^`]*)`", prose(page))]
    shell = [block["code"] for page in PAGES for block in blocks(page, "sh")]
    found = commands("\n".join([*(" ".join(text.split()) for text in quoted), *shell]))
    complete = [words for words in found if words[1:] and concrete(words)]
    assert len(complete) > 40
    for words in complete:
        parse(["predict", "a.png", *words[1:]] if words[0] == "predict" else words)


def test_the_readme_is_among_the_pages_that_run():
    assert ["train", "--recipe", "paper"] in to_run(ROOT / "README.md")
