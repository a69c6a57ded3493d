"""RE-ARC, `PairTask`, and the oracle. `make test` fetches RE-ARC first."""

import pickle
import re
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_same, generate_edits, generate_grids, run_python, submit_immediately
from hypothesis import given
from hypothesis import strategies as st

import o2arc_gym
import traces
from o2arc_gym import Action, Hand, PairTask, Puzzle, split_of
from o2arc_gym.grids import unpad
from o2arc_gym.planning.oracle import (
    Strategy,
    choose_strategy,
    generate_oracle_actions,
    select_oracle_actions,
)
from o2arc_gym.rearc import functions
from o2arc_gym.rearc.ids import REARC_IDS
from o2arc_gym.registry import create_source
from o2arc_gym.symmetry import Symmetry
from o2arc_gym.wrappers import Demonstrations

REARC = "O2ARC-ReARC-v0"


def test_default_tasks_generate_verified_puzzles():
    source = create_source(REARC)
    puzzles = source.sample(len(source.tasks))
    assert len({puzzle.task_id for puzzle in puzzles}) == len(source.tasks) >= 390
    for puzzle in puzzles:
        assert split_of(puzzle.input) == "train"
        assert max(*puzzle.input.shape, *puzzle.target.shape) <= 16
        assert not np.array_equal(*puzzle)
        assert source.tasks[source.find_task_index(puzzle)].matches_puzzle(puzzle)


def test_task_ids_match_the_fetched_generators():
    generator_ids = re.findall(
        r"def generate_(\w{8})\(",
        "".join(path.read_text("utf-8") for path in o2arc_gym.fetch("rearc").rglob("*.py")),
    )
    assert list(REARC_IDS) == sorted(generator_ids)


def test_level_split_and_task_ids_are_parsed():
    env = gym.make(REARC, tasks=" 007BBFB7, 42a50994", level="Full", split="test")
    assert env.observation_space["grid"].shape == (30, 30)
    assert split_of(unpad(env.reset(seed=1)[0]["input"])) == "test"


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"tasks": "42a50994"}, "too few easy puzzles; use level='full'"),
        ({"tasks": "00576224"}, "no task '00576224'"),
        ({"tasks": []}, "no task ''"),
        ({"level": "hard"}, "expected 'easy' or 'full'"),
        ({"pool": 10**7}, "the limit is 1,000,000"),
    ],
)
def test_make_rejects_invalid_arguments(kwargs, message):
    with pytest.raises(ValueError, match=message):
        gym.make(REARC, **kwargs)


def test_reset_rejects_frame_that_no_puzzle_fits():
    with pytest.raises(ValueError, match="too few puzzles"):
        gym.make(REARC, tasks="1b2d62fb", size=1).reset()


def test_repeated_layouts_emit_warning():
    with pytest.warns(UserWarning, match="few layouts in the test split: 007bbfb7 has"):
        result = o2arc_gym.evaluate(submit_immediately, REARC, 50, tasks="007bbfb7")
    assert result.per_task == {"007bbfb7": 0}


def test_seed_determines_puzzles_across_processes():
    code = (
        "import gymnasium as gym\n"
        f"env = gym.make('o2arc_gym:{REARC}')\n"
        "inputs = [env.reset(seed=seed)[0]['input'].tolist() for seed in range(20)]\n"
    )
    namespace = {}
    exec(code, namespace)
    assert run_python(f"{code}print(inputs)") == str(namespace["inputs"])


def test_pool_contents_are_independent_of_env_count():
    def collect_inputs(env_count, pool):
        envs = gym.make_vec(REARC, env_count, tasks="b1948b0a", pool=pool)
        return {
            input_grid.tobytes()
            for seed in range(0, 200, env_count)
            for input_grid in envs.reset(seed=seed)[0]["input"]
        }

    assert collect_inputs(1, 8) == collect_inputs(50, 8)
    assert len(collect_inputs(1, 8)) == 8
    assert len(collect_inputs(50, -1)) > 150


def test_infinite_generator_loop_is_aborted(monkeypatch):
    sources = functions._load_library().function_sources
    monkeypatch.setitem(sources, "generate_forever", "def generate_forever():\n while 1: pass")
    assert functions.call_function("generate_forever") is None


def generate_first_row_pair(rng):
    input_grid = rng.integers(0, 4, rng.integers(1, 5, 2))
    return input_grid, input_grid[:1]


def test_pair_task_supports_envs_datasets_and_exports():
    env_id = o2arc_gym.register_task(
        PairTask(name="FirstRow", generate=generate_first_row_pair, size=6)
    )
    data = traces.load("FirstRow", "planned", episodes=30)
    assert data.successes.all()
    assert set(data.columns.frames) == {6}
    assert all(len(episode.input) > 1 for episode in data), "solved samples must be rejected"
    env = pickle.loads(pickle.dumps(Demonstrations(gym.make(env_id))))
    assert env.reset(seed=0)[0]["demo_mask"].all()
    assert traces.record(submit_immediately, "FirstRow", 3).columns.frames.tolist() == [6] * 3
    assert traces.to_d3rlpy(data)["rewards"].sum() == 30
    with pytest.raises(ValueError, match="no tier 'expert'; choose from planned, random"):
        traces.load("FirstRow")
    with pytest.raises(ValueError, match="no rule to supply a target"):
        env.reset(options={"input": [[1]]})
    o2arc_gym.register_task(replace(o2arc_gym.get_task("FirstRow"), generate=lambda rng: 3))
    with pytest.raises(ValueError, match=r"must give \(input, target\)"):
        gym.make(env_id).reset()


@given(
    generate_grids(),
    generate_grids(),
    st.builds(Strategy, st.sampled_from(Symmetry), st.integers(0, 2), st.booleans()),
)
def test_every_strategy_reaches_any_target(input_grid, target, strategy):
    actions = generate_oracle_actions(Puzzle(input_grid, target), strategy, 8)
    assert traces.Episode(input_grid, target, actions, frame=8).success


@given(generate_grids(4), generate_edits(15), generate_grids(4))
def test_oracle_reaches_target_from_any_state(input_grid, prior_actions, target):
    hand = Hand(input_grid, resizable=True, frame=5)
    padded_target = Hand(target, resizable=True, frame=5).observe()["grid"]
    hand.press(*prior_actions)
    for _ in range(300):
        batch = {key: np.array([value]) for key, value in hand.observe().items()}
        cursors = batch["cursor"].astype(np.int64)
        (action,) = select_oracle_actions(
            batch["grid"], padded_target[None], cursors, batch["pen"], batch["mode"]
        )
        hand.step(action)
        if action == Action.END:
            break
    assert action == Action.END
    assert_same(hand.grid, target)


def test_oracle_uses_one_strategy_per_task():
    data = traces.load("DiagonalFlip", "planned", episodes=50)
    expected_actions = (*Symmetry.TRANSPOSE.actions, Action.END)
    assert {tuple(episode.actions) for episode in data} == {expected_actions}
    puzzles = create_source(REARC, tasks="b1948b0a").sample(48)
    assert choose_strategy(puzzles, 16).symmetry == Symmetry.IDENTITY


@pytest.mark.parametrize("task", ["Gravity", "Programs", "Mix", "ReARC"])
def test_generated_tasks_have_the_planned_tier(task):
    data = traces.load(task, "planned", episodes=40)
    assert data.successes.all()
    assert data.lengths.max() <= create_source(task).step_limit
    assert data.digest() == traces.load(task, "planned", episodes=40).digest()
