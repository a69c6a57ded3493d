"""RE-ARC: which tasks give enough puzzles, and how fast their data is generated and stepped.

`census` prints what `LOW_YIELD_IDS` in o2arc_gym/rearc/tasks.py should contain.
`speed` updates the docs.
"""

import argparse
import time
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
from reporting import publish_table
from timing import build_step_workload, measure_throughput, sample_actions

import traces
from agents.benchmarking.experiments.tables import format_markdown_table
from o2arc_gym.families import ARC, REARC
from o2arc_gym.rearc.ids import REARC_IDS
from o2arc_gym.rearc.tasks import LEVELS, build_rearc_task, load_rearc_tasks
from o2arc_gym.sources.splits import hash_layout, is_in_split

DRAW_COUNT = 1500
MIN_PUZZLE_COUNT = 10
MIN_LAYOUT_COUNT = 4


def has_enough_puzzles(task_id: str, level: str) -> bool:
    """Return whether 1,500 draws give ten usable test puzzles, of four layouts or more."""
    task = build_rearc_task(task_id, level)
    rng = np.random.default_rng(0)
    layouts = []
    for _ in range(DRAW_COUNT):
        pair = task.validate_sample(
            task.generate(rng), task.size, partial(is_in_split, split="test")
        )
        if pair:
            layouts.append(hash_layout(pair[0]))
            if len(layouts) >= MIN_PUZZLE_COUNT and len(set(layouts)) >= MIN_LAYOUT_COUNT:
                return True
    return False


def print_low_yield_tasks() -> None:
    """Print, for each level, the tasks that give too few puzzles."""
    for level in LEVELS:
        task_ids = [task_id for task_id in REARC_IDS if not has_enough_puzzles(task_id, level)]
        print(level, *task_ids, flush=True)


def measure_generation_seconds(task_id: str, episode_count: int) -> float:
    """Return the CPU seconds that generating one task's planned episodes takes."""
    start_time = time.process_time()
    traces.load(REARC.name, "planned", tasks=task_id, episodes=episode_count)
    return time.process_time() - start_time


def publish_speed_table() -> None:
    """Time the median of every tenth easy task: 10,000 episodes, and 4,096 envs."""
    warnings.simplefilter("ignore")
    task_ids = [task.id for task in load_rearc_tasks()][::10]
    measure_generation_seconds(task_ids[0], 1)  # compiles the kernels
    task_ids.sort(key=partial(measure_generation_seconds, episode_count=1000))
    median_id = task_ids[len(task_ids) // 2]
    seconds = measure_generation_seconds(median_id, 10_000)
    rows = [[f"10,000 planned episodes of the median task, {median_id}", f"{seconds:.1f} s"]]
    for env_id, env_kwargs in ((REARC.env_id, {"tasks": median_id}), (ARC.env_id, {})):
        envs = gym.make_vec(env_id, 4096, **env_kwargs)
        throughput = measure_throughput(build_step_workload(envs, sample_actions(4096)))
        rows.append([f"{env_id}, 4,096 envs", f"{throughput / 1e6:.1f}M steps/s"])
    publish_table("rearc", format_markdown_table(["work", "on one core"], rows))


if __name__ == "__main__":
    sections = {"census": print_low_yield_tasks, "speed": publish_speed_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=list(sections))
    for name in parser.parse_args().sections or sections:
        sections[name]()
