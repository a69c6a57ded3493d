"""Analysing traces: the expert filter, state graphs, returns and PnP quality."""
