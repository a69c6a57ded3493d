"""Conversion of datasets to chats and d3rlpy arrays, and to and from Minari."""
