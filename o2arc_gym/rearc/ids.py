"""The sorted ids of RE-ARC's 400 tasks, which suites need before RE-ARC is fetched."""

from pathlib import Path

REARC_IDS = tuple(Path(__file__).with_suffix(".txt").read_text("ascii").split())
HELD_OUT_IDS = {"test": REARC_IDS[::5], "validation": REARC_IDS[1::10]}
"""The tasks that the suite ``unseen`` holds out from training, by split."""
