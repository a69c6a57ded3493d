"""Neural networks, their devices and their checkpoints.

The attention encoder is in ``agents.encoders``. The attribute names of every module are checkpoint
keys, so renaming one requires a migration in ``checkpoints``.
"""
