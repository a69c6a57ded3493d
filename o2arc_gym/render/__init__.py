"""Text and image rendering of grids, editors, episodes and tasks."""
