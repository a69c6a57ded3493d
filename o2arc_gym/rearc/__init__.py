"""RE-ARC: Michael Hodel's generators and verifiers for the 400 training tasks of ARC-AGI-1."""
