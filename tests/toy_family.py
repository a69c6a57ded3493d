"""The package of a minimal family, whose rule shifts each colour by `stage_count`."""

from random import Random

import numpy as np

from o2arc_gym import Hand, Task, plan
from o2arc_gym.editor.snapshots import take_snapshot
from o2arc_gym.families import ScriptedEpisode
from o2arc_gym.sources.generated import GeneratedSource


class ToySource(GeneratedSource):
    """Random 3x3 grids, with one task for each `stage_count`."""

    def __init__(self, split, size, stage_count=1):
        task = Task(
            name=f"Toy{stage_count}",
            rule=lambda grid: (grid + stage_count) % 10,
            generate=lambda rng, height, width: rng.integers(0, 4, (height, width)),
            experts=(),
            size=3,
            min_side=3,
        )
        super().__init__(task, split, size)
        self.stage_count = stage_count


def create_fragment_policy(source, seed):
    """Create a policy whose episodes are the last 1 to `stage_count` actions of a solution."""
    rng = Random(seed)

    def generate_fragment(puzzle):
        actions = plan(puzzle.input, puzzle.target)
        length = rng.randint(1, source.stage_count)
        hand = Hand(puzzle.input)
        hand.press(*actions[:-length])
        return ScriptedEpisode(puzzle, np.array(actions[-length:]), take_snapshot(hand.state))

    return generate_fragment


def infer_arguments(summary):
    """Recover `stage_count` from the task id."""
    task_id, *other_ids = summary.task_ids
    if other_ids or not task_id.startswith("Toy"):
        return None
    return {"stage_count": int(task_id.removeprefix("Toy"))}
