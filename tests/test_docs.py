"""The Python examples in the README and the docs run, and their links lead somewhere.

A page's Python blocks run in order, in one namespace and a temporary folder. A block with `>>>` is
a doctest.
"""

import doctest
import re
import sys
import textwrap
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
import torch

import lenet
from benchmarks import changing_backward
from tests.manual import PAGES, ROOT, blocks, prose

README = ROOT / "README.md"
CUSTOM_LAYER = ROOT / "docs" / "custom-layer.md"
CHANGING_BACKWARD = ROOT / "docs" / "changing-backward.md"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


def examples(page):
    return [block for block in blocks(page, "python") if block["note"] != "not run"]


def run_examples(page):
    namespace = {"__name__": "__main__"}
    for block in examples(page):
        note, code = block["note"] or "", textwrap.dedent(block["code"])
        line = block.string.count("\n", 0, block.start("code"))
        if note.startswith("file: "):
            Path(note.removeprefix("file: ")).write_text(code, "utf-8")
        if re.search(r"^>>>", code, re.MULTILINE):
            test = doctest.DocTestParser().get_doctest(code, namespace, page.name, str(page), line)
            runner, report = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS), []
            failed, _ = runner.run(test, out=report.append, clear_globs=False)
            assert not failed, "".join(report)
            namespace.update(test.globs)
        else:
            exec(compile("\n" * line + code, page, "exec"), namespace)
    return namespace


def anchors(page):
    """The names that GitHub gives the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    broken = []
    for link in re.findall(r'(?:\]\(|src="|href="|^\[[^\]^]+\]: )([^\s)"]+)', text, re.MULTILINE):
        if re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (
            anchor and target.suffix == ".md" and anchor not in anchors(target)
        ):
            broken.append(link)
    return broken


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page not in (README, CHANGING_BACKWARD)],
    ids=lambda page: page.name,
)
def test_the_examples_run(page):
    run_examples(page)


def test_the_readmes_loop_learns(monkeypatch, mnist):
    """From a tenth of the pictures."""
    monkeypatch.setattr(lenet, "open_dataset", lambda _: replace(mnist, test=mnist.test[:1000]))
    monkeypatch.setattr(torch, "randperm", lambda count: torch.arange(count // 10))
    assert run_examples(README)["error"] < 0.3


@pytest.fixture
def short_runs(monkeypatch, mnist, no_pictures):
    """Cuts each `lenet.train` to two steps on the CPU, and lists the runs."""
    train, runs = lenet.train, []
    np.savez("few.npz", **arrays(mnist.train[:200], "train"), **arrays(mnist.test[:50], "test"))

    def shortened(**settings):
        short = {"data": "few.npz", "epochs": 1, "validation": 0, "device": "cpu"}
        runs.append(train(**settings | short))
        return runs[-1]

    monkeypatch.setattr(lenet, "train", shortened)
    return runs


def arrays(samples, split):
    return {f"x_{split}": samples.pictures[:, 0].numpy(), f"y_{split}": samples.labels.numpy()}


def test_each_changed_rule_trains_to_other_weights_and_is_undone(short_runs, capsys):
    run_examples(CHANGING_BACKWARD)
    watched, *others = (run.model.c1[0].weight for run in short_runs)
    assert capsys.readouterr().out.count("(128, 6, 28, 28)") == 1  # the δ of a real batch at C1
    assert len(others) == 4
    for first, second in combinations(others, 2):
        assert not torch.allclose(first, second, atol=1e-3)
    torch.testing.assert_close(lenet.train(plain=True).model.c1[0].weight, watched, atol=0, rtol=0)


def test_the_changed_rules_turn_the_gradient_and_fail_gradcheck(short_runs):
    x = torch.randn(2, 6, 4, 4, dtype=torch.float64, requires_grad=True)
    layer = lenet.models.LeNet5().s2.double()
    for name, rule in changing_backward.rules().items():
        *below_f6, f6 = changing_backward.measure(rule, seed=0).angles[0].tolist()
        assert min(below_f6) > 10
        assert (f6 < 0.01) == (name != "Binary activations")  # no feedback weight is above F6
        with rule():
            assert not lenet.gradcheck(layer, x)
    assert lenet.gradcheck(layer, x)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_resolve(page):
    assert broken_links(page) == []


def test_the_tests_that_back_the_support_table_exist():
    suite = "".join(file.read_text("utf-8") for file in (ROOT / "tests").rglob("test_*.py"))
    named = set(re.findall(r"`(test_\w+)`", prose(CUSTOM_LAYER)))
    assert named
    assert {name for name in named if f"def {name}(" not in suite} == set()


def test_gradcheck_says_what_the_page_on_custom_layers_shows(cli):
    source = blocks(CUSTOM_LAYER, "python")[0]["code"]
    Path("my_layer.py").write_text(source, "utf-8")
    assert cli("gradcheck", "my_layer.py:Leaky")[0] == 0
    Path("my_layer.py").write_text(source.replace(".sum(", ".mean("), "utf-8")
    status, out, _ = cli("gradcheck", "my_layer.py:Leaky")
    assert status == 1
    shown = blocks(CUSTOM_LAYER, "text")[0]["code"]
    assert out.splitlines()[1:] == shown.splitlines()[1:]  # the first line's figure is rounding


def written(text):
    Path("page.md").write_text(text, "utf-8")
    return Path("page.md")


def test_a_wrong_example_is_noticed():
    start = "```python\nn = 2\n```\n<!-- not run -->\n```python\nn = 3\n```\n"
    run_examples(written(start + "```python\n>>> n\n2\n```"))
    with pytest.raises(AssertionError, match="Expected"):
        run_examples(written(start + "```python\n>>> n\n3\n```"))
    with pytest.raises(ZeroDivisionError):
        run_examples(written(start + "```python\nn / 0\n```"))


def test_a_broken_link_is_noticed():
    page = written("# A, b\n[](#a-b) [](page.md) [](#c) ![](gone.png) `f[0](x)` [](https://a.test)")
    assert broken_links(page) == ["#c", "gone.png"]
