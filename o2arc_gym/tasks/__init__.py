"""The generated tasks: one module each (see ``task.load_built_in_task``), and one entry here."""

# Maps each versioned task name to its module, which is imported and compiled on first use.
BUILT_IN = {
    "DiagonalFlip-v0": "diagonal_flip",
    "Tetris-v0": "tetris",
    "Gravity-v0": "gravity",
    "Stretch-v0": "stretch",
    "Mirror-v0": "mirror",
    "UpsideDown-v0": "upside_down",
    "Rotate-v0": "rotate",
    "Outline-v0": "outline",
    "BarTops-v0": "bar_tops",
    "CueFlip-v0": "cue_flip",
    "Recolor-v0": "recolor",
    "SwapColors-v0": "swap_colors",
    "Columns-v0": "columns",
    "Center-v0": "center",
    "SwapHalves-v0": "swap_halves",
    "SortBars-v0": "sort_bars",
    "Singles-v0": "singles",
    "Distancing-v0": "distancing",
    "SwapCenter-v0": "swap_center",
    "Majority-v0": "majority",
    "MajorityFill-v0": "majority_fill",
    "RowWinner-v0": "row_winner",
    "Drop-v0": "drop",
    "Rain-v0": "rain",
}
PAPER_TASKS = ("DiagonalFlip", "Tetris", "Gravity", "Stretch")
ALL_TASKS = tuple(name.rsplit("-v", 1)[0] for name in BUILT_IN)[:24]
"""The fixed task list of the benchmark suites. It excludes later additions to ``BUILT_IN``."""
