"""The ``o2arc`` subcommands, run in this process."""

import io
import json
import re
import shlex
import shutil
from dataclasses import fields
from pathlib import Path

import minari
import numpy as np
import pytest
from helpers import run_python
from PIL import Image

import agents
import o2arc_gym
import traces
from agents.algorithms import resolve_config
from agents.benchmarking.experiments.plans import EXPERIMENTS
from agents.benchmarking.suites import SUITES
from agents.cli import experiments, main


@pytest.fixture
def o2arc(capsys, tmp_path, monkeypatch):
    """A function that runs a command line in an empty directory, and returns its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))

    def run_command(line, fails=False):
        try:
            status = main(shlex.split(line))
        except SystemExit as error:
            status = error.code
        stdout, stderr = capsys.readouterr()
        assert bool(status) == fails, stderr
        if fails:
            return stderr
        return json.loads(stdout) if "--json" in line else stdout

    return run_command


def test_demo_learns_and_prints_a_solved_puzzle(o2arc, monkeypatch):
    monkeypatch.setattr("agents.cli.learning._DEMO_STEPS", 150)
    output = o2arc("demo")
    assert int(re.search(r"solved ([\d,]+) of 2,000", output)[1].replace(",", "")) > 1800
    assert " end" in output.split("One of those test puzzles")[1]


def test_dataset_file_can_be_trained_on_and_evaluated(o2arc):
    summary = o2arc("dataset make mirror --episodes 50 --sizes 5 5x6 -o d.npz --json")
    assert summary == o2arc("dataset info d.npz --json")
    assert (summary["name"], summary["successes"], summary["sizes"]) == (
        "Mirror-expert-v1",
        50,
        ["5x5", "5x6"],
    )
    assert o2arc("train d.npz --steps 60 --width 16 --no-pnp --json")["pnp"] is False
    assert "pass --overwrite" in o2arc("train d.npz", fails=True)
    assert o2arc("eval d.safetensors --episodes 20 --json")["success_rate"] > 0.8
    assert sorted(path.name for path in Path().iterdir()) == ["d.npz", "d.safetensors"]


def test_eval_defaults_to_the_training_env_arguments(o2arc):
    small_network_flags = "--steps 1 --width 16 --depth 1"
    o2arc(f"train Mirror --sizes 6x7 --episodes 4 {small_network_flags}")
    for flags, size in (("", [6, 7]), ("--task mirror", [6, 7]), ("--size 5", [5, 5])):
        result = o2arc(f"eval Mirror.safetensors --episodes 1 {flags} --json")
        assert result["env_kwargs"] == {"split": "test", "size": size}
    old_agent = agents.load("Mirror.safetensors")
    del old_agent.trained_on["recipes"]
    old_agent.save("old.safetensors")
    assert np.shape(o2arc("rollout old.safetensors --json")["input"]) == (6, 7)

    pairs = [{"input": [[color]], "output": [[0]]} for color in (1, 2, 3)]
    Path("t.json").write_text(json.dumps({"train": pairs[:1], "test": pairs[1:]}))
    traces.load("ARC", "planned", tasks="t.json", split="test", episodes=1, size=2).save("d.npz")
    o2arc(f"train d.npz {small_network_flags}")
    for flags, counts in (("", (1, 1)), ("--include-seen", (2, 0))):
        result = o2arc(f"eval d.safetensors {flags} --json")
        assert (result["episodes"], result["left_out"]) == counts
        assert result["env_kwargs"]["tasks"] == str(Path("t.json").absolute())


def test_every_config_field_has_a_train_flag(o2arc):
    flags = "--steps 1 --width 16 --batch-size 4 --learning-rate 0.5 --agent bc --seed 3"
    summary = o2arc(f"train --no-task-features Mirror --episodes 5 {flags} --json")
    options = {"agent": "bc", "seed": 3, "steps": 1, "batch_size": 4, "learning_rate": 0.5}
    options |= {"width": 16, "task_features": False}
    options |= {"arch": "grid", "context": 5, "depth": 3, "background": "black"}
    config = resolve_config(traces.load("Mirror", episodes=5), options)
    assert agents.load(summary["path"]).config == config
    help_text = o2arc("train --help")
    assert all(f"--{field.name.replace('_', '-')}" in help_text for field in fields(config))
    assert "the batches; default: 0" in help_text


def test_help_does_not_import_numba_torch_or_scipy():
    code = (
        "import contextlib, sys\nfrom agents.cli import main\n"
        "with contextlib.suppress(SystemExit): main(['train', '--help'])\n"
        "print({'numba', 'torch', 'scipy'} & sys.modules.keys())"
    )
    assert run_python(code).endswith("set()")


def test_rollout_and_eval_load_shipped_agents(o2arc):
    (attempt,) = o2arc_gym.evaluate(agents.load("Tetris"), "Tetris", 1, seed=4).attempts
    output = o2arc("rollout Tetris --seed 4")
    assert output.endswith(f"solved in {len(attempt.actions)} steps\n")
    names = [o2arc_gym.Action(action).name.lower() for action in attempt.actions]
    assert re.findall(r"[a-z_]{2,}", output)[-3 - len(names) : -3] == names
    rollout = o2arc("rollout Gravity --size 9 --gif a.gif --json")
    answer = o2arc_gym.get_task("Gravity").compute_target(rollout["input"])
    assert (answer.shape, answer.tolist()) == ((9, 9), rollout["grid"])
    assert Image.open("a.gif").n_frames == len(rollout["actions"]) + 1
    result = o2arc("eval Stretch --imagined --episodes 20 --json")
    assert (result["protocol"], result["successes"], result["episodes"]) == ("imagined", 20, 20)
    assert o2arc("eval Stretch --task Rotate --episodes 3 --json")["successes"] == 0


def test_list_and_show_print_tasks(o2arc):
    rules = {row["env_id"]: row["rule"] for row in o2arc("list --json")}
    assert rules["O2ARC-Tetris-v0"] == o2arc_gym.get_task("Tetris").summary
    assert o2arc("list --real").count("O2ARC-MiniARC-") == 149
    for task, pair_count in (("tetris --size 6", 4), ("Programs", 4), ("4093f84a --objects", 4)):
        assert o2arc(f"show {task}").count("answer") == pair_count
        o2arc(f"show {task} --png a.png --overwrite")
        assert Image.open("a.png").width > 300
    Path("t.json").write_text('{"train": [{"input": [[1, 2]], "output": [[3, 4]]}], "test": []}')
    assert o2arc("show t.json").split() == ["t", "train", "0", "answer", "1", "2", "3", "4"]


def test_non_unicode_stdout_receives_every_line(monkeypatch):
    output = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr("sys.stdout", output)
    assert main(["list", "--real"]) == 0
    output.seek(0)
    assert len(output.readlines()) == 149


def test_table_does_not_parse_a_file_name_as_a_number(o2arc):
    Path("1e5").write_text(json.dumps([{"grid": [[1, 0, 2, 2]], "objects": [[1, 0, 1, 2]]}]))
    row = o2arc("objects --annotations 1e5").splitlines()[1]
    assert row.split()[:3] == ["1e5", "2", "0.0%"]


def test_reproduce_prints_stored_runs(o2arc, pytestconfig):
    shutil.copytree(pytestconfig.rootpath / "docs" / "results", "results")
    rows = o2arc("reproduce pnp --task stretch --json")
    assert [row["settings"]["task"]["episodes"] for row in rows] == sorted([30, 100, 300, 1000] * 2)
    assert "| DT, 30 episodes | - | - | - | 96.60 |" in " ".join(
        o2arc("reproduce pnp --task stretch").split()
    )


def test_solve_accepts_a_task_file_without_a_test_output(o2arc):
    train = [{"input": [[color, 0, 0]], "output": [[0, 0, color]]} for color in (1, 2, 3)]
    Path("\x1b[2J.json").write_text(json.dumps({"train": train, "test": [{"input": [[7, 0, 0]]}]}))
    (solution,) = o2arc("solve \x1b[2J.json --json")
    assert (solution["grid"], solution["reproduced"], solution["correct"]) == ([[0, 0, 7]], 3, None)
    assert "\x1b" not in o2arc("show \x1b[2J.json")


def test_logs_can_be_inspected_filtered_augmented_and_exported(o2arc, ten_logs):
    format_counts = o2arc(f"traces inspect {ten_logs} --graph g.png --json")["formats"]
    assert format_counts == {"O2ARC 1": {"logs": 10, "solved": 10, "steps": 253, "repairs": 16}}
    o2arc(f"traces export {ten_logs} -o listing.json")
    assert o2arc("traces inspect listing.json --json")["formats"] == format_counts
    assert "kept 2 of 10" in o2arc(f"traces filter {ten_logs} -o kept.npz")
    summary = o2arc("traces augment kept.npz --episodes 20 -o more.npz --json")
    assert (summary["sources"], summary["successes"]) == ({"augmented": 20}, 20)
    o2arc("dataset export more.npz --minari o2arc/more-v0")
    assert minari.load_dataset("o2arc/more-v0").total_steps == summary["steps"]
    o2arc("dataset export more.npz --d3rlpy arrays.npz")
    assert np.load("arrays.npz")["rewards"].sum() == 20


def test_baseline_scores_are_stored_and_compared(o2arc):
    scores = o2arc("benchmark stitch --baseline blind --tasks stretch --seeds 1 -o a.json --json")
    methods = o2arc("compare a.json --plot a.png --json")["methods"]
    assert scores["per_task"] == methods["Blind (2)"]["per_task"] == methods["Blind"]["per_task"]
    assert methods["CQL"]["mean"] > methods["Blind"]["mean"] > 0
    assert Image.open("a.png").width == 1000
    assert "low-data-v0" in o2arc("benchmark low-data -o a.json --resume", fails=True)
    message = o2arc("benchmark stitch --baseline blind -o a.json", fails=True)
    assert "pass --resume" in message
    assert "pass --overwrite" in message


def test_benchmark_loads_a_training_function_from_a_file(o2arc):
    Path("mine.py").write_text(
        "def train(data):\n    return lambda batch: [13] * len(batch['grid'])"
    )
    scores = o2arc("benchmark paper --train mine.py:train --seeds 1 --json")
    assert 0 < scores["mean"] < 0.01
    assert 0 < scores["per_task"]["Stretch"][0] < 0.03


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("train Pong", "unknown task 'Pong'"),
        ("train Tetris --steps 0", "steps is 0"),
        ("train Tetris --sizes big", "'big'"),
        ("train Tetris --steps", "expected one argument"),
        ("train Tetris --agent ppo", "'ppo'"),
        ("dataset export a.npz", "one of --minari"),
        ("train no.npz", "no dataset file"),
        ("eval nothing", "no shipped agent"),
        ("eval Tetris --device tpu", "'tpu'"),
        ("eval Tetris --seed -1", "seed is -1"),
        ("rollout Tetris --size 3", "side lengths from 5"),
        ("show no.json", "no task file"),
        ("show Tetris --strokes 2", "strokes= applies only to O2ARC-Draw-v0"),
        ("show 4093f84a --level full", "level applies to generated tasks"),
        ("traces export a.npz -o a.json", "is a dataset"),
        ("reproduce --docs missing", "no directory missing"),
        ("show MiniARC", "149 tasks"),
        ("solve Pong", "unknown task"),
        ("dataset make Tetris --tier best -o a.npz", "no tier 'best'"),
        ("dataset make Tetris -o .", "give a file name"),
        ("traces inspect .", "holds no logs"),
        ("benchmark easy", "unknown suite"),
        ("benchmark paper --train f", "a file and a function"),
        ("reproduce table3", "unknown experiment"),
        ("reproduce --jobs 0", "jobs"),
        ("objects --annotations no.json", "no.json"),
        ("play --port 70000", "65535"),
        ("play Pong", "unknown task"),
    ],
)
def test_invalid_input_prints_one_error_line(o2arc, line, cause):
    stderr = o2arc(line, fails=True)
    assert cause in stderr
    assert stderr.count("\n") == 1


def test_help_lists_every_experiment_and_suite():
    assert experiments.EXPERIMENT_NAMES.split(", ") == list(EXPERIMENTS)
    suite_names = dict.fromkeys(name.rpartition("-v")[0] for name in SUITES)
    assert experiments.SUITE_NAMES.split(", ") == list(suite_names)


def test_family_flags_are_passed_to_the_env(o2arc):
    o2arc("dataset make Draw --tier play --strokes 2 --episodes 3 -o d.npz")
    assert traces.load_file("d.npz").info.recipes[0].kwargs["strokes"] == 2


def test_new_family_argument_becomes_a_flag():
    code = (
        "import contextlib\nfrom o2arc_gym import families\n"
        "argument = families.FamilyArgument('stage_count', int, 'the stages')\n"
        "families.FAMILIES['New'] = families.Family('New', 0, 'new:New', (argument,))\n"
        "families.FAMILY_ARGUMENTS[argument.name] = argument\n"
        "from agents.cli import main\n"
        "with contextlib.suppress(SystemExit): main(['dataset', 'make', '--help'])"
    )
    assert "--stage-count STAGE_COUNT for New: the stages" in " ".join(run_python(code).split())
