"""An autograder for Gradescope: one zip file, which brings lenet's marker and its own Python."""

import os
import shlex
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from lenet.errors import LenetError
from lenet.exercises.sheets import sheets_of
from lenet.exercises.steps import Added, Additions, Exercise, Numbers, chosen

SETUP = """\
#!/usr/bin/env bash
# The image's Python may be older than lenet needs, so it only installs uv, which fetches another.
set -euo pipefail
cd "${AUTOGRADER:-/autograder}/source"
python3 -m pip install --target tools uv
tools/bin/uv venv --python 3.12 venv
tools/bin/uv pip install --python venv --compile-bytecode --torch-backend cpu torch numpy scipy
venv/bin/python -c "import lenet.exercises.worker"
"""
RUN = """\
#!/usr/bin/env bash
cd "${{AUTOGRADER:-/autograder}}/source"
venv/bin/python -m lenet gradcheck ../submission --json {options} > ../results/results.json
test -s ../results/results.json  # the marker's own status is 1 if any step fails
"""


def autograder(file: str | os.PathLike[str], steps: Numbers = None, add: Additions = ()) -> None:
    """Write the zip file that marks these steps. It holds an added step's blank, not its answer."""
    course, package = chosen(steps, add), Path(__file__).parents[1]
    if os.path.lexists(file):
        raise LenetError(f"{file} exists; remove it, or give another name")
    numbers = ",".join(str(step.number) for step in course if isinstance(step, Exercise))
    added: list[Exercise | Added] = [step for step in course if isinstance(step, Added)]
    options = ["--steps", numbers or "none", *(f"--add={s.file}:{s.function}" for s in added)]
    scripts = {"setup.sh": SETUP, "run_autograder": RUN.format(options=shlex.join(options))}
    files = scripts | sheets_of(added, solved=False)
    with ZipFile(file, "x", ZIP_DEFLATED) as archive:
        for name, text in files.items():
            entry = ZipInfo(name)
            entry.external_attr = 0o100755 << 16  # a file that may be run
            archive.writestr(entry, text)
        for source in sorted(package.rglob("*")):
            if source.suffix in (".py", ".json", ".toml"):
                archive.write(source, source.relative_to(package.parent))
