"""Lines of writing made up for training, as strips and their texts."""

from lenet.data.lines.composition import compose
from lenet.data.lines.synthesis import synthesise

__all__ = ["compose", "synthesise"]
