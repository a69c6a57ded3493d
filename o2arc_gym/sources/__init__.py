"""Sources of puzzles: generators, lists of real pairs, and the train and test splits."""
