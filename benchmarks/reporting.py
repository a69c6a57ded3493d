"""Running a benchmark script's sections, and writing their tables into the docs."""

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path

from agents.benchmarking.experiments.tables import fill_docs

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


def publish_table(name: str, table: str) -> None:
    """Print a Markdown ``table``, and write it at the docs' marker ``name``."""
    print(table, end="\n\n", flush=True)
    fill_docs(DOCS_DIRECTORY, {name: table})


def run_sections(sections: Mapping[str, Callable[[], str]], description: str | None) -> None:
    """Run the sections that the command line names, or all, and publish each one's table.

    Args:
        sections: Functions that return a Markdown table, by the name of its marker in the docs.
        description: The text for ``--help``.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", choices=list(sections))
    for name in parser.parse_args().sections or sections:
        publish_table(name, sections[name]())
