"""A table of results, independent of its output format."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    """A header and rows of the same length.

    Attributes:
        header: The column titles.
        rows: The cells, which are formatted with ``str``.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def transpose(self) -> Table:
        """Return the table whose header is this table's first column."""
        first_column, *other_columns = zip(self.header, *self.rows, strict=True)
        return Table([str(cell) for cell in first_column], other_columns)
