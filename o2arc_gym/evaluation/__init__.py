"""Evaluation of policies and solvers on fixed lists of puzzles."""
