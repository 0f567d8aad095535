"""Check every hand-written backward pass against finite differences and torch's own."""

import argparse


def declare(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    from lenet.checking.cases import CASES
    from lenet.checking.measure import COLUMNS, measure

    print(f"{'largest error':44}" + "".join(f"{column:>14}" for column in COLUMNS))
    failures = 0
    for case in CASES:
        errors = measure(case)
        failures += not errors.passed
        cells = "".join(f"{error:14.1e}" if error is not None else f"{'-':>14}" for error in errors)
        print(f"{case.name:44}{cells}  {'ok' if errors.passed else 'FAILED'}", flush=True)
    print(f"{len(CASES) - failures} of {len(CASES)} cases pass, in float64")
    return 1 if failures else 0
