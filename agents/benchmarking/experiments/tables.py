"""Formatting tables as Markdown, and inserting them into the docs."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tabulate import tabulate

from o2arc_gym.io.files import atomic_write

_TABLE_PATTERN = re.compile(r"<!-- table: ([\w-]+) -->(.*?)<!-- end -->", re.DOTALL)


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format ``header`` and ``rows`` as Markdown, with ``str`` and no parsing of numbers."""
    cells = [[str(cell) for cell in row] for row in rows]
    return tabulate(cells, header, "github", disable_numparse=True)


def fill_docs(docs_directory: Path, tables: Mapping[str, str]) -> None:
    """Replace the text between each ``<!-- table: NAME -->`` and ``<!-- end -->``.

    Args:
        docs_directory: Its Markdown files, and the README of its parent, are modified.
        tables: Markdown tables by name. Tables with other names are left unchanged.
    """

    def replace_table(match: re.Match[str]) -> str:
        name, old_table = match.groups()
        return f"<!-- table: {name} -->\n{tables.get(name, old_table.strip())}\n<!-- end -->"

    for path in [*sorted(docs_directory.glob("*.md")), *docs_directory.parent.glob("README.md")]:
        old_text = path.read_text("utf-8")
        new_text = _TABLE_PATTERN.sub(replace_table, old_text)
        if new_text != old_text:
            with atomic_write(path, overwrite=True) as file:
                file.write(new_text.encode())
