"""Data sets, their file formats, and the way from a picture of bytes to a network's input."""
