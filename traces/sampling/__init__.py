"""Sampling transitions and demonstrations. The sequence sampler is in ``traces.batches``."""
