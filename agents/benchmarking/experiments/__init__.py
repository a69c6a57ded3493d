"""The experiments of ``o2arc reproduce``: their runs, the file of results, tables and plots."""
