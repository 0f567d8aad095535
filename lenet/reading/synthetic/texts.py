"""What the lines say. Numbers have the shapes that they have on forms, but any digits."""

import re
from collections.abc import Sequence
from string import ascii_lowercase, ascii_uppercase

from numpy.random import Generator

from lenet.models.swept import LINE_CLASSES, OTHER
from lenet.reading.synthetic.pen import pick

SCRIBBLE, BLOT = "\1", "\2"

# Shapes by their weights. 9 stands for any digit, 0 for a run of zeros and N for one to four
# digits; a is a word, A a word in capitals, $ one letter or symbol, and _ a space.
NUMBERS = {
    10: "99 999 NN",
    7: "9",
    3.5: "N.9 N,9 N0 9.N 9,N 99.N",
    2: "NNN N_N 99,N N.0 N-N -N N.999",
    1.2: "9,90 N,0 N,999 9_999 -99.N -9,N N/N 99/99/N 99:99",
    0.6: "9.999.N 9,999.99 99-99-N 99.99.N +N N+N N+9=N 9:N -_N",
    0.3: ".N N=N 9/9/N -",
}
OTHERS = {3: "$N N$ N$N", 2: "a $", 1: "A (N)", 0.5: "a_N N_a AN $N.99 9$9 N.9$"}
# By hand a bare stroke is mostly a 1. It takes many examples to learn that in print it never is.
PRINTED_NUMBERS = NUMBERS | {6: "N/N 9/9 99/99/N"}
PRINTED_OTHERS = OTHERS | {0.7: r"(N) (N.9) [N] {N} N(N N)N N( )N N|N N\N N\9 \N N\ N^9 ^N N! N'"}
ENDINGS = (".", ".", ".", ".-", ".-", "-", "-", ",-", "=", ".=", ",")
# Those that are like no digit by hand, and those that only print tells from digits and dirt.
BY_HAND = "acdefhkmnprtuvwxyABCDEFHKLMNRTUVWXY&@?" + 2 * "#$$%%€£*<>^×"
IN_PRINT = "bgijqszGJPQSZ" + 2 * "!\"'`()[]{}\\;_~°±÷¥¢§²³½¼µ*^$&?"


def any_text(rng: Generator, printed: bool, others: float) -> str:
    """`others` is the share of the texts that hold more than digits and signs."""
    if not printed and rng.random() < 0.035:
        shape = pick(("", "", "", "", SCRIBBLE, BLOT, f"N{SCRIBBLE}", f"{SCRIBBLE}N"), rng)
    else:
        shape = pick((_OTHERS if rng.random() < others else _NUMBERS)[printed], rng)
    text = "".join(_filled(slot, BY_HAND + IN_PRINT * printed, rng) for slot in shape)
    closed = text[-1:].isdigit() and rng.random() < (0.04 if printed else 0.16)
    return text + pick(ENDINGS, rng) if closed else text


def label_of(text: str, known: Sequence[str] = ()) -> str:
    """Spaces are not read. Each run of anything but digits, signs and the `known` is one OTHER."""
    names = (c if c in LINE_CLASSES or c in known else OTHER for c in text.replace(" ", ""))
    return re.sub(re.escape(OTHER) + "+", OTHER, "".join(names))


def _weighted(shapes: dict[float, str]) -> list[str]:
    return [shape for weight, some in shapes.items() for shape in some.split() * round(10 * weight)]


_NUMBERS = _weighted(NUMBERS), _weighted(PRINTED_NUMBERS)
_OTHERS = _weighted(OTHERS), _weighted(PRINTED_OTHERS)


def _filled(slot: str, symbols: str, rng: Generator) -> str:
    match slot:
        case "9":
            return pick("000111" + 2 * "23456789", rng)
        case "N":
            return "".join(_filled("9", "", rng) for _ in range(pick((1, 2, 2, 3, 3, 4), rng)))
        case "0":
            return "0" * pick((2, 3, 3, 4), rng)
        case "$":
            return pick(symbols, rng)
        case "A":
            rest = [pick(ascii_uppercase, rng) for _ in range(rng.integers(1, 4))]
            return "".join(rng.permutation([pick("AEHKMNRTUW", rng), *rest]))
        case "a":
            first = pick(ascii_uppercase, rng) if rng.random() < 0.3 else ""
            rest = [pick(ascii_lowercase, rng) for _ in range(rng.integers(1, 6))]
            return first + "".join(rng.permutation([pick("aemnrtu", rng), *rest]))
    return slot.replace("_", " ")
