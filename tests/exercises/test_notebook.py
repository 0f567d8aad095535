"""The notebook runs from top to bottom, and says what its text claims."""

import json

import nbformat

from tests.test_docs import ROOT

NOTEBOOK = json.loads((ROOT / "docs" / "first-layer.ipynb").read_text("utf-8"))
CODE = [cell for cell in NOTEBOOK["cells"] if cell["cell_type"] == "code"]


def test_it_is_valid_and_stored_without_outputs():
    nbformat.validate(NOTEBOOK)
    assert all(cell["outputs"] == [] and cell["execution_count"] is None for cell in CODE)


def test_it_goes_from_a_rule_to_a_trained_network(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for cell in CODE:
        exec(compile("".join(cell["source"]), cell["id"], "exec"), namespace)
    out = capsys.readouterr().out
    assert "by the rule 0.92767, by moving z 0.92767" in out
    assert "ignores the gradient that it is given" in out
    assert "Swish passes, in float64, and so do its second derivatives" in out
    assert namespace["error"] < 0.1
    assert "raise NotImplementedError" in out
