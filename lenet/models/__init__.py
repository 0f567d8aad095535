"""The networks, one a file."""

from lenet import shipped
from lenet.models.alexnet import AlexNet, SmallAlexNet
from lenet.models.boosted import BoostedLeNet4
from lenet.models.hmax import HMAX
from lenet.models.lecun89 import LeCun89
from lenet.models.lenet1 import LeNet1
from lenet.models.lenet4 import LeNet4
from lenet.models.lenet5 import LeNet5
from lenet.models.mlp import MLP
from lenet.models.modern import ModernLeNet
from lenet.models.neocognitron import Neocognitron
from lenet.models.network import DIGITS, Network, Retina
from lenet.models.organising import organise
from lenet.models.perceptron import Perceptron
from lenet.models.swept import LINE_CLASSES, LineReader, Swept, SweptLeNet5

NETWORKS: dict[str, type[Network]] = {
    network.__name__: network
    for network in (
        *(Perceptron, MLP, Neocognitron, LeCun89, LeNet1, LeNet4, BoostedLeNet4, LeNet5),
        *(SweptLeNet5, HMAX, AlexNet, SmallAlexNet, ModernLeNet, LineReader),
    )
}

__all__ = [
    "DIGITS",
    "HMAX",
    "LINE_CLASSES",
    "MLP",
    "NETWORKS",
    "AlexNet",
    "BoostedLeNet4",
    "LeCun89",
    "LeNet1",
    "LeNet4",
    "LeNet5",
    "LineReader",
    "ModernLeNet",
    "Neocognitron",
    "Network",
    "Perceptron",
    "Retina",
    "SmallAlexNet",
    "Swept",
    "SweptLeNet5",
    "organise",
]

shipped.watch(__name__)
