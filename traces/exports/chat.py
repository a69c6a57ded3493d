"""Episodes as conversations with ``TextInterface``, in the JSON Lines of fine-tuning tools."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import cast

import numpy as np

from o2arc_gym.actions import DIRECTIONS, Mode
from o2arc_gym.editor import Editor
from o2arc_gym.envs.single import O2ARCEnv
from o2arc_gym.grids import Grid, format_grid, unpad
from o2arc_gym.io.files import PathLike, atomic_write
from o2arc_gym.planning.greedy import simulate_actions
from o2arc_gym.sources.listed import PuzzleList
from o2arc_gym.text.commands import COLOR_NAMES, parse_command
from o2arc_gym.wrappers import TextInterface
from traces.columns import SupportsToEpisode
from traces.dataset import Dataset
from traces.episode import Episode
from traces.logs.events import Box, compute_bounding_box
from traces.recipes import check_no_goals, get_puzzle_with_target, infer_recipe

type Chat = Mapping[str, object]
"""The result of ``TextInterface.chat``."""

_SYMMETRY_TEMPLATES = (
    "rotate {}right",
    "rotate {}left",
    "rotate {}half",
    "flip {}left-right",
    "flip {}up-down",
)


def to_chat(
    episodes: Iterable[Chat] | Iterable[Episode | SupportsToEpisode],
    path: PathLike,
    *,
    overwrite: bool = False,
) -> int:
    """Write one JSON line with ``messages`` and ``success`` for each episode, atomically.

    Args:
        episodes: Results of ``TextInterface.chat``; or a dataset, episodes or logs, whose actions
            are converted to text commands that produce the same grids.
        path: The output file.
        overwrite: Whether to replace an existing file.

    Returns:
        The number of lines written.

    Raises:
        FileExistsError: If ``path`` exists and ``overwrite`` is false.
        ValueError: If a chat has no messages, or if an episode is a fragment, is from Draw or has
            no ``task_id``.
    """
    items = episodes if isinstance(episodes, Dataset) else list(episodes)
    chat_count = 0
    with atomic_write(path, overwrite) as file:
        chats: Iterable[object] = items
        if not (len(items) and isinstance(items[0], dict)):
            chats = _convert_to_chats(Dataset(cast("Iterable[Episode]", items)))
        for chat in chats:
            if not isinstance(chat, dict) or not chat.get("messages"):
                raise ValueError(f"chat {chat_count} has no messages; call chat() after a step")
            file.write(json.dumps(chat).encode() + b"\n")
            chat_count += 1
    return chat_count


def _convert_to_chats(data: Dataset) -> Iterator[Chat]:
    if data.columns.starts.size:
        raise ValueError(
            f"episode {np.flatnonzero(data.columns.start_sizes)[0]} is a fragment; chats start at "
            "the input, so fragments cannot be exported as chats"
        )
    lacks_task_id = data.columns.task_ids == ""
    if lacks_task_id.any():
        raise ValueError(
            f"episode {lacks_task_id.argmax()} has no task_id, so it has no demonstrations; "
            "give each Episode its task's id"
        )
    task_source = infer_recipe(data).create_source()
    check_no_goals(task_source)
    puzzles = [get_puzzle_with_target(data, index) for index in range(len(data))]
    base_env = O2ARCEnv(source=PuzzleList(puzzles, task_source), step_limit=-1)
    env = TextInterface(base_env)
    for index, episode in enumerate(data):
        env.reset(options={"puzzle": index})
        for grid, box in _iterate_tool_uses(episode):
            while not np.array_equal(base_env.editor.grid, grid):
                env.step(_find_command(base_env.editor, grid, box))
        if episode.terminated:
            env.step("submit")
        elif not env.chat()["messages"]:
            env.step("reset")
        yield {**env.chat(), "task_id": episode.task_id}


def _iterate_tool_uses(episode: Episode) -> Iterator[tuple[Grid, Box | None]]:
    """Yield the grid after each tool use that changes it, and the selection's box before the use.

    A run of one action is one use, and so is a whole resize.
    """
    grids = episode.observations["grid"]
    is_repeated = np.append(episode.actions[1:] == episode.actions[:-1], False)
    is_resizing = episode.observations["mode"][1:] == Mode.RESIZE
    is_resizing[-1] = False
    first_step = 0
    for last_step in np.flatnonzero(~(is_resizing | is_repeated)).tolist():
        if (grids[last_step + 1] != grids[first_step]).any():
            selected_cells = np.argwhere(episode.observations["selection"][first_step]).tolist()
            yield unpad(grids[last_step + 1]), compute_bounding_box(selected_cells)
        first_step = last_step + 1


def _find_command(editor: Editor, grid: Grid, box: Box | None) -> str:
    """Return the first candidate that produces ``grid``, or else a resize or write command."""
    for command in _generate_candidate_commands(editor, grid, box):
        with suppress(ValueError):
            if np.array_equal(simulate_actions(editor, *parse_command(editor, command)).grid, grid):
                return command
    height, width = grid.shape
    if editor.shape != grid.shape:
        return f"resize {height} {width}"
    top, left, bottom, right = _compute_changed_box(editor, grid)
    return f"write {top} {left} {format_grid(grid[top : bottom + 1, left : right + 1])}"


def _compute_changed_box(editor: Editor, grid: Grid) -> Box:
    """Return the bounding box of the cells, at least one, in which the two grids differ."""
    rows, cols = np.nonzero(editor.grid != grid)
    return Box(int(rows.min()), int(cols.min()), int(rows.max()), int(cols.max()))


def _generate_candidate_commands(editor: Editor, grid: Grid, box: Box | None) -> Iterator[str]:
    """Yield the commands that may produce ``grid`` with ``box`` selected, preferred ones first."""
    box_arguments = "{} {} {} {} ".format(*box) if box else ""
    height, width = grid.shape
    if editor.shape == grid.shape:
        top, left, bottom, right = _compute_changed_box(editor, grid)
        row, col = np.argwhere(editor.grid != grid)[0]
        color = COLOR_NAMES[grid[row, col]]
        is_single_cell = (top, left) == (bottom, right)
        if box or is_single_cell:
            corner_arguments = "" if is_single_cell else f"{bottom} {right} "
            yield f"fill {top} {left} {corner_arguments}{color}"
            yield f"flood {row} {col} {color}"
    else:
        yield f"crop {box_arguments}".strip()
        yield f"resize {height} {width} {COLOR_NAMES[grid[-1, -1]]}"
    for arguments in ("", box_arguments) if box else ("",):
        yield from (template.format(arguments) for template in _SYMMETRY_TEMPLATES)
    yield "reset"
    if box:
        distances = range(1, max(height, width))
        for distance, direction, tool in product(distances, DIRECTIONS, ("move", "copy")):
            yield f"{tool} {box_arguments}{direction} {distance}"
