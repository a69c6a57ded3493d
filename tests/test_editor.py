"""The fixed editor, and the symmetries and puzzle fingerprints of grids."""

import copy
import json
import pickle

import numpy as np
import pytest
from editor_reference import format_piece
from helpers import assert_same, generate_edits, generate_grids, parse_actions, parse_grid_text
from hypothesis import given
from hypothesis import strategies as st

from o2arc_gym import Action, Editor, Hand, Puzzle
from o2arc_gym.editor import replay_episode
from o2arc_gym.envs.base import build_observation_space
from o2arc_gym.puzzles import compute_fingerprints
from o2arc_gym.sources.listed import PuzzleList
from o2arc_gym.symmetry import Symmetry, transform_grid


def test_editor_matches_reference_trajectories(reference):
    trajectories = json.loads((reference / "editor_vectors.json").read_text())
    assert len(trajectories) > 100
    for trajectory in trajectories:
        editor = Editor(parse_grid_text(trajectory["input"]))
        for expected in trajectory["steps"]:
            editor.step(Action[expected["action"].upper()])
            observation = editor.observe()
            for key in ("grid", "under", "selection"):
                assert_same(observation[key], parse_grid_text(expected[key]))
            for key in ("cursor", "pen", "mode", "box"):
                assert observation[key].tolist() == expected[key]
            assert format_piece(observation) == expected["piece"]


@pytest.mark.parametrize(
    ("input", "action_names", "expected"),
    [
        ("12/34", "rotate", "31/42"),
        ("12/34", "reflecty", "21/43"),
        ("12/34", "reflectx", "34/12"),
        ("123/456", "rotate", "41./52."),
        ("1./.2", "right next_color fill", "11/.2"),
        ("1./.2", "next_object next_object down", "../12"),
        ("1./.2", "next_object next_object next_object copy up", "12/.2"),
        ("1./.2", "select right select down", "../1."),  # a piece's black cells are opaque
        ("1./.2", "next_object next_color next_color next_color fill", "33/33"),
        ("1./.2", "rotate fill start", "1./.2"),
    ],
)
def test_action_sequence_produces_expected_grid(input, action_names, expected):
    hand = Hand(parse_grid_text(input))
    hand.press(*parse_actions(action_names))
    assert_same(hand.grid, parse_grid_text(expected))


@pytest.mark.parametrize(
    ("direction", "opposite", "return_distance"),
    [("up", "down", 2), ("down", "up", 2), ("left", "right", 3), ("right", "left", 3)],
)
def test_piece_keeps_its_cells_outside_the_canvas(direction, opposite, return_distance):
    input = parse_grid_text("123/456")
    hand = Hand(input)
    hand.press(Action.NEXT_OBJECT, *parse_actions(direction) * 9)
    assert not hand.grid.any()
    hand.press(*parse_actions(opposite) * return_distance)
    assert_same(hand.grid, input)


@given(generate_grids(), generate_edits(), generate_edits(15))
def test_restore_copy_pickle_and_replay_preserve_the_state(input, prefix, suffix):
    hand = Hand(input)
    hand.press(*prefix)
    assert build_observation_space(PuzzleList([(input, input)])).contains(hand.observe())
    restored = Editor(np.zeros_like(input))
    restored.restore(hand.observe())
    copies = [hand.copy(), copy.deepcopy(hand), pickle.loads(pickle.dumps(hand))]
    assert [copied_hand.actions for copied_hand in copies] == [prefix] * 3
    for editor in (hand, restored, *copies):
        for action in suffix:
            editor.step(action)
        assert_same(editor.observe(), hand.observe())
    observations = replay_episode(input, prefix + suffix)
    assert_same({key: values[-1] for key, values in observations.items()}, hand.observe())


@pytest.mark.parametrize(
    ("input", "message"),
    [
        ([[1, 10]], "colour 10"),
        ([[-1]], "colour -1"),
        ([[1.5]], "colour 1.5"),
        ([[1], [1, 2]], "ragged"),
        (np.zeros((31, 2)), "31x2"),
        ([1, 2], "shape"),
        ([["a"]], "numbers"),
    ],
)
def test_editor_rejects_invalid_input_and_names_the_cause(input, message):
    with pytest.raises(ValueError, match=message):
        Editor(input)


@pytest.mark.parametrize(
    ("key", "value"), [("cursor", [5, 0]), ("mode", 4), ("pen", -1), ("grid", [[9, 9]])]
)
def test_restore_rejects_invalid_observation_without_changing_state(key, value):
    editor = Editor([[1, 2]])
    observation = editor.observe()
    with pytest.raises(ValueError, match=key):
        editor.restore({**observation, key: value})
    assert_same(editor.observe(), observation)


@given(generate_grids(), st.sampled_from(Symmetry))
def test_symmetry_implementations_match_numpy(input, symmetry):
    expected = {
        Symmetry.IDENTITY: input,
        Symmetry.ROTATE: np.rot90(input, -1),
        Symmetry.REFLECTY: np.fliplr(input),
        Symmetry.REFLECTX: np.flipud(input),
        Symmetry.ROTATE_180: np.rot90(input, 2),
        Symmetry.TRANSPOSE: input.T,
        Symmetry.ANTI_TRANSPOSE: np.rot90(input, 2).T,
        Symmetry.ROTATE_BACK: np.rot90(input),
    }[symmetry]
    assert_same(symmetry.apply_to_grid(input), expected)
    assert_same(transform_grid(input, symmetry), expected)
    side = min(input.shape)
    square = input[:side, :side]
    hand = Hand(square)
    hand.press(*symmetry.actions)
    assert_same(hand.grid, symmetry.apply_to_grid(square))


@pytest.mark.parametrize("shape", [(1, 30), (30, 1), (5, 5), (7, 3), (6, 11), (17, 16), (30, 30)])
def test_rectangle_reflection_and_fill_match_numpy_for_any_simd_band_height(shape):
    rng = np.random.default_rng(0)
    for _ in range(20):
        expected = rng.integers(1, 10, size=shape)
        hand = Hand(expected)
        (top, left), (bottom, right) = np.sort(rng.integers(shape, size=(2, 2)), axis=0)
        rectangle = np.s_[top : bottom + 1, left : right + 1]
        hand.drag((bottom, right), (top, left))
        hand.press(Action.REFLECTX, Action.REFLECTY)
        expected[rectangle] = expected[rectangle][::-1, ::-1].copy()
        assert_same(hand.grid, expected.astype(np.uint8))
        hand.fill(0)
        expected[rectangle] = 0
        assert (hand.grid == expected).all()
        assert (hand.observe()["selection"] == (expected == 0)).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.int64])
def test_fingerprints_are_stable_and_independent_of_dtype(dtype):
    puzzle = Puzzle(parse_grid_text("12/34").astype(dtype), parse_grid_text("43").astype(dtype))
    assert compute_fingerprints(puzzle) == [-6964691055481249878]
