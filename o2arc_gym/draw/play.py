"""The dataset tier "play": random strokes with no goal."""

from dataclasses import replace

import numpy as np

from o2arc_gym.draw.strokes import apply_random_stroke
from o2arc_gym.editor import Editor
from o2arc_gym.editor.state import States
from o2arc_gym.editor.tools import MAX_LOG_ENTRIES, decode_action_log
from o2arc_gym.families import BehaviorPolicy, ScriptedEpisode
from o2arc_gym.grids import IntArray
from o2arc_gym.jit import kernel, offset_pointer
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.sources.source import Source, Streams, create_streams

_STROKES_PER_EPISODE = 8


def create_play_policy(source: Source, seed: int) -> BehaviorPolicy:
    """Create a behavior policy that applies eight random strokes to each input.

    Args:
        source: The dataset's source, which this policy does not need.
        seed: Seeds the strokes.

    Returns:
        The policy. Its episodes have no target and no ``end`` action.
    """
    stream = create_streams([seed, 1], 1)

    def generate_episode(puzzle: Puzzle) -> ScriptedEpisode:
        log = np.zeros(_STROKES_PER_EPISODE * MAX_LOG_ENTRIES, np.int64)
        _apply_random_strokes(stream, Editor(puzzle.input).state, log, _STROKES_PER_EPISODE)
        return ScriptedEpisode(replace(puzzle, target=None), decode_action_log(log))

    return generate_episode


@kernel
def _apply_random_strokes(stream: Streams, state: States, log: IntArray, stroke_count: int) -> None:
    for _ in range(stroke_count):
        apply_random_stroke(
            offset_pointer(stream, 0), offset_pointer(state, 0), offset_pointer(log, 0), len(state)
        )
