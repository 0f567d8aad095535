"""Check our backward passes, one of your own, or a folder of exercises."""

import argparse
import json
from pathlib import Path

from lenet.cli.exercises import add_choice
from lenet.errors import LenetError, printable
from lenet.user_code import function_named


def declare(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = (
        "targets:\n"
        "  (none)         all of lenet's own layers\n"
        "  LAYER          one of them, such as conv2d\n"
        "  FILE.py:Class  a torch.autograd.Function with a static example(); the file is run\n"
        "  DIR            the folder that `lenet exercises` wrote, or one file of it; they are run"
    )
    parser.add_argument("target", nargs="?", metavar="TARGET", help="what to check")
    parser.add_argument(
        "--json", action="store_true", help="a DIR's marks, as Gradescope takes them"
    )
    parser.add_argument(
        "--tolerance", type=float, help="the relative error to allow a FILE.py:Class, such as 1e-4"
    )
    add_choice(parser)


def run(arguments: argparse.Namespace) -> int:
    from lenet.exercises.steps import held

    target = arguments.target
    options = [name for name in ("json", "steps", "add") if getattr(arguments, name)]
    is_function = bool(target) and (":" in Path(target).name or target.endswith(".py"))
    is_course = bool(target) and (Path(target).is_dir() or held(Path(target)))
    if arguments.tolerance is not None and (is_course or not is_function):
        raise LenetError("--tolerance is for a Function of your own; give it as FILE.py:Class")
    if is_course:
        passed = check_exercises(target, arguments.steps, arguments.add, arguments.json)
    elif options:
        remedy = "give the folder that `lenet exercises` wrote"
        raise LenetError(f"--{options[0]} is for exercises; {remedy}")
    elif target is None or target.isidentifier():
        passed = check_ours(target)
    elif is_function:
        passed = check_yours(target, arguments.tolerance or 0)
    else:
        raise LenetError(f"there is no folder {target}; see lenet gradcheck --help for the targets")
    return 0 if passed else 1


def check_exercises(target: str, steps: str | None, add: list[str] | None, as_json: bool) -> bool:
    from lenet.exercises import mark
    from lenet.exercises.steps import chosen, held

    if as_json and Path(target).is_dir():
        add = add or []  # or a student could make up steps, and earn points for them
        if not held(Path(target)):
            # With no results at all, Gradescope would tell the student that the marker is broken.
            course = chosen(steps, add)
            output = (
                f"No step, such as {course[0].file}, is here; hand in the files, not their folder."
            )
            print(json.dumps({"score": 0, "max_score": len(course), "output": output}, indent=2))
            return False
    marks = mark(target, steps=steps, add=add)
    _show(json.dumps(marks.gradescope(), indent=2) if as_json else str(marks))
    return bool(marks)


def check_ours(layer: str | None) -> bool:
    from lenet.checking.cases import cases_of
    from lenet.checking.measure import COLUMNS, diagnose, measure
    from lenet.exercises.mistakes import UsualMistakes

    cases, passes = cases_of(layer), 0
    print(f"{'largest error':36}" + "".join(f"{column:>14}" for column in COLUMNS))
    for case in cases:
        try:
            errors = measure(case)
        except Exception as error:  # an edited Function
            print(f"{case.name:36}  FAILED: {error}")
        else:
            cells = "".join(f"{e:14.1e}" if e is not None else f"{'-':>14}" for e in errors[:4])
            print(f"{case.name:36}{cells}  {'ok' if errors.passed else 'FAILED'}", flush=True)
            if errors.passed:
                passes += 1
                continue
        for line in diagnose(case, UsualMistakes):
            print(f"    {line}")
    print(f"{passes} of {len(cases)} cases pass, in float64")
    return passes == len(cases)


def check_yours(target: str, tolerance: float) -> bool:
    from lenet.checking import gradcheck
    from lenet.checking.calls import function_in, importing_from
    from lenet.checking.trial import isolated

    file, name = function_named(target)
    with importing_from(file.parent), isolated():
        report = gradcheck(function_in(file, name), tolerance=tolerance)
    if report.error:
        raise LenetError(report.error)
    _show(report.text)
    return report.passed


def _show(text: str) -> None:
    print(*map(printable, text.split("\n")), sep="\n")
