"""The `lenet` command. Each subcommand is a module with `declare(parser)` and `run(arguments)`.

Those modules import torch inside `run`, so that `--help` and mistyped flags answer at once.
"""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from lenet.errors import LenetError, printable
from lenet.wording import ON_COMMAND_LINE

COMMANDS = ("train", "eval", "predict", "export", "explore", "gradcheck", "exercises", "reproduce")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = Parser(prog="lenet", description="LeNet, with every backward pass written by hand.")
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    # A command that is named is the only one imported: training needs no reader and no course.
    argv = sys.argv[1:] if argv is None else argv
    for name in [argv[0]] if argv and argv[0] in COMMANDS else COMMANDS:
        command = import_module(f"lenet.cli.{name}")
        subparser = subcommands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.declare(subparser)
        subparser.set_defaults(command=command)
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows lacks most characters
    arguments = parse(argv)
    wording = ON_COMMAND_LINE.set(True)
    try:
        return arguments.command.run(arguments) or 0
    except LenetError as error:
        _complain(str(error))
    except BrokenPipeError:
        pass  # whoever was reading, such as `head`, has had enough
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _complain(f"{where}{error.strerror or error}")
    except KeyboardInterrupt as interrupt:
        _complain(f"interrupted{interrupt}")
        return 130
    except MemoryError:
        _complain("there is not enough memory; close other programs, or give less data")
    finally:
        ON_COMMAND_LINE.reset(wording)
    return 1


def _complain(message: str) -> None:
    # One write, or torchrun's processes mix their lines.
    sys.stderr.write(f"lenet: {printable(message)}\n")
