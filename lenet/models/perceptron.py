"""One McCulloch-Pitts unit for each class: it fires when its weighted sum is above zero."""

from torch.nn import Sequential

from lenet import nn
from lenet.models.network import DIGITS, Classes, Network, Retina


class Perceptron(Network):
    """(N, 1, 28, 28) or (N, inputs) → (N, classes) weighted sums. The largest names the class."""

    retina = Retina(plane=28, background=0.0, ink=1.0)

    def __init__(self, classes: Classes = DIGITS, *, inputs: int = 784) -> None:
        super().__init__(classes, inputs=inputs)
        self.output = Sequential(nn.Flatten(), nn.Linear(inputs, len(self.classes)))
