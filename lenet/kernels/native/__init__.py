"""Numba, as the kernels use it: raw pointers (memory.py), SIMD (lanes.py, tiles.py), the record
that describes a layer (stage.py), and compiling and threads (launch.py, cache.py)."""
