"""The pages of the manual, and their blocks of code.

The line before a block may hold `<!-- not run -->`, or `<!-- file: NAME -->` to have the block
saved under that name as well.
"""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"(?:<!-- (?P<note>[^\n]*?) -->\s*)?^ *```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^ *```",
    re.MULTILINE | re.DOTALL,
)


def blocks(page, language):
    return [b for b in BLOCK.finditer(page.read_text("utf-8")) if b["language"] == language]


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))
