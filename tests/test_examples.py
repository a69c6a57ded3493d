"""The examples run and reach their scores, and a built wheel works outside the checkout."""

import importlib.util
import os
import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path
from unittest import mock

import pytest
from helpers import run_python

from agents import Scores
from agents.cli import main

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
AT_LEAST_90_PERCENT = r", (9\d|100)\.\d\d% \("
EXPECTED_OUTPUTS = {
    "random_rollout": "540 puzzles solved by chance",
    "replay_expert": "reward 1.0",
    "train_dt": AT_LEAST_90_PERCENT + r"(.|\n)*END\nreward 1.0",
    "own_agent": r"solved 0 of 2,000.*\n.*solved 2,000 of 2,000",
    "own_task": "solved 200 of 200",
    "human_logs": "solved 2,000 of 2,000",
    "ppo": AT_LEAST_90_PERCENT,
    "iql": r"solved (1[4-9]\d|200) of 200",
    "d3rlpy_learner": r"normalised score (9\d|100)",
}


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_example_prints_expected_output(name, capsys, monkeypatch):
    if name == "d3rlpy_learner" and not importlib.util.find_spec("d3rlpy"):
        pytest.skip("d3rlpy needs an environment of its own; `make test-d3rlpy` runs this test")
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert re.search(EXPECTED_OUTPUTS[name], capsys.readouterr().out)


def test_iql_example_imports_without_loading_data():
    with mock.patch("traces.load") as load_dataset:
        runpy.run_path(str(EXAMPLES / "iql.py"))
    load_dataset.assert_not_called()


def test_iql_example_learns_under_benchmark_command(tmp_path):
    scores_path = tmp_path / "scores.json"
    arguments = ["benchmark", "stitch", "--tasks", "Stretch", "--seeds", "1", "--split=validation"]
    arguments += ["--train", f"{EXAMPLES / 'iql.py'}:train", "--out", str(scores_path)]
    assert main(arguments) == 0
    assert Scores.load(scores_path).mean > 0.6


def test_wheel_contains_all_data_files(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    script = (
        "import gymnasium as gym, o2arc_gym, agents.shipped\n"
        "assert agents.shipped.PRETRAINED_NETWORK_PATH.stat().st_size < 5e6\n"
        "for env_id in list(gym.registry): env_id.startswith('O2ARC-') and gym.make(env_id)\n"
        "print(o2arc_gym.__file__, len(agents.shipped.list_shipped_agents()))"
    )
    output = run_python(script, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert output == f"{tmp_path / 'o2arc_gym' / '__init__.py'} 6"
    assert (tmp_path / "agents/play/static/index.html").exists()
