"""Commands print their result, print only JSON under ``--json``, and validate flags first."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from agents.cli import main

PAIR = {"input": [[1, 2]], "output": [[2, 1]]}
SCORE = ["score", "task.json", "--solver", "user.py:solve"]
PRINTING_SOURCE = """
import ctypes, os
print("loading")

def write_to_stdout():
    print("from print")
    os.write(1, b"from the descriptor")
    if os.name == "posix":
        ctypes.CDLL(None).puts(b"from C")

def solve(pairs, grid):
    write_to_stdout()
    return grid[:, ::-1]

def train(dataset):
    write_to_stdout()
    return lambda observations: [13] * len(observations["grid"])
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("task.json").write_text(json.dumps({"train": [PAIR], "test": [PAIR]}))
    Path("user.py").write_text("def solve(pairs, grid): return grid[:, ::-1]")


def raise_disk_full(descriptor):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        ("score task.json --solver user.py:solve", "score"),
        ("score task.json --solver user.py:solve --jobs 2", "score"),
        ("benchmark low-data --train user.py:train --tasks Mirror --seeds 1", "mean"),
    ],
)
def test_user_output_does_not_corrupt_json(arguments, key):
    Path("user.py").write_text(PRINTING_SOURCE)
    command = [sys.executable, "-m", "agents.cli", *arguments.split(), "--json"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert key in json.loads(process.stdout)
    assert "from print" in process.stderr
    assert "from the descriptor" in process.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--effort 5000", "effort is 5000"),
        ("--no-search --no-agents", "both False"),
        ("--seed -1", "seed is -1"),
        ("--device tpu", "'tpu'"),
        ("--attempts 0", "attempts is 0"),
        ("--resume", "resume and overwrite"),
    ],
)
def test_invalid_flags_change_no_file(flags, message, capsys):
    paths = [Path("submission.json"), Path("answers.json")]
    for path in paths:
        path.write_text("original")
    assert main(["score", "task.json", "-o", "answers.json", "--overwrite", *flags.split()]) == 1
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in paths] == ["original", "original"]


@pytest.mark.parametrize(
    ("source", "message"),
    [("def solve(pairs, grid): sys.exit()", "no valid grid"), ("sys.exit()", "while loading")],
)
def test_solver_that_always_exits_writes_no_submission(source, message, capsys):
    Path("user.py").write_text(f"import sys\n{source}")
    assert main(SCORE) == 1
    assert message in capsys.readouterr().err
    assert not Path("submission.json").exists()


@pytest.mark.parametrize(
    ("arguments", "key", "file_name"),
    [
        ("score task.json --solver user.py:solve", "score", "submission.json"),
        ("compare --suite stitch --plot plot.png", "methods", "plot.png"),
        ("rollout Tetris --gif steps.gif", "success", "steps.gif"),
    ],
)
def test_the_result_is_printed_if_a_write_fails(arguments, key, file_name, capsys, monkeypatch):
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert main([*arguments.split(), "--json"]) == 1
    output = capsys.readouterr()
    assert key in json.loads(output.out)
    assert file_name in output.err


def test_the_score_is_printed_and_submitted_if_out_cannot_be_updated(capsys):
    Path("user.py").write_text(
        "def solve(pairs, grid):\n    open('answers.json', 'w').close()\n    return grid[:, ::-1]"
    )
    assert main([*SCORE, "-o", "answers.json"]) == 1
    output = capsys.readouterr()
    assert "score 100.00%" in output.out
    assert "the result was not saved" in output.err
    assert Path("submission.json").exists()


def test_resume_does_not_replace_a_submission(capsys):
    command = [*SCORE, "-o", "answers.json", "--resume"]
    assert main(command) == 0
    assert main(command) == 1
    assert "another name as --submission" in capsys.readouterr().err
    assert main([*command, "--submission", "second.json"]) == 0
    assert "1 answers were resumed" in capsys.readouterr().out
