"""``O2ARC-Programs-v0``: thousands of small tasks from one grammar, for in-context learning."""
