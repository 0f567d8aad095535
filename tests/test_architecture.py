"""The core stands alone. `lint-imports` holds the layers; these hold what it cannot."""

import json
import subprocess
import sys
from graphlib import TopologicalSorter

import grimp

EXTRAS = {"kernels", "reading", "pictures", "checking", "exercises", "explorer", "experiments"}

UNTIL_THE_FIRST_UPDATE = """
import inspect, json, os, sys
import torch

def note(frame, event, _):
    code, module = frame.f_code, frame.f_globals.get("__name__", "")
    is_function = code.co_flags & inspect.CO_OPTIMIZED and code.co_name.isidentifier()
    if event == "call" and is_function and module.startswith("lenet") and ".py" in code.co_filename:
        entered.add(module)
        if code.co_qualname == "AdamW.update":
            print(json.dumps([sorted(entered), list(sys.modules)]), flush=True)
            os._exit(0)

entered = set()
sys.setprofile(note)
from lenet.cli import main
main(["train", "--plain", "--device", "cpu"])
"""


def test_a_plain_run_meets_few_files_and_no_extra(tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    program = [sys.executable, "-c", UNTIL_THE_FIRST_UPDATE]
    done = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    entered, imported = json.loads(done.stdout)
    assert len(entered) <= 60, entered
    ours = [name for name in imported if name.startswith("lenet.")]
    assert [name for name in ours if {*name.split(".")} & {*EXTRAS, "readers"}] == []
    assert not {"numba", "scipy", "torchvision"} & set(imported)


def test_no_module_imports_itself_by_way_of_others():
    """Imports for annotations and inside functions count too."""
    graph = grimp.build_graph("lenet", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # which raises at a circle
    assert order.index("lenet.training.loop") < order.index("lenet.training.run")
