"""Between torch's layout, a row for each sample, and the kernels', a lane for each sample."""

from lenet.kernels.lanes import LANES, ahead, load_transposed, store, store_rows, zeros
from lenet.kernels.memory import Pointer, kernel, offset


@kernel
def clear(vectors: Pointer, size: int) -> None:
    for j in range(size):
        store(vectors, j, zeros(vectors, 1))


@kernel
def to_lanes(rows: Pointer, samples: int, size: int, vectors: Pointer) -> None:
    """Lanes beyond `samples` get zeros. With δ zero there too, they add nothing to any gradient."""
    samples = min(samples, LANES)
    if samples == LANES and size >= LANES:
        for start in range(0, size, LANES):
            j = min(start, size - LANES)
            store(vectors, j, load_transposed(offset(rows, j), size))
        return
    for j in range(size):
        store(vectors, j, zeros(vectors, 1))
        for lane in range(samples):
            vectors[j * LANES + lane] = rows[lane * size + j]


@kernel
def to_rows(vectors: Pointer, samples: int, size: int, rows: Pointer, width: int) -> None:
    """The reverse, into rows that lie `width` numbers apart."""
    samples = min(samples, LANES)
    if samples == LANES and size >= LANES:
        for start in range(0, size, LANES):
            j = min(start, size - LANES)
            store_rows(offset(rows, j), width, load_transposed(ahead(vectors, j), LANES))
        return
    for lane in range(samples):
        for j in range(size):
            rows[lane * width + j] = vectors[j * LANES + lane]
