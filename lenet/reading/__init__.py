"""Reading handwriting, as the paper's graph transformer does: no cuts, and the likeliest path wins.

layout      a picture → a field, or the lines of writing on a page
passed_over writing on a page that is in none of those lines
crops       a line → the pictures of it that a network is shown
evidence    a reading held against the ink: spaces, edges, lookalikes and what is left unread
grammar     the pattern that a line must match
sweeping    a swept network's reading of a picture
separate    the reading of a network that knows single characters
reader      which of the two reads
tables      the same for each row of a table
results     what the caller gets
annotation  a picture of all that
decoding    a strip → its likeliest texts

Training a swept network, and the network that knows what is no character:

task        what the trainer, the dashboard and the export do otherwise for lines
setup       a run's settings, network and samples
line_sets   lines to learn from: real, composed of characters, or `synthetic`
strips      lines as samples, which `distortion` makes into batches
"""

from lenet.reading.reader import read
from lenet.reading.results import Character, Line, Reading

__all__ = ["Character", "Line", "Reading", "read"]
