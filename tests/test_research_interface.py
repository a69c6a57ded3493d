"""``agents.Encoder`` and ``agents.Decoder`` in a user's module, and training callbacks."""

import pytest
import torch
from helpers import TINY, assert_same, get_weights
from torch import nn

import agents
import o2arc_gym
import traces
from agents.networks.devices import use_seed
from traces.batches import StepSampler


@pytest.mark.parametrize(
    "options", [{"arch": "conv"}, {"arch": "grid"}, {"resizable": True}], ids=str
)
def test_encoder_and_decoder_have_the_documented_shapes_and_train(options):
    batch = StepSampler(traces.load("Mirror", episodes=4, size=(5, 6)), batch_size=8)(0)
    with use_seed(0):
        encoder = agents.Encoder(width=16, depth=1, **options)
        decoder = agents.Decoder(width=16, **options)

    def compute_loss(network, batch):
        states = encoder.prepare_states(batch.observations)
        encoding = encoder(states)
        logits = decoder(states, encoding, torch.as_tensor(batch.actions))
        assert encoding.cells.shape == (8, 5, 6, 16)
        assert encoding.summary.shape == (8, 16)
        assert logits["grid"].shape == (8, 30, 10)
        return decoder.compute_loss(states, logits, batch.next_observations)

    initial_loss = compute_loss(None, batch)
    agents.fit(nn.ModuleList([encoder, decoder]), compute_loss, lambda _: batch, 30, 0.03)
    assert compute_loss(None, batch) < initial_loss / 2


def test_encoder_rejects_invalid_arguments_and_observations(tetris):
    with pytest.raises(ValueError, match="arch is 'paper'"):
        agents.Encoder(arch="paper")
    with pytest.raises(ValueError, match="width is 20"):
        agents.Decoder(width=20)
    observation = {key: values[0] for key, values in tetris[0].observations.items()}
    with pytest.raises(ValueError, match=r"expected \(N, H, W\)"):
        agents.Encoder().prepare_states(observation)
    transitions = traces.load("Mirror", episodes=4, sizes=[5, 6]).transitions()
    mixed_observations = transitions[range(len(transitions))].observations
    with pytest.raises(ValueError, match="several sizes"):
        agents.Encoder(arch="grid").prepare_states(mixed_observations)


def test_callback_receives_each_step_and_its_losses(tetris):
    calls = []
    agents.train(tetris, steps=3, callback=lambda *arguments: calls.append(arguments), **TINY)
    assert [step for step, _ in calls] == [0, 1, 2]
    for _, losses in calls:
        assert losses.keys() == {"action", "state", "return"}
        assert all(type(value) is float for value in losses.values())


def test_callback_does_not_affect_dropout_batch_norm_or_module_modes():
    inputs = torch.arange(32.0).view(8, 4)

    def train_network(use_callback):
        def compute_loss(network, batch):
            assert network.training
            assert network[2].training
            return network(batch).float().square().mean()

        def evaluate_network(step, losses):
            assert not any(module.training for module in network.modules())
            network(torch.randn(8, 4))

        with use_seed(0):
            network = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
            callback = evaluate_network if use_callback else None
            agents.fit(network, compute_loss, lambda _: inputs, 4, callback=callback)
        assert not network.training
        return network.state_dict()

    assert_same(train_network(use_callback=True), train_network(use_callback=False))


@pytest.mark.parametrize("arch", ["grid", "paper"])
def test_evaluating_the_policy_in_a_callback_does_not_change_the_result(tetris, arch):
    observations = tetris[0].observations
    logits_by_step = []

    def evaluate_policy(step, losses, policy):
        o2arc_gym.evaluate(policy, "Tetris", 2, max_steps=2)
        logits_by_step.append(policy.decide(observations, deterministic=False).logits)

    options = {"arch": arch, "steps": 3, **TINY}
    actual = agents.train(tetris, callback=evaluate_policy, **options)
    expected = agents.train(tetris, **options)
    assert_same(get_weights(actual), get_weights(expected))
    expected_decision = expected.decide(observations, deterministic=False)
    assert_same(actual.decide(observations, deterministic=False).actions, expected_decision.actions)
    assert_same(logits_by_step[-1], expected_decision.logits)
    assert (logits_by_step[0] != logits_by_step[-1]).any()


def test_true_callback_result_stops_training_and_the_run_can_resume(tetris, tmp_path):
    steps = []

    def stop_at_step_2(step, losses):
        steps.append(step)
        return step == 2

    options = {"steps": 6, "resume": tmp_path / "run", "callback": stop_at_step_2, **TINY}
    stopped = agents.train(tetris, **options)
    assert steps == [0, 1, 2]
    assert not stopped.network.training
    resumed = agents.train(tetris, **options)
    assert steps == [0, 1, 2, 3, 4, 5]
    assert_same(get_weights(resumed), get_weights(agents.train(tetris, steps=6, **TINY)))
