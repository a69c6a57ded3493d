"""Tests of ``TextInterface``, its commands, and the chat export."""

import json

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_same, generate_edits, generate_grids, parse_grid_text
from hypothesis import given
from hypothesis import strategies as st

import o2arc_gym
import traces
from o2arc_gym import Action, ArcTask
from o2arc_gym.wrappers import DenseReward, TextInterface

TASK = ArcTask(
    "t",
    "t",
    [(parse_grid_text("12/34"), parse_grid_text("4"))],
    [(parse_grid_text("12./1.."), parse_grid_text("2"))],
)


def make_env(**kwargs):
    return TextInterface(gym.make("O2ARC-ARC-v1", tasks=TASK, split="test", size=5, **kwargs))


def test_initial_prompt_contains_demonstrations_and_canvas_but_no_target():
    text, _ = make_env().reset()
    assert text.endswith(
        "Example 1 input (2x2):\n1 2\n3 4\n\nExample 1 output (1x1):\n4\n\n"
        "Canvas (2x3):\n1 2 0\n1 0 0"
    )


def test_initial_prompt_lists_crop_only_for_resizable_editor():
    assert "crop ROW" in make_env().reset()[0]
    assert "crop ROW" not in TextInterface(gym.make("O2ARC-Tetris-v0")).reset()[0]


def test_initial_prompt_contains_goal_of_goal_conditioned_env():
    assert "Goal (5x5)" in TextInterface(gym.make("O2ARC-Draw-v0")).reset()[0]


@pytest.mark.parametrize(
    ("command", "expected_grid"),
    [
        ("fill 0 0 1 1 red", "22./22."),
        ("I think so.\r\n```\r\nFILL (1, 2) Gray\r\n```\n", "12./1.5"),
        ("flood 0 2 3", "123/133"),
        ("write 0 1 56/78", "156/178"),
        ("write 0 1 [[5,6],[7,8]]", "156/178"),
        ("`write(0, 1, [[5], [7]])`.", "15./17."),
        ("write [0, 1] (5, 6), (7, 8)", "156/178"),
        ("**write 0 1 5 6 / 7 8.**", "156/178"),
        ('write 0 1 "56/78"', "156/178"),
        ("write 1 0 [7, 8, 9]", "12./789"),
        ("move 0 0 1 0 right 2", ".21/..1"),
        ("copy 0 0 0 1 down", "12./12."),
        ("rotate", "11/.2/.."),
        ("rotate 0 0 1 1 left", "2../11."),
        ("flip up-down", "1../12."),
        ("flip 0 0 0 1 left-right", "21./1.."),
        ("resize 3 2 yellow", "12/1./44"),
        ("crop 1 1 0 1", "2/."),
    ],
)
def test_valid_command_produces_expected_grid(command, expected_grid):
    env = make_env()
    env.reset()
    assert env.step(command)[0].startswith("Done.")
    assert_same(env.unwrapped.editor.grid, parse_grid_text(expected_grid))


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("", "no command ''"),
        ("paint 0 0 red", "use one of fill, flood"),
        ("fill 0 3 red", "a column is '3'; expected a number from 0 to 2. Usage: fill"),
        ("fill 0 0 1 1 purple", "expected one of black, blue"),
        ("move 0 0 1 1", "the direction is missing"),
        ("resize 6 1", "from 1 to 5"),
        ("write 1 1 123", "do not fit"),
        ("write 0 0 1 23", "the rows are '1 23'"),
        ("write 0 0 [10, 1]", "the rows are '10, 1'"),
        ('write 0 0 ["1", "2"]', "the rows are"),
        ("write 0 0 1.2/3.4", "the rows are '1.2/3.4'"),
        ("write 0 0 [1]*3", "the rows are"),
        ("write 0 0 /12", "the rows are '/12'"),
        ("write 0 0 [[1,2],[3]]", "all rows of one length"),
        ("write 0 0", "the rows are missing"),
        ("write [[0,1],[3,4]]", "the row and the column must come before"),
        ("fill 0.1 red", "a row is '0.1'"),
        ("fill 1.0 1.0 red", "a row is '1.0'"),
        ("resize 2.5", "the height is '2.5'"),
        ("submit now", "one word too many"),
    ],
)
def test_invalid_command_returns_error_message_and_consumes_step(command, expected_message):
    env = make_env(step_limit=2)
    env.reset()
    assert expected_message in env.step(command)[0]
    _, _, _, truncated, _ = env.step(command)
    assert truncated
    assert_same(env.unwrapped.editor.grid, TASK.test[0].input)


COMMAND_NAMES = st.sampled_from(
    ["fill", "flood", "write", "move", "copy", "rotate", "flip", "resize", "crop"]
)
ARGUMENTS = st.sampled_from([*"0011259", "red", "up", "left", "1/2", "-1"]) | st.text(max_size=3)


@given(st.lists(st.tuples(COMMAND_NAMES, st.lists(ARGUMENTS, max_size=6)), max_size=4))
def test_reply_to_arbitrary_command_is_in_observation_space(commands):
    env = make_env()
    env.reset()
    for name, arguments in commands:
        observation, *_ = env.step(" ".join([name, *arguments]))
        assert env.observation_space.contains(observation)


def test_text_episode_is_rewarded_and_exported_as_chat(tmp_path):
    env = DenseReward(make_env())
    env.reset()
    rewards = [env.step(command)[1] for command in ("invalid", "crop 0 1 0 1", "submit")]
    assert sum(rewards) == 2
    path = tmp_path / "chat.jsonl"
    assert traces.to_chat([env.get_wrapper_attr("chat")()], path) == 1
    chat = json.loads(path.read_text())
    assert [message["role"] for message in chat["messages"]] == ["user", "assistant"] * 3
    assert chat["success"]


def test_evaluate_accepts_text_policy():
    def select_commands(texts):
        return ["submit" if text.startswith("Done") else "flip left-right" for text in texts]

    result = o2arc_gym.evaluate(select_commands, "Mirror", 3, wrappers=[TextInterface])
    assert result.success_rate == 1


@given(generate_grids(4), generate_edits(25), st.booleans())
def test_chat_export_reproduces_final_grid_with_valid_commands(
    tmp_path_factory, input_grid, edit_actions, resizable
):
    frame = 5 if resizable else 0
    actions = [*edit_actions, Action.END]
    final_grid = traces.Episode(input_grid, None, actions, frame=frame).grid
    episode = traces.Episode(input_grid, final_grid, actions, task_id="custom", frame=frame)
    path = tmp_path_factory.getbasetemp() / "chat.jsonl"
    traces.to_chat([episode], path, overwrite=True)
    chat = json.loads(path.read_text())
    assert chat["success"]
    assert not any("Nothing was done" in message["content"] for message in chat["messages"])


def test_chat_export_translates_expert_moves_to_move_commands(tmp_path):
    dataset = traces.load("Tetris", episodes=5).without_answers()
    path = tmp_path / "chat.jsonl"
    traces.to_chat(dataset, path)
    chats = [json.loads(line) for line in path.read_text().splitlines()]
    assistant_messages = [message for chat in chats for message in chat["messages"][1::2]]
    command_names = {message["content"].split()[0] for message in assistant_messages}
    assert command_names >= {"move", "submit"}
    assert np.all([chat["success"] for chat in chats])
