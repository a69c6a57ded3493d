"""The record that every feature generator yields, and the search's array types."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

type IntegerArray = NDArray[np.integer]
"""An array of any integer dtype: colours, labels, coordinates or counts."""
type CostArray = NDArray[np.float64]
"""Description lengths in bits."""
type Bitset = NDArray[np.uint64]
"""Sets of cells with shape (..., word_count), at one bit per cell."""


class Feature(NamedTuple):
    """A source, predicate or integer attribute, evaluated on one grid.

    Attributes:
        name: The text that represents it in a rule's description.
        cost: Its description length in bits.
        values: A scalar or an array that broadcasts to the grid's shape.
    """

    name: str
    cost: float
    values: ArrayLike


type Features = Iterator[Feature]
"""A generator's features. Their names, costs and order are the same for every grid."""
