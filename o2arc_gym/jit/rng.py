"""Random numbers inside kernels: SplitMix64, whose state is one uint64 per env."""

import numpy as np

from o2arc_gym.jit.compiler import inlined
from o2arc_gym.jit.pointers import Pointer, to_int64

Stream = Pointer
"""A pointer to the uint64 state of a random stream."""

_STATE_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


@inlined
def mix_bits(word: np.uint64) -> np.uint64:
    """Hash ``word`` with the SplitMix64 finalizer.

    From Python, pass a uint64 array, because NumPy scalars warn on overflow.
    """
    word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return word ^ word >> np.uint64(31)


@inlined
def randint(rng: Stream, low: int, high: int) -> int:
    """Draw a uniform integer from ``low`` to ``high``, inclusive, and advance ``rng`` by one."""
    rng[0] += _STATE_INCREMENT
    random_bits = to_int64(mix_bits(rng[0]) >> np.uint64(32))
    return low + (random_bits * (high - low + 1) >> 32)


@inlined
def sample_bernoulli(rng: Stream, percent: int) -> bool:
    """Return True with probability ``percent`` / 100, and advance ``rng`` by one draw."""
    return randint(rng, 0, 99) < percent


@inlined
def advance_stream(rng: Stream, draw_count: int) -> None:
    """Advance ``rng`` by ``draw_count`` draws, in constant time."""
    rng[0] += _STATE_INCREMENT * np.uint64(draw_count)
