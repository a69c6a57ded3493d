"""Support for numba kernels: compilation, pointers, SIMD operations and random numbers."""

from o2arc_gym.jit.compiler import WritableArraysMixin, compiled, inlined, kernel
from o2arc_gym.jit.pointers import (
    Pointer,
    allocate_scratch,
    are_bytes_equal,
    copy_bytes,
    get_row_pointer,
    offset_pointer,
    to_int64,
)
from o2arc_gym.jit.rng import Stream, mix_bits, randint, sample_bernoulli
