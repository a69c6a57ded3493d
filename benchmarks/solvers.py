"""Full-size checks of ``plan`` and of the scripted experts, which the tests only sample."""

import time
from statistics import mean

from reporting import run_sections

import o2arc_gym
import traces
from agents.benchmarking.experiments.tables import format_markdown_table
from o2arc_gym.arc.catalog import COLLECTIONS
from o2arc_gym.registry import Recipe, create_source


def check_planner() -> str:
    """Plan every pair of every collection from its whole input, and replay it in the env."""
    for target in ([[0, 2]], [[0], [2], [1]]):  # compiles the kernels
        o2arc_gym.plan([[1, 0]], target)
    rows = []
    for collection in COLLECTIONS:
        env_name = "MiniARC" if collection == "mini-arc" else "ARC"
        solved_count = 0
        lengths = []
        max_seconds = 0.0
        for split in ("train", "test"):
            env = Recipe.from_name(env_name, tasks=collection, split=split).make()
            for index, pair in enumerate(env.unwrapped.source.puzzles):
                start_time = time.process_time()
                actions = o2arc_gym.plan(*pair)
                max_seconds = max(max_seconds, time.process_time() - start_time)
                lengths.append(len(actions))
                env.reset(options={"puzzle": index})
                rewards = [env.step(action)[1] for action in actions]
                solved_count += rewards[-1] == 1
        solved = f"{solved_count:,} of {len(lengths):,}"
        rows.append([collection, solved, f"{mean(lengths):.1f}", f"{max_seconds:.2f}"])
    return format_markdown_table(["pairs", "solved", "mean steps", "slowest, s"], rows)


def check_experts() -> str:
    """Run every expert of every generated task on 10,000 puzzles."""
    solved_counts = []
    for task in map(o2arc_gym.get_task, o2arc_gym.list_task_names()):
        puzzles = create_source(task.name).sample(10_000, seed=1)
        for expert_index in range(len(task.experts)):
            episodes = (
                traces.Episode(input, target, task.run_expert(input, expert_index))
                for input, target in puzzles
            )
            solved_counts.append(traces.Dataset(episodes).successes.sum())
    return format_markdown_table(
        ["scripted experts", "fewest of 10,000 puzzles that any solved"],
        [[len(solved_counts), f"{min(solved_counts):,}"]],
    )


if __name__ == "__main__":
    run_sections({"plan": check_planner, "experts": check_experts}, __doc__)
