"""From a file to characters as MNIST would show them. Nothing here knows about networks.

files       any format → an upright, opaque picture
paper       → grey with dark ink, and how much darker than its surroundings each pixel is
rules       ruled and squared paper → plain paper
marks       measures of a patch of ink
clutter     which marks are specks, frames or the edges of things
ink         → the strokes, without those
cuts        a line of them → the places where one character might end and the next begin
normalise   strokes → 28x28
"""

from lenet.pictures.files import (
    MAX_PIXELS,
    SUFFIXES,
    Page,
    Source,
    open_picture,
    pages_of,
    pixels_of,
)
from lenet.pictures.ink import Ink, find_ink
from lenet.pictures.listing import is_visible, pictures_in
from lenet.pictures.normalise import character, normalised

__all__ = [
    "MAX_PIXELS",
    "SUFFIXES",
    "Ink",
    "Page",
    "Source",
    "character",
    "find_ink",
    "is_visible",
    "normalised",
    "open_picture",
    "pages_of",
    "pictures_in",
    "pixels_of",
]
