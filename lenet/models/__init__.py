"""The networks, one a file."""

from lenet.models.boosted import BoostedLeNet4
from lenet.models.lecun89 import LeCun89
from lenet.models.lenet1 import LeNet1
from lenet.models.lenet4 import LeNet4
from lenet.models.lenet5 import LeNet5
from lenet.models.mlp import MLP
from lenet.models.modern import ModernLeNet
from lenet.models.network import DIGITS, Network, Retina
from lenet.models.perceptron import Perceptron
from lenet.models.swept import LINE_CLASSES, LineReader, Swept, SweptLeNet5

CLASSIFIERS: dict[str, type[Network]] = {
    network.__name__: network
    for network in (Perceptron, MLP, LeCun89, LeNet1, LeNet4, BoostedLeNet4, LeNet5, ModernLeNet)
}
NETWORKS = CLASSIFIERS | {network.__name__: network for network in (LineReader, SweptLeNet5)}

__all__ = [
    "CLASSIFIERS",
    "DIGITS",
    "LINE_CLASSES",
    "MLP",
    "NETWORKS",
    "BoostedLeNet4",
    "LeCun89",
    "LeNet1",
    "LeNet4",
    "LeNet5",
    "LineReader",
    "ModernLeNet",
    "Network",
    "Perceptron",
    "Retina",
    "Swept",
    "SweptLeNet5",
]
