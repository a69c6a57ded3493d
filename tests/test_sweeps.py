"""``o2arc reproduce``: executing, storing and resuming the experiments' runs."""

import gzip
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from distributed import Client, LocalCluster
from helpers import STORED

import agents
import o2arc_gym
from agents.benchmarking.executor import execute_runs
from agents.benchmarking.experiments import layouts, plans, runs_file, tables
from agents.benchmarking.experiments.evaluation import ExperimentEvaluation
from agents.benchmarking.experiments.reproduction import reproduce
from agents.benchmarking.experiments.runs_file import RunsFile
from agents.benchmarking.experiments.study import Study
from agents.benchmarking.learners import AgentLearner
from agents.benchmarking.runs import Run
from agents.benchmarking.suites import BenchmarkTask
from o2arc_gym.io.result_file import ResultNotSavedError
from o2arc_gym.tasks import BUILT_IN

PAGES = ("results", "baselines", "prompts", "solve", "pnp", "../README")
TASK = BenchmarkTask("Tetris", episode_count=10, puzzle_count=5, max_steps=9)
LEARNER = AgentLearner({"width": 16, "depth": 1}, steps=30)
RUNS = [
    Run(f"tetris/{seed}", TASK, LEARNER, seed=seed, evaluation=ExperimentEvaluation(imagined=True))
    for seed in range(3)
]
FLIP_RUN = Run(
    "flip",
    replace(TASK, env_name="DiagonalFlip"),
    LEARNER,
    evaluation=ExperimentEvaluation(imagined=True, real=True),
)


def measure_nothing(workspace, *dependencies, **parameters):
    return {}


STUDY = Study("study", measure_nothing, {"size": 1}, shipped_names=["PromptedPrograms"])


def run_sweep(runs, output_directory, *, device="cpu", reference=None, jobs=1, dask=None):
    """Execute ``runs`` as ``reproduce`` does, and return their rows by id."""
    store = RunsFile(output_directory, device, reference)
    execute_runs(runs, store, device=device, jobs=jobs, dask=dask, progress=False)
    return {run.id: store.find_row(run) for run in runs}


def open_store(output_directory):
    store = RunsFile(output_directory)
    store.open_results()
    return store


def read_untimed_rows(output_directory):
    return {row["id"]: {**row, "seconds": 0} for row in open_store(output_directory).results}


def write_authors_set(directory, *grids):
    lines = (json.dumps({"input": grid, "target": np.transpose(grid).tolist()}) for grid in grids)
    path = directory / "authors_test_diagonal_flip.jsonl.gz"
    path.write_bytes(gzip.compress("\n".join(lines).encode()))


@pytest.fixture
def executed_runs(monkeypatch):
    """The runs and studies that were executed, by a mock that trains nothing."""
    runs = []

    def record_execution(run, workspace):
        runs.append(run)
        return {"number": len(runs)}

    monkeypatch.setattr(Run, "execute", record_execution)
    monkeypatch.setattr(Study, "execute", record_execution)
    return runs


def test_dask_and_local_workers_store_equal_rows(tmp_path, monkeypatch):
    o2arc_gym.register_task(replace(o2arc_gym.get_task("Mirror"), name="SweptTask"))
    user_run = replace(RUNS[1], task=replace(TASK, env_name="SweptTask"))
    runs = [RUNS[0], FLIP_RUN, user_run]
    for name in ("worker", "caller"):
        (tmp_path / name).mkdir()
    write_authors_set(tmp_path / "caller", [[0, 1], [0, 0]])
    monkeypatch.chdir(tmp_path / "worker")
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        monkeypatch.chdir(tmp_path / "caller")
        run_sweep(runs, Path("dask"), dask=cluster.scheduler_address, reference=Path())
        (call_count,) = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    run_sweep(runs[:2], Path("local"), jobs=2, reference=Path())
    assert call_count >= len(runs)
    dask_rows = read_untimed_rows(Path("dask"))
    assert dask_rows.pop(user_run.id)["env"][1] == TASK.puzzle_count
    assert dask_rows == read_untimed_rows(Path("local"))
    assert dask_rows["flip"]["authors env"][1] == 1
    assert agents.load(Path("dask") / dask_rows["flip"]["checkpoint"]).config.steps == LEARNER.steps
    assert not list((tmp_path / "worker").iterdir())


def test_row_is_reused_only_with_the_same_device_and_reference_data(tmp_path, executed_runs):
    def get_row_number(**options):
        return run_sweep([FLIP_RUN], tmp_path, **options)["flip"]["number"]

    assert [get_row_number(), get_row_number(device="cuda"), get_row_number()] == [1, 2, 1]
    write_authors_set(tmp_path, [[1]])
    assert get_row_number(reference=tmp_path) == 3
    assert get_row_number(reference=tmp_path) == 3
    assert get_row_number() == 1
    write_authors_set(tmp_path, [[2]])
    assert get_row_number(reference=tmp_path) == 4
    run_sweep(RUNS[:2], tmp_path)
    run_sweep(RUNS, tmp_path, reference=tmp_path)  # these runs read no reference data
    assert executed_runs[4:] == RUNS


@pytest.mark.parametrize(
    ("stored_run", "changes"),
    [
        (RUNS[0], {"task": replace(TASK, max_steps=10)}),
        (RUNS[0], {"task": replace(TASK, experts=(0,))}),
        (RUNS[0], {"learner": replace(LEARNER, steps=31)}),
        (RUNS[0], {"learner": replace(LEARNER, options={"width": 16})}),
        (RUNS[0], {"learner": replace(LEARNER, successes_only=True)}),
        (RUNS[0], {"seed": 1}),
        (RUNS[0], {"split": "validation"}),
        (RUNS[0], {"evaluation": ExperimentEvaluation()}),
        (STUDY, {"parameters": {"size": 2}}),
        (STUDY, {"dependencies": RUNS}),
    ],
)
def test_changed_settings_add_a_row(stored_run, changes, tmp_path, executed_runs):
    changed_run = replace(stored_run, **changes)
    for run in (stored_run, changed_run, stored_run, changed_run):
        run_sweep([run], tmp_path)
    assert executed_runs == [stored_run, changed_run]


def test_renamed_function_and_numpy_values_reuse_the_row(tmp_path, executed_runs):
    run_sweep([RUNS[0], STUDY], tmp_path)
    numpy_run = replace(RUNS[0], task=replace(TASK, episode_count=np.int64(10)))
    run_sweep([numpy_run, replace(STUDY, measure=lambda workspace: {})], tmp_path)
    assert executed_runs == [RUNS[0], STUDY]


def test_changed_versions_or_weights_add_a_row(tmp_path, monkeypatch, executed_runs):
    def list_executed_ids():
        executed_runs.clear()
        run_sweep([RUNS[0], STUDY], tmp_path)
        return [run.id for run in executed_runs]

    both_ids = [RUNS[0].id, STUDY.id]
    assert list_executed_ids() == both_ids
    assert list_executed_ids() == []
    monkeypatch.setattr("traces.generation.tiers.get_dataset_version", lambda *arguments: 9)
    assert list_executed_ids() == both_ids
    monkeypatch.setattr("agents.benchmarking.runs.CODE_VERSION", 99)
    assert list_executed_ids() == both_ids
    newer_spec = replace(gym.spec("O2ARC-Tetris-v0"), id="O2ARC-Tetris-v7")
    monkeypatch.setitem(gym.registry, newer_spec.id, newer_spec)
    monkeypatch.setitem(BUILT_IN, "Tetris-v7", "tetris")
    assert list_executed_ids() == both_ids
    weights_path = tmp_path / "agent"
    weights_path.write_text("retrained")
    monkeypatch.setattr(
        "agents.benchmarking.experiments.study.list_shipped_agents",
        lambda: {"PromptedPrograms": weights_path},
    )
    assert list_executed_ids() == [STUDY.id]


def test_changed_algorithm_default_adds_a_row(tmp_path, executed_runs):
    run_sweep(RUNS[:1], tmp_path)
    path = tmp_path / "runs.jsonl"
    header, row = map(json.loads, path.read_text().splitlines())
    row["settings"]["learner"]["defaults"]["learning_rate"] *= 2
    path.write_text(f"{json.dumps(header)}\n{json.dumps(row)}\n")
    run_sweep(RUNS[:1], tmp_path)
    assert executed_runs == [RUNS[0], RUNS[0]]


def test_concurrent_sweeps_keep_both_rows(tmp_path, monkeypatch):
    def start_second_sweep(run, workspace):
        if run is RUNS[0]:
            run_sweep(RUNS[1:2], tmp_path)
        return {}

    monkeypatch.setattr(Run, "execute", start_second_sweep)
    run_sweep(RUNS[:1], tmp_path)
    assert list(read_untimed_rows(tmp_path)) == [RUNS[1].id, RUNS[0].id]


def test_failed_run_is_named_and_keeps_earlier_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(AgentLearner, "train", lambda *arguments: 1 / 0)
    with pytest.raises(ValueError, match=r"(?s)run 'tetris/0' failed.*ZeroDivisionError"):
        run_sweep([STUDY, RUNS[0]], tmp_path)
    assert list(read_untimed_rows(tmp_path)) == [STUDY.id]


def test_study_runs_last_and_receives_the_checkpoints_of_its_dependencies(tmp_path, monkeypatch):
    def write_checkpoint(run, workspace):
        path = workspace.directory / run.get_checkpoint_path(workspace.device)
        path.parent.mkdir()
        path.write_text("weights")
        return {}

    def read_checkpoint(workspace, run):
        return (workspace.directory / run.get_checkpoint_path(workspace.device)).read_text()

    monkeypatch.setattr(Run, "execute", write_checkpoint)
    study = Study("study", read_checkpoint, dependencies=[FLIP_RUN])
    assert run_sweep([study, FLIP_RUN], tmp_path)["study"]["tables"] == "weights"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("not JSON", "line 1"),
        ("\n[1]", "line 2: expected a JSON object"),
        ('{"env": [1, 2]}', "no 'id'"),
        ('{"o2arc_runs": 9}', "version is 9; upgrade"),
    ],
)
def test_invalid_file_is_rejected_and_unchanged(text, message, tmp_path):
    (tmp_path / "runs.jsonl").write_text(text)
    with pytest.raises(ValueError, match=message):
        run_sweep(RUNS, tmp_path)
    assert (tmp_path / "runs.jsonl").read_text() == text


def test_format_1_rows_are_reused_with_their_checkpoints(tmp_path, executed_runs):
    unknown_row = {"key": "000000000000", "device": "cpu", "env": [1, 2]}
    text = (STORED / "runs-1.jsonl").read_text() + json.dumps(unknown_row)
    (tmp_path / "runs.jsonl").write_text(text)
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents" / "Mirror-8f10c9c12523-cpu.safetensors").write_text("weights")
    runs_by_id = {run.id: run for run in plans.list_runs()}
    pnp_run = runs_by_id["pnp/dt-30-episodes/Stretch/seed-0"]
    mirror_run = runs_by_id["suites/dt-pnp/Mirror/seed-0"]
    study = runs_by_id["prompted/unseen-programs"]

    rows = run_sweep([pnp_run, mirror_run, study], tmp_path)
    assert executed_runs == []
    assert rows[pnp_run.id]["env"] == [483, 500]
    assert rows[study.id]["tables"]["programs"][1] == [["train", 97.1], ["test", 96.9]]
    store = open_store(tmp_path)
    assert store.results[-1] == unknown_row
    input_files = store.read_input_files(runs_by_id["prompted/task-identification"])
    assert input_files == {mirror_run.get_checkpoint_path("cpu"): b"weights"}
    assert not store.has_result(replace(pnp_run, seed=1))


def test_format_2_row_is_reused(tmp_path, executed_runs):
    (tmp_path / "runs.jsonl").write_bytes((STORED / "runs-2.jsonl").read_bytes())
    run_id = "pnp/dt-30-episodes/Stretch/seed-0"
    rows = run_sweep([run for run in plans.list_runs() if run.id == run_id], tmp_path)
    assert executed_runs == []
    assert rows[run_id]["env"] == [483, 500]


def test_every_released_key_is_reused(tmp_path):
    released_path = Path(runs_file.__file__).with_name("released_runs.jsonl")
    keys = [json.loads(line)["key"] for line in released_path.read_text().splitlines()]
    lines = [json.dumps({"key": key, "device": "cpu", "reference": None}) for key in keys]
    (tmp_path / "runs.jsonl").write_text("\n".join(lines))
    assert len(open_store(tmp_path).find_newest_rows(plans.list_runs())) == len(keys) == 219


def test_runs_with_equal_ids_are_equal():
    runs_by_id = {}
    for run in plans.list_runs():
        assert runs_by_id.setdefault(run.id, run) == run


def test_docs_tables_match_the_stored_rows(pytestconfig, tmp_path):
    docs_directory = pytestconfig.rootpath / "docs"
    shutil.copy(docs_directory / "results" / "runs.jsonl", tmp_path)
    store = open_store(tmp_path)
    rows = store.find_newest_rows(plans.list_runs())
    assert rows.keys() == {run.id for run in plans.list_runs()}, "run `o2arc reproduce` for docs/"
    assert len(rows) == len(store.results)
    pages = "".join((docs_directory / f"{name}.md").read_text("utf-8") for name in PAGES)
    docs_tables = re.findall(r"<!-- table: ([\w-]+) -->\n(.*?)\n<!-- end -->", pages, re.DOTALL)
    result_tables = {(name, table) for name, table in docs_tables if name != "speed"}
    assert result_tables == layouts.build_tables(rows).items()


@pytest.mark.parametrize("has_reference_data", [False, True])
def test_reproduce_reuses_the_docs_rows_and_changes_no_page(
    has_reference_data, request, tmp_path, executed_runs
):
    docs_directory = shutil.copytree(request.config.rootpath / "docs", tmp_path / "docs")
    output_directory = docs_directory / "results"
    paths = [output_directory / "runs.jsonl", *docs_directory.glob("*.md")]
    original_contents = [path.read_bytes() for path in paths]
    for path in list(output_directory.glob("*.png")):
        path.unlink()
    if has_reference_data:
        names = []
        reference_directory = request.getfixturevalue("reference")
    else:
        names = ["pnp", "tiers", "suites", "features", "prompted", "solve"]
        reference_directory = None
    reproduce(
        names,
        output_directory,
        reference_directory=reference_directory,
        docs_directory=docs_directory,
        jobs=1,
    )
    assert executed_runs == []
    assert [path.read_bytes() for path in paths] == original_contents
    plot_names = sorted(path.name for path in output_directory.glob("*.png"))
    assert plot_names == ["failures.png", "pnp.png", "suites.png"]


def test_reproduce_returns_its_tables_if_a_plot_cannot_be_written(pytestconfig, tmp_path):
    shutil.copy(pytestconfig.rootpath / "docs" / "results" / "runs.jsonl", tmp_path)
    (tmp_path / "pnp.png").mkdir()
    with pytest.raises(ResultNotSavedError, match=r"pnp\.png") as raised:
        reproduce(["pnp"], tmp_path, jobs=1)
    assert list(raised.value.result.tables) == ["pnp"]


def test_markdown_table_does_not_parse_numbers():
    table = tables.format_markdown_table(["id", "%"], [["00576224", "100.00"], ["1e5", 7]])
    assert table.splitlines()[2:] == ["| 00576224 | 100.00 |", "| 1e5      | 7      |"]


def test_fill_docs_replaces_only_the_named_tables(tmp_path):
    page = "é\n<!-- table: a -->\n{}\n<!-- end -->\n<!-- table: b -->\nkept\n<!-- end -->\n"
    (tmp_path / "a.md").write_text(page.format("old"), "utf-8")
    tables.fill_docs(tmp_path, {"a": "| new |\n|-----|"})
    assert (tmp_path / "a.md").read_text("utf-8") == page.format("| new |\n|-----|")
