"""``score`` and the ``o2arc score`` command."""

import json
import math
import sys

import numpy as np
import pytest
import torch

from agents.cli import main
from o2arc_gym import ArcTask, score

DEMONSTRATIONS = [([[1, 2]], [[2, 1]])]
TASKS = [
    ArcTask("both", "", DEMONSTRATIONS, [([[3, 4]], [[4, 3]]), ([[5, 6]], [[6, 5]])]),
    ArcTask("half", "", DEMONSTRATIONS, [([[1, 3]], [[3, 1]]), ([[7, 8]], [[8], [7]])]),
    ArcTask("second", "", DEMONSTRATIONS, [([[1, 4]], [[1, 4]])]),
]


def propose_reflections(demonstrations, input):
    return [np.fliplr(input), input, np.fliplr(input).T]


def test_score_follows_arc_prize_rules():
    report = score(propose_reflections, TASKS)
    assert report.per_task == {"both": 1, "half": 0.5, "second": 1}
    assert report.score == pytest.approx(2.5 / 3)
    assert [score(propose_reflections, TASKS, attempts).score for attempts in (1, 3)] == [0.5, 1]
    assert score(propose_reflections, TASKS, jobs=2).build_submission() == report.build_submission()
    assert repr(report) == "score 83.33%: 2.5 of 3 tasks, with 2 attempts"


@pytest.mark.parametrize(
    "return_value", [None, [], 7, "text", [[[10]]], [[[1], [1, 2]]], {"a": 1}, ZeroDivisionError]
)
def test_solver_error_fails_one_pair_only(return_value):
    def solve_pair(demonstrations, input):
        if input[0, 0] != 5:
            return np.fliplr(input).tolist()  # a single grid, not a list of grids
        return 1 / 0 if return_value is ZeroDivisionError else return_value

    report = score(solve_pair, TASKS[:1])
    assert report.score == 0.5
    assert list(report.errors) == ["both test 1"]
    assert report.build_submission()["both"][0] == {"attempt_1": [[4, 3]], "attempt_2": [[4, 3]]}
    assert report.build_submission()["both"][1].keys() == {"attempt_1", "attempt_2"}


def yield_then_raise(*attempts):
    yield from attempts
    raise TimeoutError("no more attempts")


def yield_reused_buffer(grid):
    buffer = grid.copy()
    yield buffer
    buffer[:] = 0
    yield buffer


RETURN_FORMS = {
    "text first": lambda grid: ["unparsable", grid],
    "None first": lambda grid: [None, grid],
    "flat list first": lambda grid: [[1, 2, 3], grid],
    "ragged grid first": lambda grid: [[[1], [1, 2]], grid],
    "scalar array first": lambda grid: [np.array(1), grid],
    "tensor": torch.tensor,
    "tensor with gradients": lambda grid: torch.tensor(grid).bfloat16().requires_grad_(),
    "list of row tensors": lambda grid: list(torch.tensor(grid)),
    "stacked tensors": lambda grid: torch.tensor(np.stack([grid * 0, grid])),
    "iterator of rows": lambda grid: zip(*grid.T, strict=True),
    "generator that raises early": yield_then_raise,
    "generator that reuses a buffer": yield_reused_buffer,
}


@pytest.mark.parametrize("form", RETURN_FORMS)
def test_a_correct_attempt_counts_in_every_return_form(form):
    grid = [[1, 2], [3, 4], [5, 6]]
    task = ArcTask("copy", "", DEMONSTRATIONS, [(grid, grid)])
    assert score(lambda pairs, input: RETURN_FORMS[form](input), task).score == 1


def test_a_generator_is_not_advanced_past_the_attempt_limit():
    report = score(lambda pairs, input: yield_then_raise(input, np.fliplr(input)), TASKS[0])
    assert report.score == 1
    assert report.errors == {}


@pytest.mark.parametrize("invalid_attempt", ["text", [1, 2]])
def test_an_invalid_attempt_counts_towards_the_limit(invalid_attempt):
    assert score(lambda pairs, input: [invalid_attempt, np.fliplr(input)], TASKS[0], 1).score == 0


def test_sys_exit_fails_one_pair_only():
    def solve_pair(demonstrations, input):
        return sys.exit(3) if input[0, 0] == 3 else np.fliplr(input)

    report = score(solve_pair, TASKS[0])
    assert report.score == 0.5
    assert report.errors == {"both test 0": "SystemExit: 3"}


def test_solver_receives_unlabeled_copies_of_grids():
    def solve_pair(demonstrations, input):
        assert [type(pair) for pair in demonstrations] == [tuple]
        assert demonstrations[0][0].tolist() == [[1, 2]]
        demonstrations[0][0][:] = 0
        input[:] = 0
        return [input]

    assert not score(solve_pair, TASKS).errors


def test_resume_reuses_answers_only_for_same_inputs_and_settings(tmp_path):
    solver_inputs = []
    out = tmp_path / "answers.json"

    def solve_pair(demonstrations, input):
        solver_inputs.append(input.tolist())
        if len(solver_inputs) == 3:
            raise KeyboardInterrupt
        return propose_reflections(demonstrations, input)

    with pytest.raises(KeyboardInterrupt):
        score(solve_pair, TASKS, out=out)
    resumed_report = score(solve_pair, TASKS, out=out, resume=True)
    assert resumed_report.per_task == score(propose_reflections, TASKS).per_task
    assert resumed_report.to_json()["resumed_count"] == 2
    assert "2 answers were resumed" in repr(resumed_report)
    assert len(solver_inputs) == 3 + 3
    changed_task = ArcTask("both", "", DEMONSTRATIONS, [([[3, 4]], None), ([[9, 9]], None)])
    score(solve_pair, [changed_task], out=out, resume=True)
    assert solver_inputs[6:] == [[[9, 9]]]
    expected_bytes = out.read_bytes()
    with pytest.raises(ValueError, match="its solver is"):
        score(propose_reflections, TASKS, out=out, resume=True)
    with pytest.raises(ValueError, match="its attempts is"):
        score(solve_pair, TASKS, attempts=1, out=out, resume=True)
    assert out.read_bytes() == expected_bytes
    out.write_text("[]")
    with pytest.raises(ValueError, match="as answers from score"):
        score(solve_pair, TASKS, out=out, resume=True)


def test_score_rejects_duplicate_task_ids():
    with pytest.raises(ValueError, match="2 tasks have the id 'both'"):
        score(propose_reflections, TASKS[:1] * 2)


def test_score_is_nan_without_known_targets():
    assert math.isnan(
        score(propose_reflections, ArcTask("a", "", DEMONSTRATIONS, [([[1]], None)])).score
    )


def test_score_command_writes_submission_for_kaggle_challenges_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    task = {"train": [{"input": [[1, 2]], "output": [[2, 1]]}], "test": [{"input": [[3, 4]]}]}
    (tmp_path / "x_challenges.json").write_text(json.dumps({"a": task}))
    (tmp_path / "my.py").write_text("def solve(pairs, input):\n    return [input[:, ::-1]]")
    command = ["score", "x_challenges.json", "--solver", "my.py:solve"]
    assert main(command) == 0
    assert "1 tasks have no answers" in capsys.readouterr().out
    assert json.loads((tmp_path / "submission.json").read_text())["a"][0]["attempt_1"] == [[4, 3]]
    (tmp_path / "x_solutions.json").write_text('{"a": [[[4, 3]]]}')
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main([*command, "--overwrite", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["score"] == 1
