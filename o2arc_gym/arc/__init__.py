"""Real tasks: Mini-ARC, ARC-AGI and users' files."""
