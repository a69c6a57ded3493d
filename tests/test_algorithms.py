"""The algorithm interface: settings, registration, and the flags of ``o2arc train``."""

import dataclasses
import os
from pathlib import Path
from unittest import mock

import pytest
from helpers import TINY, assert_same, get_weights, run_python

import agents
from agents import algorithms
from agents.algorithms import ALGORITHMS, register_algorithm, resolve_config
from agents.cli import learning, main


@pytest.fixture
def toy_registration(monkeypatch):
    """The toy algorithm's entry in the registry, for one test."""
    monkeypatch.setattr(algorithms, "_CLASSES", dict(algorithms._CLASSES))
    register_algorithm("toy", "toy_algorithm:Toy")


def test_registered_algorithm_trains_saves_and_loads(toy_registration, tetris, tmp_path):
    policy = agents.train(tetris, agent="toy", polyak_rate=1.0, **TINY)
    assert policy.config.steps == 3
    assert_same(policy.network.target.state_dict(), policy.network.online.state_dict())
    policy.save(tmp_path / "toy")
    loaded = agents.load(tmp_path / "toy")
    assert loaded.config == policy.config
    observations = tetris[0].observations
    assert_same(loaded.decide(observations).logits, policy.decide(observations).logits)

    del algorithms._CLASSES["toy"]
    with pytest.raises(ValueError, match=r"no registered algorithm.*agent is 'toy'"):
        agents.load(tmp_path / "toy")


def test_target_network_resumes_exactly(toy_registration, tetris, tmp_path):
    options = {"agent": "toy", "resume": tmp_path / "run", **TINY}
    agents.train(tetris, callback=lambda step, losses: True, **options)
    with pytest.raises(ValueError, match=r"whose polyak_rate was 0\.5"):
        agents.train(tetris, polyak_rate=0.1, **options)
    expected = agents.train(tetris, agent="toy", **TINY)
    assert_same(get_weights(agents.train(tetris, **options)), get_weights(expected))


def test_registered_algorithm_has_flags_before_torch_is_imported(tmp_path):
    command = "train Mirror --episodes 4 --agent toy --polyak-rate 0.25 --width 16 --json"
    code = f"""
import contextlib, sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
from agents.algorithms import register_algorithm
register_algorithm("toy", "toy_algorithm:Toy")
from agents.cli import main
with contextlib.suppress(SystemExit):
    main(["train", "--help"])
assert "torch" not in sys.modules
sys.exit(main({[*command.split(), "--out", os.fspath(tmp_path / "toy")]}))
"""
    output = " ".join(run_python(code).split())
    assert "toy: update rate of the target; default: 0.5" in output
    assert '"polyak_rate": 0.25' in output


@pytest.mark.parametrize(
    ("name", "algorithm_type", "message"),
    [("dt", "toy_algorithm:Toy", "built-in"), ("toy", "toy_algorithm", "'module:Class'")],
)
def test_register_algorithm_rejects_invalid_arguments(name, algorithm_type, message):
    with pytest.raises(ValueError, match=message):
        register_algorithm(name, algorithm_type)


def parse_algorithm_flags(arguments):
    """Run the command until it validates the algorithm's options, and return those."""
    with mock.patch.object(learning, "check_options", side_effect=ValueError) as check_options:
        main(arguments)
    return check_options.call_args.args[0]


@pytest.mark.parametrize("agent", ALGORITHMS)
def test_every_config_field_round_trips_through_its_flag(tetris, agent):
    expected = dataclasses.asdict(resolve_config(tetris, {"agent": agent}))
    arguments = ["train", "Tetris"]
    for name, value in expected.items():
        flag_name = name.replace("_", "-")
        if isinstance(value, bool):
            arguments.append(f"--{flag_name}" if value else f"--no-{flag_name}")
        else:
            arguments += [f"--{flag_name}", str(value)]
    assert parse_algorithm_flags(arguments) == expected
    assert parse_algorithm_flags(["train", "Tetris"]) == {"agent": "dt"}


@pytest.mark.parametrize("agent", ALGORITHMS)
def test_every_algorithm_accepts_neutral_defaults(tetris, agent):
    options = {"returns": "auto", "demonstrations": 0, "hindsight": 2, "n_step": 1}
    options |= {"expectile": 0.9, "alpha": None, "context": None, "steps": None}
    expected = resolve_config(tetris, {"agent": agent})
    assert resolve_config(tetris, {"agent": agent, **options}) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 0.5}, "alpha is 0.5, but agent='dt' has no option 'alpha'"),
        ({"agent": "bc", "returns": "reward"}, "agent='bc' has no option 'returns'"),
        ({"agent": "cql", "expectile": 0.5}, "agent='cql' has no option 'expectile'"),
        ({"agent": "iql", "demonstrations": 2}, "agent='iql' has no option 'demonstrations'"),
        ({"agent": "iql", "arch": "paper"}, "arch is 'paper'"),
        ({"agent": "direct", "arch": "paper"}, "arch is 'paper'"),
        ({"agent": "direct", "goals": True}, "not goal-conditioned"),
        ({"agent": "bc", "goals": True, "context": 2}, "context is 2"),
        ({"agent": "bc", "goals": True, "arch": "grid"}, "requires arch='conv'"),
        ({"agent": "bc", "context": 0, "demonstrations": 2}, "demonstrations is 2"),
        ({"arch": "paper", "demonstrations": 2}, "demonstrations is 2"),
        ({"context": 0}, "context is 0"),
        ({"width": 24}, "multiple of 16"),
        ({"depth": 33}, "depth is 33"),
        ({"steps": 1.5}, "steps is 1.5"),
        ({"learning_rate": 0}, "learning_rate is 0"),
        ({"seed": None}, "seed is None"),
        ({"pnp": 1}, "pnp is 1"),
        ({"returns": "best"}, "returns is 'best'"),
    ],
    ids=str,
)
def test_resolve_config_rejects_invalid_options(tetris, options, message):
    with pytest.raises(ValueError, match=message):
        resolve_config(tetris, options)
