"""The process in which `marks.py` has the steps marked. It writes each mark as a line of JSON."""

import faulthandler
import json
import os
import pickle
import sys
from dataclasses import asdict
from pathlib import Path

import torch
import torch.fx.experimental.symbolic_shapes  # or autograd would, in the first step's time

from lenet.exercises.marking import mark_step


def main(folder: str, results: str, stack: str, seconds: str) -> None:
    steps = pickle.load(sys.stdin.buffer)
    sys.dont_write_bytecode = True  # into the student's folder, where it could go stale
    torch.set_num_threads(1)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    with Path(stack).open("w") as dump, Path(results).open("w", encoding="ascii") as marks:
        faulthandler.enable(dump)
        for step in steps:
            # Its timer is a thread in C, so it works on every system and needs no GIL.
            faulthandler.dump_traceback_later(float(seconds), file=dump, exit=True)
            print(json.dumps(asdict(mark_step(step, Path(folder)))), file=marks, flush=True)
    os._exit(0)  # without waiting for a thread that a student has started


if __name__ == "__main__":
    main(*sys.argv[1:])
