"""End-to-end solving of a task from its demonstrations, and the ranking of candidates."""

import numpy as np
import pytest
from helpers import assert_same, parse_grid_text
from hypothesis import example, given, settings
from hypothesis import strategies as st

import agents
import o2arc_gym
import traces
from agents.search import Search
from agents.solver import best_solution, rank_candidates, solutions
from agents.solver.invariants import count_violated_invariants
from agents.solver.proposals import CandidateSet, Proposal
from o2arc_gym.editor.hand import Hand

SEARCH_ONLY = {"use_agents": False, "effort": 0.1}


def sample_grids(count=4, shape=(4, 5)):
    rng = np.random.default_rng(0)
    colors = rng.integers(1, 4, (count, *shape))
    is_foreground = rng.random((count, *shape)) < 0.7
    return list(np.where(is_foreground, colors, 0).astype(np.uint8))


def build_crop_pair(cells, index):
    """Surround the target with a border, at offset ``index``, and add one distractor cell."""
    target = cells[: 2 + index % 2]
    bordered = np.pad(target, 1, constant_values=8)
    input = np.pad(bordered, ((index, 3 - index), (3 - index, index)))
    input[(0, -1) if index else (-1, 0)] = 1
    return input, target


def build_tiling_pair(cells, index):
    input = cells[index % 2 :]
    return input, np.hstack([input, input[:, ::-1]])


def build_scaling_pair(cells, index):
    input = cells[index % 2 :]
    return input, input.repeat(3, 0).repeat(2, 1)


def build_transpose_pair(cells, index):
    input = cells[index % 2 :]
    return input, input.T


@pytest.mark.parametrize(
    "build_pair", [build_crop_pair, build_tiling_pair, build_scaling_pair, build_transpose_pair]
)
def test_solve_returns_actions_that_resize_the_input_to_the_target(build_pair):
    pairs = [build_pair(cells, index) for index, cells in enumerate(sample_grids())]
    input, target = pairs.pop()
    editor = Hand(input, resizable=True)
    editor.press(*agents.solve(pairs, input, **SEARCH_ONLY))
    assert_same(editor.grid, target)


def test_search_handles_per_input_backgrounds_without_calling_task_code(monkeypatch):
    pairs = []
    for index, cells in enumerate(sample_grids(4, (6, 5))):
        cells[index % 3 :: 3] = 0
        background = 4 + index
        input = np.where(cells, cells, background)
        is_blank_row = (input == background).all(1, keepdims=True)
        pairs.append((input, np.where(is_blank_row, 9, input)))
    for name in ("compute_target", "run_expert"):
        monkeypatch.setattr(o2arc_gym.Task, name, None)
    input, target = pairs.pop()
    solution = best_solution(pairs, input, **SEARCH_ONLY)
    assert traces.Episode(input, target, solution.actions).success
    assert (solution.reproduced, solution.predicted, solution.held_out) == (3, 3, 3)


def test_memorized_demonstrations_are_reproduced_but_not_predicted():
    pairs = [
        (parse_grid_text("11/11"), parse_grid_text("55/55")),
        (parse_grid_text("22/22"), parse_grid_text("88/88")),
        (parse_grid_text("33/33"), parse_grid_text("44/44")),
    ]
    solution = best_solution(pairs, pairs[0][0], **SEARCH_ONLY)
    assert (solution.reproduced, solution.predicted, solution.held_out) == (3, 0, 3)


@pytest.mark.parametrize(
    ("predicted_counts", "expected_methods"),
    [((0, 2), ["8", "7"]), ((2, 1), ["7", "8"]), ((3, 2), ["7"])],
)
def test_candidates_are_ranked_by_held_out_accuracy(predicted_counts, expected_methods):
    candidate_sets = []
    for answer, predicted in zip("78", predicted_counts, strict=True):
        proposal = Proposal(parse_grid_text(answer), score=1.0, method=answer, reproduced=3)
        candidate_sets.append(
            CandidateSet([proposal] * 2, predicted, held_out=3, prior_accuracy=0.5)
        )
    pairs = [
        (parse_grid_text("1"), parse_grid_text("2")),
        (parse_grid_text("3"), parse_grid_text("4")),
    ]
    ranked = rank_candidates(candidate_sets, pairs, parse_grid_text("5"))
    assert [solution.method for solution in ranked] == expected_methods


def test_violated_invariants_outweigh_a_higher_score():
    pairs = [
        (parse_grid_text("1./.."), parse_grid_text("2./..")),
        (parse_grid_text("../11"), parse_grid_text("../22")),
    ]
    input = parse_grid_text(".1/..")
    answers = [parse_grid_text(".3/.."), parse_grid_text(".2/.."), parse_grid_text("2")]
    recolored_count, correct_count, reshaped_count = count_violated_invariants(
        pairs, input, answers
    )
    assert (correct_count, recolored_count) == (0, 2)  # the added colours, and the colour set
    assert reshaped_count > 3
    proposals = [Proposal(answers[0], 0.9, "other", 2), Proposal(answers[1], 0.1, "correct", 2)]
    ranked = rank_candidates([CandidateSet(proposals, 0, 2, 0.5)], pairs, input)
    assert [solution.method for solution in ranked] == ["correct", "other"]


def test_ambiguous_demonstrations_give_two_distinct_solutions():
    pairs = [
        (parse_grid_text("12/12"), parse_grid_text("21/21")),
        (parse_grid_text("304/304"), parse_grid_text("403/403")),
    ]
    ranked = solutions(pairs, parse_grid_text("56/78"), **SEARCH_ONLY)
    assert_same(
        [solution.grid for solution in ranked], [parse_grid_text("65/87"), parse_grid_text("87/65")]
    )


def test_search_work_is_deterministic_and_bounded_by_the_budget():
    *inputs, first_target, second_target = sample_grids(5)

    def run_search(budget):
        search = Search(inputs)
        rules = search.find_rules({0: first_target, 1: second_target}, budget)
        return [(rule.description, rule.cost, rule.error_count) for rule in rules], search.work

    rules, work = run_search(1e8)
    assert run_search(1e8) == (rules, work)
    _, larger_work = run_search(4e8)
    assert work < 4e8 < larger_work < 8e8


SIDES = st.sampled_from([1, 2, 7, 30])
GRID_SPECS = st.tuples(SIDES, SIDES, st.sampled_from([1, 2, 10]))


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.lists(GRID_SPECS, min_size=3, max_size=3))
@example([(1, 1, 1)] * 3)
def test_actions_submit_the_solution_grid_for_arbitrary_grids(specs):
    rng = np.random.default_rng(0)
    demonstration_input, target, input = (
        rng.integers(color_count, size=(height, width)) for height, width, color_count in specs
    )
    solution = best_solution([(demonstration_input, target)], input, **SEARCH_ONLY)
    assert traces.Episode(input, solution.grid, solution.actions, frame=30).success


def test_network_solves_a_real_task_without_the_search():
    puzzles = o2arc_gym.load_task("74dd1130").train
    solution = best_solution(puzzles[1:3], puzzles[0].input, use_search=False, effort=0.02)
    assert_same(solution.grid, puzzles[0].target)
    assert solution.reproduced == solution.demonstrations == 2


def test_only_one_of_two_contradictory_demonstrations_is_reproduced():
    pairs = [
        (parse_grid_text("12/34"), parse_grid_text("1")),
        (parse_grid_text("12/34"), parse_grid_text("2")),
    ]
    assert best_solution(pairs, parse_grid_text("12/34"), **SEARCH_ONLY).reproduced == 1


def test_solve_rejects_an_empty_list_of_demonstrations():
    with pytest.raises(ValueError, match="1 to 16 demonstrations"):
        agents.solve([], parse_grid_text("1"))


@pytest.mark.parametrize("effort", [0, "2", float("nan"), 1e9])
def test_solve_rejects_invalid_effort(effort):
    with pytest.raises(ValueError, match="effort is"):
        agents.solve(
            [(parse_grid_text("12/34"), parse_grid_text("1"))], parse_grid_text("1"), effort=effort
        )
