"""The prompts that ``TextInterface`` shows to a language model.

The text is part of the env's observations, so any change to it can affect scores.
"""

from o2arc_gym.grids import Grid, Observation, unpad
from o2arc_gym.text.commands import COLOR_NAMES, list_command_usages


def format_titled_grid(title: str, grid: Grid) -> str:
    """Format a grid as text.

    Args:
        title: The heading, to which the canvas shape is appended.
        grid: Colours of shape (height, width). Padding is omitted.

    Returns:
        The heading, and one line of space-separated digits per row.
    """
    rows = unpad(grid).tolist()
    lines = (" ".join(map(str, row)) for row in rows)
    return "\n".join([f"{title} ({len(rows)}x{len(rows[0])}):", *lines])


def _format_demonstrations(observation: Observation) -> list[str]:
    """Format the input and the target of each demonstration that ``demo_mask`` marks as valid."""
    sections = []
    pairs = zip(observation["demo_inputs"], observation["demo_targets"], strict=True)
    for index, (input_grid, target) in enumerate(pairs):
        if observation["demo_mask"][index]:
            sections.append(format_titled_grid(f"Example {index + 1} input", input_grid))
            sections.append(format_titled_grid(f"Example {index + 1} output", target))
    return sections


def build_initial_prompt(observation: Observation, frame: int) -> str:
    """Build the first prompt of an episode, without the canvas.

    Args:
        observation: One observation, with either "desired_goal" or the keys of ``Demonstrations``.
        frame: The side length of a resizable editor's frame, or 0 for a fixed-size editor.

    Returns:
        The instructions, the usage of each command, and the goal or the demonstrations.
    """
    if "desired_goal" in observation:
        objective = "Edit the canvas until it equals the goal."
        grid_sections = [format_titled_grid("Goal", observation["desired_goal"])]
    else:
        objective = (
            "In each example, one rule turns the input into the output. The canvas holds a new "
            "input. Edit it into its output, and submit."
        )
        grid_sections = _format_demonstrations(observation)
    if frame:
        shape_constraint = f"The output may have any shape up to {frame}x{frame}."
    else:
        shape_constraint = "The canvas keeps its shape."
    color_legend = ", ".join(f"{color} {name}" for color, name in enumerate(COLOR_NAMES))
    instructions = (
        f"{objective} {shape_constraint}\nColours: {color_legend}.\n"
        "Rows and columns count from 0 at the top left. A rectangle is given by two opposite "
        "corners, both included. Put one command on the last line of each reply:"
    )
    usages = list_command_usages(resizable=frame > 0)
    header = "\n".join([instructions, *usages.values()])
    return "\n\n".join([header, *grid_sections])
