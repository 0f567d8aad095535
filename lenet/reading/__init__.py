"""Reading handwriting, as the paper's reader does: cut too often, and let the network choose.

tilt        ink that runs uphill → level ink
lines       ink → lines of writing
scoring     a piece of ink → what the network reads there, and what that reading costs
graph       a line's pieces, between its cuts → the cheapest path from its start to its end
punctuation a line that has been read → the points, dashes and slashes that it lacks
reader      a picture → its text, or the reason to reject it
results     what the caller gets
annotation  a picture of all that
"""

from lenet.reading.reader import read
from lenet.reading.results import Character, Reading

__all__ = ["Character", "Reading", "read"]
