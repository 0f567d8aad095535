"""How a step runs, decided once for a run: by the Functions, or by the compiled kernels.

The Functions are the definition. The kernels run only after a batch has gone through both and come
out the same, so an edit to a Function is always obeyed.

functions.py    the back end that runs the definition, and what any back end offers
kernels.py      the back end that runs the kernels
choice.py       the check, and the choice
"""

from lenet.backends.choice import choose, covers
from lenet.backends.functions import Backend, Step

__all__ = ["Backend", "Step", "choose", "covers"]
