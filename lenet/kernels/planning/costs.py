"""Whether the kernels or torch's own ops are faster: a fixed estimate, so that runs repeat.

The times are nanoseconds for both passes on one core, fitted to single layers on a Zen 3 with AVX2.
They need only be right to within the margin by which one side usually wins.
"""

from dataclasses import dataclass
from math import ceil, prod

from lenet.kernels.native import stage as kinds
from lenet.kernels.native.lanes import LANES
from lenet.kernels.planning.draft import Draft
from lenet.kernels.planning.layer import Layer, is_ours

CORES = 2  # assumed, because the choice and so the bits must not depend on the number of threads
FULL_BATCH = 128  # what is faster here is taken to be faster for every larger batch
FUSED_CALL = 100_000
PYTHON_FUNCTION = 80_000  # what one of our plain layers adds to torch's op
TRANSPOSING = 3 * LANES / 8  # a vector, on its way into or out of the lanes
CROWDING = 1.4  # the slowdown when the rows of a matrix share a few sets of the cache
FEWER_PRODUCTS = 0.65  # what winograd.py leaves of a convolution's time
SUMMING_LANES = 1.5  # a convolution's weight, in each block

# Beyond these numbers of weights, torch's matrix products are at least as fast as the kernels.
# Each block reads a whole matrix, so wider blocks can afford a larger one.
WIDEST = {kinds.CONVOLUTION: 1 << 17, kinds.WINOGRAD: 1 << 19, kinds.DENSE: LANES**2 << 13}

# torch's time for a call, a multiply-add of 8 lanes and an entry of x or of the output; and the
# kernels' for a multiply-add and an entry, each of a whole block.
_TIMES = {
    kinds.CONVOLUTION: (200_000, 0.68, 2.0, 0.58, 4),
    kinds.DENSE: (50_000, 0.60, 0.3, 0.63, 2),
    kinds.RBF: (100_000, 8.0, 0.3, 1.6, 4),
    kinds.AVERAGE: (25_000, 0, 3.5, 0, 3),
    kinds.MAXIMUM: (25_000, 0, 4.0, 0, 3),
    kinds.PAD: (0, 0, 0, 0, 2),  # free within a convolution
    kinds.REPEAT: (12_000, 0, 0.3, 0, 1.5),  # most often an activation
    kinds.DROPOUT: (0, 0, 0, 0, 2),  # torch draws the noise either way
    kinds.SUM: (12_000, 0, 0.5, 0, 1.5),
    **dict.fromkeys((kinds.BATCH_NORM, kinds.FIXED_NORM), (60_000, 0, 1.2, 0, 3)),
    **dict.fromkeys((kinds.LEAKY_RELU, kinds.ELU, kinds.SILU, kinds.GELU), (12_000, 0, 0.6, 0, 3)),
}


@dataclass
class Cost:
    """Of a run of layers."""

    torch_calls: float = 0
    torch_sample: float = 0
    our_block: float = 0

    def add(self, layer: Layer, drafts: list[Draft]) -> None:
        if is_ours(layer):
            self.torch_calls += PYTHON_FUNCTION
        for draft in drafts:
            call, torch_product, torch_entry, our_product, our_entry = _TIMES[draft.kind]
            products = draft.weights * prod(draft.out_shape[1:])
            entries = prod(draft.shape) + prod(draft.out_shape)
            if draft.kind == kinds.DENSE and prod(draft.shape) % 256 == 0:
                our_product *= CROWDING
            if suits_winograd(draft):
                our_product *= FEWER_PRODUCTS
            self.torch_calls += call
            self.torch_sample += products * torch_product / LANES + entries * torch_entry
            self.our_block += products * our_product + entries * our_entry
            if draft.kind == kinds.CONVOLUTION:
                self.our_block += SUMMING_LANES * draft.weights

    def pays(self, samples: int, transposed: int) -> bool:
        """A block costs the same however few of its lanes are full, and occupies one core."""
        samples, block = min(samples, FULL_BATCH), self.our_block + TRANSPOSING * transposed
        ours = FUSED_CALL + ceil(samples / LANES / CORES) * block
        return ours < self.torch_calls + samples * self.torch_sample / CORES


def suits_winograd(draft: Draft) -> bool:
    """With few maps, or small ones, the transforms cost more than they save."""
    plain = (draft.window, draft.stride, draft.dilation) == ((3, 3), (1, 1), (1, 1))
    if not (draft.kind == kinds.CONVOLUTION and plain and draft.table is None):
        return False
    return min(draft.shape[0], draft.out_shape[0]) >= 8 and min(draft.out_shape[1:]) >= 6


def too_wide(draft: Draft) -> bool:
    kind = kinds.WINOGRAD if suits_winograd(draft) else draft.kind
    return draft.weights > WIDEST.get(kind, draft.weights)
