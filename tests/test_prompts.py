"""The Programs family, and the agents that read demonstrations."""

import hashlib

import gymnasium as gym
import numba
import numpy as np
import pytest
from helpers import assert_same

import agents
import o2arc_gym
import traces
from agents.shipped import list_shipped_agents
from o2arc_gym.programs.grammar import list_programs
from o2arc_gym.programs.puzzles import apply_program
from o2arc_gym.registry import create_source
from o2arc_gym.wrappers import Demonstrations


def test_programs_compute_distinct_functions():
    inputs = np.array([puzzle.input for puzzle in create_source("Programs").sample(60)])
    run_program = numba.njit(lambda program, grid: apply_program(program, grid))
    programs = np.array(list_programs("train") + list_programs("test"))
    outputs = {
        b"".join(run_program(program, grid).tobytes() for grid in inputs) for program in programs
    }
    assert len(outputs) == len(programs) == 7319
    assert 0.15 < len(list_programs("test")) / len(programs) < 0.25


def test_every_expert_solves_sampled_programs():
    source = create_source("Programs", split="test", size=6)
    tasks = {task.id: task for task in source.tasks}
    for puzzle in source.sample(300):
        for expert_index in range(3):
            expert_actions = tasks[puzzle.task_id].run_expert(puzzle.input, expert_index)
            assert traces.Episode(puzzle.input, puzzle.target, expert_actions).success


def test_demonstrations_are_outputs_of_the_episodes_program():
    fixed_program = list_programs("test")[100]
    for arguments in ({}, {"program": str(fixed_program)}):
        env = Demonstrations(gym.make("O2ARC-Programs-v0", split="test", **arguments))
        observation, _ = env.reset(seed=0)
        program = env.unwrapped.source.programs[env.unwrapped.state.task_index[0]]
        expected = np.array([apply_program(program, grid) for grid in observation["demo_inputs"]])
        assert_same(observation["demo_targets"], expected)
    assert program == fixed_program


def test_shipped_agents_total_under_ten_megabytes():
    assert sum(path.stat().st_size for path in list_shipped_agents().values()) < 10_000_000


def test_shipped_prompted_agents_solve_their_tasks():
    result = o2arc_gym.evaluate(agents.load("PromptedPrograms"), "Programs", 100, max_steps=40)
    assert result.success_rate >= 0.9
    result = agents.evaluate_imagined(agents.load("Prompted"), "Tetris", 30, max_steps=40)
    assert result.success_rate >= 0.9


@pytest.mark.parametrize(("size", "expected_digest"), [(5, "7e368deb"), (9, "2572c319")])
def test_programs_puzzles_match_the_digest_of_their_version(size, expected_digest):
    puzzles = np.array(create_source("Programs", size=size).sample(3000))
    assert hashlib.md5(puzzles.tobytes()).hexdigest()[:8] == expected_digest
