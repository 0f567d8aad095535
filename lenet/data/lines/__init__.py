"""Lines of writing made up for training, as strips and their texts.

composition   any set of single characters → lines of them
synthesis     nothing → lines as they come on forms, by these steps:
texts         what a line says, and its label
forms, glyphs how each character is written or printed
hand          → the characters in their places
page          → ink, among frames, rules and stray strokes
camera        → a picture
"""

from lenet.data.lines.composition import compose
from lenet.data.lines.synthesis import synthesise

__all__ = ["compose", "synthesise"]
