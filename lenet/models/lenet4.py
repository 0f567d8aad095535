"""A reconstruction of LeNet-4. The 1998 paper gives the number of maps and units in each layer,
and two S2 maps for each of C1's; the sizes, the kernels and C3's table are our guesses.

layer    output      parameters
C1       4@28x28            104
S2       8@14x14             16
C3       16@10x10         1,616
S4       16@5x5              32
F5       120             48,120
output   10               1,210
                         51,098
"""

from lenet import nn
from lenet.models.network import DIGITS, Classes, Network, squashed

# Each C3 map sees all four C1 maps, through one or the other of their two subsamplings. Its number,
# in binary, says which: the sixteen maps are the sixteen ways to choose.
C3_READS = tuple({2 * i + (number >> i & 1) for i in range(4)} for number in range(16))


class LeNet4(Network):
    """(N, 1, 32, 32) → (N, classes)."""

    def __init__(self, classes: Classes = DIGITS) -> None:
        super().__init__(classes)
        self.c1 = squashed(nn.Conv2d(1, 4, 5))
        self.s2 = squashed(nn.RepeatMaps(2), nn.Subsample(8))
        self.c3 = squashed(nn.SparseConv2d(nn.connection_table(C3_READS, inputs=8), 5))
        self.s4 = squashed(nn.Subsample(16))
        self.f5 = squashed(nn.Flatten(), nn.Linear(16 * 5 * 5, 120))
        self.output = squashed(nn.Linear(120, len(self.classes)))
