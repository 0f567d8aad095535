"""Check our backward passes, or one of your own, against finite differences."""

import argparse


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "function",
        nargs="?",
        metavar="FILE.py:Class",
        help="a torch.autograd.Function with a static example() that returns a tuple of its "
        "arguments; the file is run (default: all of lenet's own Functions)",
    )


def run(arguments: argparse.Namespace) -> int:
    passed = check_ours() if arguments.function is None else check_yours(arguments.function)
    return 0 if passed else 1


def check_ours() -> bool:
    from lenet.checking.cases import CASES
    from lenet.checking.measure import COLUMNS, measure

    print(f"{'largest error':36}" + "".join(f"{column:>14}" for column in COLUMNS))
    passes = 0
    for case in CASES:
        try:
            errors = measure(case)
        except RuntimeError as error:  # an edited backward, whose shapes no longer fit
            print(f"{case.name:36}  FAILED: {error}")
            continue
        passes += errors.passed
        cells = "".join(f"{error:14.1e}" if error is not None else f"{'-':>14}" for error in errors)
        print(f"{case.name:36}{cells}  {'ok' if errors.passed else 'FAILED'}", flush=True)
    print(f"{passes} of {len(CASES)} cases pass, in float64")
    return passes == len(CASES)


def check_yours(target: str) -> bool:
    from lenet.checking.user_function import opened
    from lenet.checking.verdict import check

    with opened(target) as function:
        verdicts = check(function)
    width = max(len(verdict.input) for verdict in verdicts)
    for verdict in verdicts:
        print(
            f"{verdict.input:{width}}  {'ok' if verdict.passed else 'FAILED':6}  {verdict.finding}"
        )
        if verdict.cause:
            print(f"{'':{width + 10}}{verdict.cause}")
    passed = all(verdict.passed for verdict in verdicts)
    print(f"{function.name} {'passes' if passed else 'fails'}, in float64")
    return passed
