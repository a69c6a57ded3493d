"""What the agents learn, and which data their weights depend on."""

from dataclasses import replace

import joblib
import numpy as np
import pytest
import torch
from helpers import TINY, assert_same, get_weights, parse_actions

import agents
import o2arc_gym
import traces
from agents import encoders
from agents.networks import prompts, state_loss
from traces.batches import NO_ACTION, StepSampler

OPTION_SETS = [
    {},
    {"agent": "bc", "pnp": False},
    {"returns": "reward"},
    {"returns": "weighted"},
    {"task_features": False, "steps": 300},
    {"arch": "paper", "steps": 400},
]


@pytest.fixture(scope="module")
def stretch():
    """Episodes in which only the grid determines how often to copy and move."""
    return traces.load("Stretch", episodes=300, experts=[0])


@pytest.mark.parametrize("options", OPTION_SETS, ids=str)
def test_agent_learns_stretch_and_has_equal_logits_after_loading(stretch, options, tmp_path):
    policy = agents.train(stretch, **{"steps": 160, **TINY, **options})
    assert o2arc_gym.evaluate(policy, "Stretch", 60, max_steps=12).success_rate > 0.9
    path = tmp_path / "agent.safetensors"
    policy.save(path)
    observations = stretch[0].observations
    assert_same(agents.load(path).decide(observations).logits, policy.decide(observations).logits)


def test_agent_with_zeroed_grids_does_not_learn_stretch(stretch, monkeypatch):
    original_to_states = encoders.to_states

    def encode_zeroed_grids(observations, *arguments, **options):
        zeroed = {key: np.zeros_like(observations[key]) for key in ("grid", "input", "under")}
        return original_to_states(observations | zeroed, *arguments, **options)

    for module in (state_loss, encoders):
        monkeypatch.setattr(module, "to_states", encode_zeroed_grids)
    policy = agents.train(stretch, steps=160, **TINY)
    assert o2arc_gym.evaluate(policy, "Stretch", 60, max_steps=12).success_rate < 0.7


def test_direct_agent_learns_to_predict_the_answer():
    data = traces.load("Mirror", episodes=500)
    policy = agents.train(data, agent="direct", steps=150, width=32, depth=1)
    assert o2arc_gym.evaluate(policy, "Mirror", 20).success_rate > 0.7
    assert agents.evaluate_imagined(policy, "Mirror", 20).success_rate > 0.7


def test_dt_succeeds_and_bc_fails_when_most_episodes_fail():
    successes = traces.load("Mirror", episodes=30, experts=[0])
    failures = [
        traces.Episode(episode.input, episode.target, parse_actions("rotate end"))
        for episode in successes
    ]
    data = traces.Dataset([*successes, *failures * 4])

    def measure_success_rate(agent):
        policy = agents.train(data, agent=agent, steps=120, **TINY)
        return o2arc_gym.evaluate(policy, "Mirror", 30, max_steps=5).success_rate

    assert measure_success_rate("dt") > 0.9
    assert measure_success_rate("bc") < 0.2


def test_sequence_batch_contains_the_steps_of_its_episodes():
    solved = traces.Episode([[1, 0]], [[0, 1]], parse_actions("start reflecty end"))
    unfinished = traces.Episode([[2, 0]], [[0, 2]], parse_actions("right fill"))
    returns = np.arange(5, dtype=np.float32)
    sampler = StepSampler(traces.Dataset([solved, unfinished]), context=2, returns=returns)
    batch = sampler.build_batch(np.array([0, 1]), slice(1, None), np.random.default_rng(0))
    assert batch.observations["grid"][:, 0].tolist() == [[1, 0], [0, 1], [2, 0], [2, 0]]
    assert batch.next_observations["grid"][:, 0].tolist() == [[0, 1], [0, 1], [2, 0], [2, 0]]
    assert batch.observations["mask"].all()
    assert batch.actions.tolist() == parse_actions("reflecty end right fill")
    assert batch.rewards.tolist() == batch.terminated.tolist() == [0, 1, 0, 0]
    assert batch.truncated.tolist() == [0, 0, 0, 1]
    assert batch.history.rows[1:].tolist() == [[0, 1], [2, 2], [2, 3]]
    assert batch.history.times[1:].tolist() == [[1, 2], [-1, 0], [0, 1]]
    assert batch.history.returns[1:].tolist() == [[1, 2], [3, 3], [3, 4]]
    assert batch.history.actions[:, -1].tolist() == [0, 5, NO_ACTION, 10]
    assert batch.next_returns.tolist() == [2, 2, 4, 4]


@pytest.mark.parametrize(
    "options",
    [
        *({"returns": returns} for returns in ("progress", "reward", "weighted")),
        *(
            {"agent": agent, "demonstrations": pair_count}
            for agent in ("bc", "direct")
            for pair_count in (0, 2)
        ),
        {"arch": "paper"},
    ],
    ids=str,
)
def test_weights_do_not_depend_on_the_targets_of_failed_episodes(tetris, options):
    def replace_target(episode):
        # The new target is an intermediate grid of the episode, which could give it a return.
        modified = replace(episode, target=episode.observations["grid"][len(episode) // 2])
        return episode if modified.success else modified

    def train_weights(episodes):
        return get_weights(agents.train([*tetris[:10], *episodes], steps=3, **TINY, **options))

    random_episodes = traces.load("Tetris", "random", episodes=30)
    failures = list(random_episodes[~random_episodes.successes])
    expected = train_weights(failures)
    assert_same(train_weights(map(replace_target, failures)), expected)
    assert_same(train_weights(replace(episode, target=None) for episode in failures), expected)
    if options.get("agent") == "direct":
        with pytest.raises(ValueError, match="no episode succeeds"):
            agents.train(failures, **options)


def test_joblib_worker_trains_and_predicts_with_read_only_arrays(tetris, tmp_path):
    observations = tetris[0].observations

    def fine_tune_and_predict(policy, data, pair):
        fine_tuned = agents.train(data, start_from=policy, steps=2, demonstrations=2, **TINY)
        policy.save(tmp_path / "agent", overwrite=True)
        return [
            agent.prompted_with([pair]).decide(observations).logits
            for agent in (policy, fine_tuned)
        ]

    policy = agents.train(tetris, steps=1, demonstrations=2, **TINY)
    pair = tetris.get_puzzle(1)
    job = joblib.delayed(fine_tune_and_predict)(policy, tetris, pair)
    (worker_logits,) = joblib.Parallel(2, max_nbytes=0)([job])
    expected = fine_tune_and_predict(policy, tetris, pair)
    np.testing.assert_allclose(worker_logits, expected, atol=0.05)


@pytest.mark.parametrize("options", [{"demonstrations": 2}, {"arch": "paper"}], ids=str)
def test_agents_use_no_float64_which_mps_does_not_support(tetris, options, monkeypatch):
    class RejectFloat64(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            assert getattr(result, "dtype", None) != torch.float64, function
            return result

    original_clip = torch.nn.utils.clip_grad_norm_

    def clip_without_foreach(parameters, max_norm):
        return original_clip(parameters, max_norm, foreach=False)

    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", clip_without_foreach)
    with RejectFloat64():
        policy = agents.train(tetris, steps=1, **TINY, **options)
        agents.evaluate_imagined(policy, "Tetris", 2, max_steps=3)


def test_start_from_copies_weights_and_rejects_another_architecture(tetris):
    policy = agents.train(tetris, steps=1, learning_rate=1e-9, start_from=agents.load("Tetris"))
    assert o2arc_gym.evaluate(policy, "Tetris", 20).success_rate == 1
    with pytest.raises(ValueError, match="has width=48, not 16"):
        agents.train(tetris, start_from=policy, **TINY)


def test_frozen_weights_are_not_updated(tetris):
    policy = agents.train(tetris, steps=1, **TINY)
    policy.network.encoder.requires_grad_(False)
    initial_weights = get_weights(policy)
    final_weights = get_weights(agents.train(tetris, steps=3, start_from=policy, **TINY))
    for name in initial_weights:
        is_unchanged = (initial_weights[name] == final_weights[name]).all()
        assert is_unchanged == name.startswith("encoder."), name
    policy.network.requires_grad_(False)
    with pytest.raises(ValueError, match="every weight is frozen"):
        agents.train(tetris, start_from=policy, **TINY)


def test_fit_trains_a_custom_module_and_skips_unused_weights():
    torch.manual_seed(0)
    network = torch.nn.ModuleList(torch.nn.Conv2d(2, 2, 1) for _ in range(2))
    inputs = torch.randn(8, 2, 3, 3)
    unused_weights = torch.nn.utils.parameters_to_vector(network[1].parameters())

    def compute_loss(network, batch):
        return (network[0](batch) - batch.flip(1)).square().mean()

    agents.fit(network, compute_loss, lambda step: inputs, steps=np.int64(100), learning_rate=0.3)
    assert compute_loss(network, inputs) < 0.01
    assert torch.nn.utils.parameters_to_vector(network[1].parameters()).equal(unused_weights)


@pytest.mark.parametrize("task_features", [True, False])
def test_logits_depend_on_task_features_only_if_enabled(tetris, task_features, monkeypatch):
    def corrupt_result(function):
        def call_and_corrupt(*arguments, **options):
            result = function(*arguments, **options)
            if isinstance(result, tuple):
                return result[0] * 0, result[1] + 1
            return (result == 0).to(result.dtype)

        return call_and_corrupt

    options = {"demonstrations": 2, "task_features": task_features, **TINY}
    policy = agents.train(tetris, steps=2, **options).prompted_with([tetris.get_puzzle(1)])
    original_logits = policy.decide(tetris[0].observations).logits
    for module, name in (
        (encoders, "compute_cues"),
        (encoders, "compute_mirror_relations"),
        (prompts, "align_demonstrations"),
        (prompts, "compute_selectors"),
        (prompts, "compute_moves"),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, corrupt_result(getattr(module, name)))
            patch.setattr(encoders, "_build_relations", encoders._build_relations.__wrapped__)
            has_changed = (policy.decide(tetris[0].observations).logits != original_logits).any()
        assert has_changed == task_features, name


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"learning_rate": 1e30}, FloatingPointError, "diverged at step"),
        ({"agent": "ppo"}, ValueError, "'ppo'"),
        ({"epochs": 3}, ValueError, "no option 'epochs'"),
        ({"device": "tpu"}, ValueError, "device 'tpu'"),
        ({"callback": 3}, TypeError, "callback is 3"),
    ],
)
def test_train_error_names_its_cause(tetris, options, error_type, message):
    with pytest.raises(error_type, match=message):
        agents.train(tetris, steps=20, **TINY, **options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_agent_learns_stretch_on_cuda(stretch):
    policy = agents.train(stretch, steps=160, device="cuda", demonstrations=2, **TINY)
    assert o2arc_gym.evaluate(policy, "Stretch", 60, max_steps=12).success_rate > 0.9
