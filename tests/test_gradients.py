"""Every trainable weight gets a gradient in ``fit``, in float32 and under bfloat16 autocast."""

import pytest
import torch
from helpers import TINY
from torch import nn

import agents
import traces
from agents.algorithms import ALGORITHMS
from agents.networks.devices import use_seed
from agents.pretrained import network as pretrained
from agents.pretrained.batches import build_task_batch
from agents.training import agent_training, loop
from o2arc_gym.registry import create_source

STEP_COUNT = 3  # A zero-initialized layer blocks the gradients of earlier layers at the first step.
OPTION_SETS = [
    *({"agent": agent, "arch": arch} for agent in ALGORITHMS for arch in ("grid", "conv")),
    *({"agent": agent, "resizable": True} for agent in ALGORITHMS),
    *({"agent": agent, "arch": "paper"} for agent in ("dt", "bc")),
    *({"agent": agent, "goals": True} for agent in ("bc", "iql", "cql")),
    *({"agent": "bc", "arch": arch, "context": 0} for arch in ("grid", "conv")),
    *({"agent": "dt", "arch": arch, "pnp": False} for arch in ("grid", "conv", "paper")),
    *(
        {"agent": agent, "arch": arch, "demonstrations": 2}
        for agent in ("dt", "bc", "direct")
        for arch in ("grid", "conv")
    ),
]


@pytest.fixture(params=[False, True], ids=["float32", "bfloat16"])
def gradient_tracking_fit(request, monkeypatch):
    """``fit`` in one precision. It returns the parameters whose gradient was always None or 0."""
    monkeypatch.setattr(loop, "has_bfloat16", lambda device: request.param)

    def fit_with_hooks(network, *arguments, **options):
        untrained_names = set()
        for name, weight in network.named_parameters():
            if not weight.requires_grad:  # A target network.
                continue

            def record_gradient(gradient, name=name):
                if gradient.any():
                    untrained_names.discard(name)

            untrained_names.add(name)
            weight.register_hook(record_gradient)
        loop.fit(network, *arguments, **options)
        return untrained_names

    return fit_with_hooks


@pytest.fixture
def gradient_tracking_train(gradient_tracking_fit, tetris, monkeypatch):
    """``train`` on Tetris, with the result of ``gradient_tracking_fit``."""

    def train_with_hooks(**agent_options):
        results = []

        def record_fit(*arguments, **options):
            results.append(gradient_tracking_fit(*arguments, **options))

        monkeypatch.setattr(agent_training, "fit", record_fit)
        agents.train(tetris, steps=STEP_COUNT, **TINY, **agent_options)
        return results[0]

    return train_with_hooks


@pytest.mark.parametrize("options", OPTION_SETS, ids=str)
def test_every_agent_weight_gets_a_gradient(gradient_tracking_train, options):
    assert gradient_tracking_train(**options) == set()


def test_disabling_task_features_zeroes_only_the_gradient_of_their_layer(gradient_tracking_train):
    assert gradient_tracking_train(task_features=False) == {"encoder.cues.weight"}


@pytest.mark.parametrize("features", [True, False])
def test_every_pretrained_network_weight_gets_a_gradient(gradient_tracking_fit, features):
    # The answers' shapes are unpredictable, so the gradient of the shape loss does not underflow.
    puzzles = create_source("Tetris").sample(4)
    pairs = [(puzzle.input, puzzle.target[index:]) for index, puzzle in enumerate(puzzles)]
    with use_seed(0):
        network = pretrained.FewShotNetwork(features=features)
    batch = build_task_batch([pairs])
    # features=False zeroes the input of the group layers.
    group_names = {name for name, _ in network.groups.named_parameters(prefix="groups")}
    expected = set() if features else group_names
    assert (
        gradient_tracking_fit(network, pretrained.compute_loss, lambda _: batch, STEP_COUNT)
        == expected
    )


def test_no_grad_pass_in_a_custom_loss_drops_no_gradient(gradient_tracking_fit):
    with use_seed(0):
        network = nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 1))

    def compute_loss(network, batch):
        # Recent torch versions pass with the cache on, so the setting is checked too.
        assert not torch.is_autocast_cache_enabled()
        with torch.no_grad():
            target = network(batch) + 1
        return (network(batch) - target).float().square().mean()

    assert gradient_tracking_fit(network, compute_loss, lambda _: torch.eye(4), 1) == set()


def test_an_unused_weight_is_detected(gradient_tracking_fit):
    network = nn.ModuleDict({"used": nn.Linear(1, 1), "unused": nn.Linear(1, 1, bias=False)})

    def compute_loss(network, batch):
        return network["used"](batch).sum()

    untrained_names = gradient_tracking_fit(network, compute_loss, lambda _: torch.ones(1, 1), 1)
    assert untrained_names == {"unused.weight"}


@pytest.mark.parametrize("arch", ["grid", "paper"])
def test_dt_and_bc_start_from_each_other_with_no_frozen_weight(arch):
    data = traces.load("Mirror", episodes=4)
    policy = None
    for agent in ("dt", "bc", "dt"):
        policy = agents.train(data, agent=agent, arch=arch, start_from=policy, steps=1, **TINY)
        assert all(weight.requires_grad for weight in policy.network.parameters())
