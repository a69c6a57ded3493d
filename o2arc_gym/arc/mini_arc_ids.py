"""The ids of the 149 Mini-ARC tasks, so that their envs are registered without their data."""

from pathlib import Path

MINI_ARC_IDS = tuple(Path(__file__).with_suffix(".txt").read_text("ascii").split())
