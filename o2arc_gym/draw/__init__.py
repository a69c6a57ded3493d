"""``O2ARC-Draw-v0``: a goal-conditioned env whose goal is a few strokes from the input."""
