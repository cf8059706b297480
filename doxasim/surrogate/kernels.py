"""Decorators for compiled loops that allocate nothing, and so need not count references to their arrays."""

from numba.extending import register_jitable

from doxasim import compiling

kernel = compiling.jit(nogil=True, _nrt=False, error_model="numpy")
inlined = register_jitable(_nrt=False, error_model="numpy", forceinline=True)
"""Marks a part of a kernel. The function stays a plain one for Python and JAX."""

AHEAD = 24
"""How many meetings ahead a kernel starts to fetch an agent from memory."""
FAR = 2**19
"""An array of up to so many entries mostly stays in the cache, and nothing of it is fetched ahead."""
