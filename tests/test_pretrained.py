"""The pretrained network, test-time training, and the suite of unseen tasks."""

import numpy as np
import pytest
import torch
from helpers import assert_same, parse_grid_text
from hypothesis import given, settings
from hypothesis import strategies as st

import agents
import o2arc_gym
from agents import pretrained
from agents.benchmarking import suites
from agents.cli import main
from agents.pretrained import curriculum, pretraining, test_time_training
from agents.pretrained.batches import build_task_batch
from agents.pretrained.network import compute_loss
from agents.solver import solutions
from o2arc_gym.rearc.ids import REARC_IDS

SHAPES = st.tuples(st.integers(1, 7), st.integers(1, 7))


@pytest.fixture(scope="module")
def network():
    return pretrained.load()


def sample_grids(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.integers(10, size=shape, dtype=np.uint8) for shape in shapes]


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(SHAPES, min_size=6, max_size=6), st.integers(0, 9))
def test_a_pairs_target_does_not_leak_into_its_own_logits(network, shapes, seed):
    *context_grids, input, target = sample_grids(seed, *shapes)
    context = [tuple(context_grids[:2]), tuple(context_grids[2:])]
    recolored_target, reshaped_target = sample_grids(seed + 1, target.shape, (8, 3))
    with torch.no_grad():
        original = network(build_task_batch([[*context, (input, target)]]))
        recolored = network(build_task_batch([[*context, (input, recolored_target)]]))
        reshaped = network(build_task_batch([[*context, (input, reshaped_target)]]))
    torch.testing.assert_close(original.colors[0, 2], recolored.colors[0, 2])
    torch.testing.assert_close(original.sides[0, 2], reshaped.sides[0, 2], atol=1e-3, rtol=1e-3)
    assert not torch.equal(original.colors[0, 0], recolored.colors[0, 0])


@pytest.mark.parametrize(
    "transform",
    [
        np.transpose,
        lambda cells: np.tile(cells, (1, 2)),
        lambda cells: cells.repeat(2, 0).repeat(2, 1),
    ],
    ids=["transpose", "tiling", "scaling"],
)
def test_learner_predicts_resized_outputs_without_training(network, transform):
    *inputs, test_input = sample_grids(0, (3, 4), (4, 2), (3, 3), (2, 5))
    pairs = [(input, transform(input)) for input in inputs]
    policy = pretrained.Learner(network, effort=0).prompted_with(pairs)
    result = o2arc_gym.evaluate(policy, "ReARC", puzzles=[(test_input, transform(test_input))])
    assert result.successes == 1


def test_network_preserves_the_shape_of_maximum_size_grids(network):
    *inputs, test_input = sample_grids(0, (29, 23), (21, 30), (30, 27))
    pairs = [(input, input[::-1]) for input in inputs]
    answers = test_time_training.vote_on_answers(network, pairs, test_input, seed=0)
    assert answers[0].grid.shape == test_input.shape


def test_test_time_training_lowers_the_loss_without_modifying_the_original(network):
    inputs = sample_grids(0, (3, 3), (3, 3))
    targets = sample_grids(1, (3, 3), (3, 3))
    pairs = list(zip(inputs, targets, strict=True))
    original_weight = network.stem.weight.clone()
    with torch.no_grad():
        trained = test_time_training.train_on_demonstrations(network, pairs, effort=0.05, seed=0)
    batch = build_task_batch([pairs])
    assert compute_loss(trained, batch)["cells"] < compute_loss(network, batch)["cells"]
    assert torch.equal(network.stem.weight, original_weight)


def test_answers_depend_on_the_seed_but_not_on_the_thread_count():
    first, second, input = sample_grids(0, *[(4, 4)] * 3)
    pairs = [(first, second), (second, first.T)]

    def predict_grids(thread_count, seed):
        torch.set_num_threads(thread_count)
        ranked = solutions(pairs, input, use_search=False, effort=0.02, seed=seed)
        return [solution.grid.tolist() for solution in ranked]

    original_thread_count = torch.get_num_threads()
    try:
        expected = predict_grids(thread_count=1, seed=0)
        assert predict_grids(thread_count=2, seed=0) == expected
        assert predict_grids(thread_count=1, seed=1) != expected
    finally:
        torch.set_num_threads(original_thread_count)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA is not available")
def test_test_time_training_runs_on_cuda():
    *inputs, test_input = sample_grids(0, *[(4, 5)] * 4)
    pairs = [(input, input.T) for input in inputs]
    ranked = solutions(pairs, test_input, use_search=False, effort=0.1, device="cuda")
    assert_same(ranked[0].grid, test_input.T)


def test_network_accepts_a_single_demonstration():
    pairs = [(parse_grid_text("12/34"), parse_grid_text("21/43"))]
    solution = solutions(pairs, parse_grid_text("56/78"), use_search=False, effort=0.01)[0]
    assert solution.held_out == 0
    assert solution.grid.shape == (2, 2)


def test_pretraining_excludes_unseen_tasks_and_resumes_to_equal_weights(tmp_path, monkeypatch):
    generated_ids = set()
    call_function = o2arc_gym.rearc.tasks.call_function

    def record_task_id(function_name, *arguments):
        generated_ids.add(function_name[-8:])
        return call_function(function_name, *arguments)

    monkeypatch.setattr(o2arc_gym.rearc.tasks, "call_function", record_task_id)
    tasks_by_kind = curriculum.generate_tasks(seed=0, scale=0)
    assert len(generated_ids) > 300
    assert generated_ids.isdisjoint(REARC_IDS[::5])

    monkeypatch.setattr(pretraining, "generate_tasks", lambda *_: tasks_by_kind)
    monkeypatch.setattr("agents.training.loop._SAVE_SECONDS", -1)
    expected_weights = pretrained.pretrain(3).state_dict()
    output_path = tmp_path / "network.safetensors"
    command = ["pretrain", "--steps", "3", "-o", str(output_path)]
    sample_batch = curriculum.Curriculum.__call__

    def interrupt_last_step(self, step):
        if step == 2:
            raise KeyboardInterrupt
        return sample_batch(self, step)

    with monkeypatch.context() as patch:
        patch.setattr(curriculum.Curriculum, "__call__", interrupt_last_step)
        assert main(command) == 130
    assert main([*command, "--seed", "1"]) == 1
    assert main(command) == 0
    resumed_weights = pretrained.load(output_path).state_dict()
    torch.testing.assert_close(resumed_weights, expected_weights, rtol=0, atol=0)


def test_unseen_suite_holds_out_its_tasks_and_prompts_with_three_pairs(tmp_path, monkeypatch):
    assert set(suites.list_score_labels("unseen-v0")) <= set(REARC_IDS[::5])
    test_id = "67a3c6ac"  # its rule is np.fliplr
    validation_id = "b1948b0a"
    training_id = "d10ecb37"
    monkeypatch.setattr(suites, "_EASY_TASK_IDS", [test_id, validation_id, training_id])
    monkeypatch.setitem(suites.HELD_OUT_IDS, "test", (test_id,))
    monkeypatch.setitem(suites.HELD_OUT_IDS, "validation", (validation_id,))
    training_id_sets = []
    prompts = []

    class RecordingLearner:
        def __init__(self, dataset):
            training_id_sets.append(set(dataset.columns.task_ids))

        def prompted_with(self, pairs):
            prompts.append([input.tolist() for input, _ in pairs])
            return agents.Painter(np.fliplr)

    assert agents.benchmark(RecordingLearner, "unseen", seeds=2).per_task == {test_id: [1, 1]}
    assert training_id_sets[0] == {validation_id, training_id}
    assert len(prompts[0]) == 3
    assert prompts[0] != prompts[1]
    scores_path = tmp_path / "scores.json"
    agents.benchmark(RecordingLearner, "unseen", seeds=1, split="validation", out=scores_path)
    assert training_id_sets[2] == {training_id}
    assert list(agents.Scores.load(scores_path).rates) == [validation_id]
    with pytest.raises(ValueError, match="pretrained on the validation"):
        agents.benchmark("not adapted", "unseen", seeds=1, split="validation")
    with pytest.raises(ValueError, match="prompted_with"):
        agents.benchmark(lambda dataset: lambda observations: [13], "unseen", seeds=1)


def test_painter_submits_the_input_if_its_answer_exceeds_the_frame():
    painter = agents.Painter(lambda _: np.ones((17, 2), int))
    input = parse_grid_text("12")
    (attempt,) = o2arc_gym.evaluate(
        painter, "ReARC", puzzles=[(input, parse_grid_text("1"))]
    ).attempts
    assert_same(attempt.grid, input)
