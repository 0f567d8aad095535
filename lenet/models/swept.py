"""Networks that are swept along a whole line: the paper's Space Displacement Neural Network.

Every layer is a convolution, so a strip of any width gives penalties at every fourth column:
(N, 1, 32, width) → (N, width // 4, classes + 1). The smallest wins. The last is the blank, which
means that no character is centred there.
"""

from collections.abc import Sequence

from torch.nn import Module, Sequential, init

from lenet import nn
from lenet.functional._checks import Pair
from lenet.models.codes import codes_for
from lenet.models.lenet5 import C3_READS
from lenet.models.network import DIGITS, Network, Retina, squashed

OTHER = "?"  # a letter, a word, a symbol or a scribble
SIGNS = ".,-/:+="
LINE_CLASSES = (*DIGITS, *SIGNS, OTHER)


def is_answer(text: str) -> bool:
    """However sure a network is of any other text, it is never accepted."""
    return OTHER not in text and bool(text.strip(SIGNS + " "))


class Swept(Network):
    task_module = "lenet.reading.task"
    stride = 4  # columns for each position
    stretches: tuple[float, ...] = (1,)  # a line is read at each of these multiples of its width
    smallest_wins = True

    @property
    def threshold(self) -> float:
        """The least confidence that is accepted, also before training has set one."""
        return self.thresholds.get("confidence", 0.85)


class LineReader(Swept):
    """The bundled reader of lines. Each position sees 60 columns: about four characters."""

    retina = Retina(plane=32, box=32, background=0.0, ink=1.0)  # padding with zeros adds paper
    # Crowded writing is read better wider, and sprawling writing narrower.
    stretches = 1, 0.7, 0.85, 1.2, 1.4

    def __init__(self, classes: Sequence[str] = LINE_CLASSES) -> None:
        super().__init__(classes)
        self.c1 = _rectified(1, 16, (6, 6), padding=(2, 2), stride=2)  # 16 rows
        self.c2 = _rectified(16, 32, (3, 3), (1, 1), nn.MaxPool2d(2))  # 8
        self.c3 = _rectified(32, 64, (3, 3), (1, 1), nn.MaxPool2d((2, 1)))  # 4
        self.c4 = _rectified(64, 96, (3, 3), (0, 1))  # 2
        self.c5 = _rectified(96, 128, (2, 3), (0, 1))  # 1
        self.c6, self.c7, self.c8 = (_rectified(128, 128, (1, 3), (0, 1)) for _ in range(3))
        penalties = nn.Conv2d(128, len(classes) + 1, 1)
        assert penalties.bias is not None
        init.constant_(penalties.bias[-1:], -3)  # most positions are blank
        self.output = Sequential(penalties, nn.Positions())


class SweptLeNet5(Swept):
    """LeNet-5's own 60,000 parameters. The blank's RBF code is that of a space."""

    retina = Retina(plane=32, box=32)

    def __init__(self, classes: Sequence[str] = DIGITS) -> None:
        super().__init__(classes)
        margin = nn.Pad2d((0, 14), self.retina.background)  # centres a window on each position
        self.c1 = squashed(margin, nn.Conv2d(1, 6, 5))
        self.s2 = squashed(nn.Subsample(6))
        self.c3 = squashed(nn.SparseConv2d(nn.connection_table(C3_READS, inputs=6), 5))
        self.s4 = squashed(nn.Subsample(16))
        self.c5 = squashed(nn.Conv2d(16, 120, 5))
        self.f6 = squashed(nn.Conv2d(120, 84, 1))
        # Raw distances differ by hundreds, which would leave the graph one path to learn from.
        distances = nn.SweptRBF(codes_for([*classes, " "]), temperature=16)
        self.output = Sequential(nn.Positions(), distances)


def _rectified(
    inputs: int, maps: int, size: Pair, padding: Pair, *pooling: Module, stride: int = 1
) -> Sequential:
    """With He's initialisation: from smaller weights, so deep a network learns only the blank."""
    convolution = nn.Conv2d(inputs, maps, size, stride, padding)
    init.kaiming_uniform_(convolution.weight, nonlinearity="relu")
    # A batch has lines of one width, so the running statistics have to span many batches.
    norm = [nn.BatchNorm2d(maps, momentum=0.05)] if inputs > 1 else []
    return Sequential(convolution, *pooling, *norm, nn.ReLU())
