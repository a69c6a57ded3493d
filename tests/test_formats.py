"""Every version of every stored format loads. Never edit ``tests/stored/``; add new files."""

import shutil

import minari
import numpy as np
import pytest
from helpers import STORED, assert_same, parse_actions, parse_grid_text

import traces
from agents import pretrained
from agents.benchmarking.scores import Scores
from agents.play.attempt import Attempt
from agents.play.catalog import Entry
from agents.play.output_directory import OutputDirectory
from agents.play.progress import ProgressStore
from agents.pretrained.batches import build_task_batch
from o2arc_gym.evaluation.answers_file import AnswersFile


def test_dataset_version_1_loads():
    data = traces.load_file(STORED / "dataset-1.npz")
    assert (data.info.name, data.info.seed, len(data)) == ("Tetris-medium-v0", 0, 6)
    assert (data.info.env_id, data.info.split) == ("O2ARC-Tetris-v0", "train")
    assert data.successes.tolist() == np.load(STORED / "dataset-1.npz")["successes"].tolist()


def test_dataset_version_2_loads():
    data = traces.load_file(STORED / "dataset-2.npz")
    assert data.info.recipes[1].kwargs == {"split": "test", "size": 6, "step_limit": 9}
    has_target = [episode.target is not None for episode in data]
    assert has_target == data.successes.tolist() == [1, 0, 0, 0]
    assert (data[-1].task_id, data[-1].split, data[-1].pair) == ("mine", "test", 1)


def test_legacy_minari_export_loads(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(STORED / "minari-1"))
    data = traces.from_minari("o2arc/stored-v0")
    expected = traces.load("Stretch", "medium", episodes=3, size=6, include_validation=True)
    assert_same(data.columns[:8], expected.columns[:8])  # the columns that version 1 stored
    env = minari.load_dataset("o2arc/stored-v0").recover_environment()
    assert env.reset()[0]["grid"].shape == (6, 6)


def test_trace_version_1_loads_with_grade_version_1():
    (log,) = traces.read(STORED / "traces-1")
    assert log.to_episode().actions.tolist() == parse_actions("reflecty end")
    assert (log.task_id, log.success, log.grade, log.note) == ("Mirror", True, "good", "short")


def test_dataset_version_2_loads_resizable_episodes():
    solved, failed = traces.load_file(STORED / "dataset-2-resizable.npz")
    assert (solved.frame, solved.success, solved.grid.tolist()) == (4, True, [[1], [2], [0]])
    assert (failed.frame, failed.target) == (30, None)


def test_trace_version_2_loads():
    (log,) = traces.read(STORED / "trace-2.json")
    assert (log.success, log.to_episode().frame, log.grids[-1].shape) == (True, 4, (3, 1))


def test_study_trace_version_2_loads_with_grade_version_2_and_progress_version_1():
    log, listing = traces.read(STORED / "traces-2")
    assert (log.participant, log.attempt, len(log.times)) == ("P1", 1, len(log.to_episode()))
    assert (log.grade, log.note) == ("bad", "o2arc play")
    assert (listing.grade, listing.note) == ("good", "O2ARC 1")
    entry = Entry(log.puzzle, "", [])
    progress = ProgressStore(OutputDirectory(STORED / "traces-2"), "p1").load_progress(entry.key)
    view = Attempt(entry.puzzle, progress).serialize_view()
    assert (view["grid"], view["attempt"], view["canRedo"]) == ([[4]], 2, True)


def test_answers_version_1_loads(tmp_path):
    path = tmp_path / "answers.json"
    shutil.copy(STORED / "answers-1.json", path)
    contents = AnswersFile(path, resume=True, overwrite=False).read_contents(path)
    ((pair, answer),) = contents.results.items()
    assert (pair.split()[:2], answer.grids[0].tolist()) == (["a", "0"], [[4, 3]])


def test_scores_version_1_loads():
    scores = Scores.load(STORED / "scores-1.json")
    assert (scores.suite, scores.method, scores.track) == ("paper-v0", "Blind", "floor")
    assert (scores.per_task, scores.version) == ({"Tetris": [0.207, 0.178]}, "0.2.0")


def test_pretrained_network_version_2_reproduces_logits():
    network = pretrained.load(STORED / "network-2.safetensors")
    cells = parse_grid_text("12/.3")
    logits = network(build_task_batch([[(cells, cells.T), (cells.T, cells)]])).colors[0, 0, 0, 0]
    assert logits[:4].tolist() == pytest.approx([16.2393, 5.5540, 3.4543, 3.1435], abs=1e-3)
