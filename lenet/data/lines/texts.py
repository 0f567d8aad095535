"""What the lines say. Numbers have the shapes that they have on forms, but any digits."""

import re
from string import ascii_lowercase, ascii_uppercase

from numpy.random import Generator

from lenet.data.lines.glyphs import pick
from lenet.models.swept import OTHER

SCRIBBLE, BLOT = "~", "@"

# Each shape with its weight. 9 stands for any digit, 0 for a run of zeros and N for one to four
# digits; a is a word, A a word in capitals, and $ one letter or symbol that is like no digit.
SHAPES = {
    **{"": 2, "9": 9, "99": 10, "999": 8, "NN": 13, "NNN": 2, "N0": 3, "N N": 2, "9 999": 1},
    **{
        "N.9": 4,
        "N,9": 4,
        "9.N": 3,
        "9,N": 3,
        "99.N": 3,
        "99,N": 2,
        "N.0": 2,
        "9,90": 1.5,
        "N,0": 1,
    },
    **{"9.999.N": 0.7, "9,999.99": 0.7, ".N": 0.3, "N-N": 2, "99-99-N": 0.5, "99.99.N": 0.5},
    **{"-N": 2.5, "-99.N": 1, "-9,N": 1, "+N": 1, "N+N": 0.7, "N+9=N": 0.7, "N=N": 0.3},
    **{"N/N": 1.5, "99/99/N": 1.2, "9/9/N": 0.3, "99:99": 1.3, "9:N": 0.7},
    **{"a": 2.5, "A": 1.2, "$": 1.3, "a N": 0.6, "N a": 0.6, "$N": 1.3, "N$": 1.3, "N$N": 1},
    **{"AN": 0.4, SCRIBBLE: 0.7, f"N{SCRIBBLE}": 0.3, f"{SCRIBBLE}N": 0.3, BLOT: 0.6},
}
ENDINGS = (".", ".", ".", ".-", ".-", "-", "-", ",-", "=", ".=", ",")
UNLIKE_DIGITS = "acdefhkmnprtuvwxyABCDEFHKLMNRTUVWXY#$%€£*"
_SHAPES = [shape for shape, weight in SHAPES.items() for _ in range(round(10 * weight))]


def any_text(rng: Generator) -> str:
    text = "".join(_filled(slot, rng) for slot in pick(_SHAPES, rng))
    return text + pick(ENDINGS, rng) if text[-1:].isdigit() and rng.random() < 0.14 else text


def label_of(text: str) -> str:
    """Spaces are not read, and each run of anything but digits and signs is one OTHER."""
    return re.sub(r"[^0-9.,\-/:+=]+", OTHER, text.replace(" ", ""))


def _filled(slot: str, rng: Generator) -> str:
    match slot:
        case "9":
            return pick("000111" + 2 * "23456789", rng)
        case "N":
            return "".join(_filled("9", rng) for _ in range(pick((1, 2, 2, 3, 3, 4), rng)))
        case "0":
            return "0" * pick((2, 3, 3, 4), rng)
        case "$":
            return pick(UNLIKE_DIGITS, rng)
        case "A":
            rest = [pick(ascii_uppercase, rng) for _ in range(rng.integers(1, 4))]
            return "".join(rng.permutation([pick("AEHKMNRTUW", rng), *rest]))
        case "a":
            first = pick(ascii_uppercase, rng) if rng.random() < 0.3 else ""
            rest = [pick(ascii_lowercase, rng) for _ in range(rng.integers(1, 6))]
            return first + "".join(rng.permutation([pick("aemnrtu", rng), *rest]))
    return slot
