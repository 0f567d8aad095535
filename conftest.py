"""What has to be set before the tests import NumPy and torch."""

import gc
import os

# The workers already fill the cores. The variable also reaches the programs that tests start.
os.environ["OMP_NUM_THREADS"] = "1"
# glibc would hand freed tensors back to the system, and fault their pages in again for the next.
os.environ |= {"MALLOC_MMAP_THRESHOLD_": str(1 << 25), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
gc.set_threshold(100_000)  # each full collection walks all of torch, and by default there are many
