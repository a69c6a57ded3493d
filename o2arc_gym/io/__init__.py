"""File I/O, downloads, optional dependencies and parallel execution."""
