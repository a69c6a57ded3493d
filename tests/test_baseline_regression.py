"""Pins the default settings and the first training steps of every learned baseline.

A failure means that the published scores may no longer reproduce. If the change is intended, rerun
the benchmarks, and rewrite the reference with ``python tests/test_baseline_regression.py``.
"""

import dataclasses
import json
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

import agents
import traces
from agents.algorithms import ALGORITHMS, resolve_config
from agents.training import loop

REFERENCE_PATH = Path(__file__).with_name("baseline_reference.json")
# Of 20 steps, step 0 is in the schedule's warm-up, and those from 6 on are in its decay.
STEP_COUNT = 20
LOGGED_STEPS = (0, 1, 2, 5, 10)
# CPUs round differently, and Muon and Adam amplify the difference at each step. Between AVX and
# SSE4 kernels, the relative difference was at most 4e-6 up to step 2, and 4e-4 at step 10.
EARLY_TOLERANCE = 1e-4
FINAL_TOLERANCE = 1e-2

DATASETS = {
    "expert": lambda: traces.load("Stretch", episodes=40),
    "mixed": lambda: traces.load("Stretch", "mixed", episodes=40),
    "stitch": lambda: traces.load("Stretch", "stitch", episodes=100),
    "play": lambda: traces.load("Draw", "play", episodes=20),
}
CASES = {
    "dt": ("expert", {}),
    "dt-conv-reward": ("mixed", {"arch": "conv"}),
    "dt-paper": ("expert", {"arch": "paper"}),
    "dt-prompted": ("expert", {"demonstrations": 2}),
    "dt-resizable": ("expert", {"resizable": True}),
    "bc": ("mixed", {"agent": "bc"}),
    "bc-stateless": ("stitch", {"agent": "bc", "context": 0}),
    "bc-goals": ("play", {"agent": "bc"}),
    "direct": ("expert", {"agent": "direct"}),
    "iql": ("stitch", {"agent": "iql"}),
    "iql-goals": ("play", {"agent": "iql"}),
    "cql": ("mixed", {"agent": "cql"}),
    "cql-fragments": ("stitch", {"agent": "cql"}),
    "cql-goals": ("play", {"agent": "cql"}),
}


@cache
def load_dataset(name):
    return DATASETS[name]()


def resolve_defaults(case):
    dataset_name, options = CASES[case]
    return dataclasses.asdict(resolve_config(load_dataset(dataset_name), options))


def measure_training(case):
    """Train in float32, and return the losses and weight statistics at ``LOGGED_STEPS``."""
    dataset_name, options = CASES[case]
    data = load_dataset(dataset_name)
    config = resolve_config(data, options)
    initial_network = ALGORITHMS[config.agent].build_seeded_network(config)
    initial_weights = torch.nn.utils.parameters_to_vector(initial_network.parameters()).double()
    records = []

    def record_step(step, losses, policy):
        if step in LOGGED_STEPS:
            weights = torch.nn.utils.parameters_to_vector(policy.network.parameters()).double()
            weight_norms = {
                "weight_norm": weights.norm().item(),
                "update_norm": (weights - initial_weights).norm().item(),
            }
            records.append(losses | weight_norms)
        return step == LOGGED_STEPS[-1]

    with mock.patch.object(loop, "has_bfloat16", return_value=False):
        agents.train(data, steps=STEP_COUNT, callback=record_step, **options)
    return {name: [record[name] for record in records] for name in records[0]}


def read_reference(case):
    return json.loads(REFERENCE_PATH.read_text())[case]


@pytest.mark.parametrize("case", CASES)
def test_default_settings_match_the_reference(case):
    assert resolve_defaults(case) == read_reference(case)["config"]


@pytest.mark.parametrize("case", CASES)
def test_losses_and_weight_norms_match_the_reference(case):
    actual = measure_training(case)
    expected = read_reference(case)["training"]
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name][:3], values[:3], EARLY_TOLERANCE, err_msg=name)
        np.testing.assert_allclose(actual[name], values, FINAL_TOLERANCE, err_msg=name)


def test_schedule_warms_up_for_3_percent_and_decays_for_70_percent():
    factors = [loop.compute_schedule_factor(step, 1000) for step in (0, 29, 30, 299, 300, 999)]
    assert factors == pytest.approx([0.5 / 30, 29.5 / 30, 1, 1, 699.5 / 700, 0.5 / 700])


def write_reference():
    lines = []
    for case in CASES:
        training = {
            name: [float(f"{value:.7g}") for value in values]
            for name, values in measure_training(case).items()
        }
        entry = {"config": resolve_defaults(case), "training": training}
        lines.append(f"{json.dumps(case)}: {json.dumps(entry)}")
    REFERENCE_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write_reference()
