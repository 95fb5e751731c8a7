"""The Numba kernels behind the layers' fast paths. Private: models use `harness.layers`.

Each layer imports its kernel on first use, so that GPU runs and exports never import Numba.
Numba's cache notices edits only to a kernel's own file. After changing `simd` or `matmul`, delete
this directory's `__pycache__`.
"""
