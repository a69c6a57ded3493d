"""Time and peak memory of every interface, on a usual input and a large one.

Each section updates its table in the docs.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import gymnasium as gym
from reporting import run_sections
from timing import Workload, build_step_workload, measure_throughput

import o2arc_gym
import traces
from agents.benchmarking.experiments.tables import format_markdown_table
from o2arc_gym import wrappers
from traces.logs.web_format import to_bytes

O2ARC_COMMAND = [sys.executable, "-m", "agents.cli"]
WRAPPERS = (
    "PnPObservation",
    "Demonstrations",
    "OneHotObservation",
    "FlatObservation",
    "DenseReward",
    "ActionMasks",
    "ToolActions",
)
PRELUDE = "import gymnasium as gym, numpy as np, time, o2arc_gym.wrappers, traces, agents\n"
LOAD_DATA = "data = traces.load('Gravity', episodes=N)"
SAMPLE_PAIRS = "pairs = np.random.default_rng(0).integers(10, size=(10, 2, N, N))"
LOAD_AGENT = "policy = agents.load('Gravity')"
RESET_TEXT_ENV = (
    "(env := o2arc_gym.wrappers.TextInterface(gym.make('O2ARC-ARC-v1', step_limit=-1))).reset()"
)
LOAD_FRAGMENTS = "data, rng = traces.load('Tetris', 'stitch', episodes=N), np.random.default_rng(0)"
SAMPLE_BATCHES = "steps = data.transitions()\nfor _ in range(1000): steps.sample(256, rng)"
LARGE_COUNTS = (10_000, 100_000)
MEDIUM_COUNTS = (2000, 20_000)
SMALL_COUNTS = (200, 2000)
SIDES = (5, 30)
# Each entry has a label, the usual and the large N, the setup code, and the timed code.
CALLS = [
    ("`traces.load`, Gravity episodes", LARGE_COUNTS, "", f"{LOAD_DATA}; data.save(f'{{N}}.npz')"),
    ("likewise, Tetris fragments", LARGE_COUNTS, "", "traces.load('Tetris', 'stitch', episodes=N)"),
    ("likewise, Draw's play", LARGE_COUNTS, "", "traces.load('Draw', 'play', episodes=N)"),
    ("likewise, all of RE-ARC", MEDIUM_COUNTS, "", "traces.load('ReARC', 'planned', episodes=N)"),
    ("`traces.load_file`, episodes", LARGE_COUNTS, "", "traces.load_file(f'{N}.npz')"),
    ("`transitions` and 1,000 batches, episodes", LARGE_COUNTS, LOAD_FRAGMENTS, SAMPLE_BATCHES),
    ("`to_d3rlpy`, episodes", MEDIUM_COUNTS, LOAD_DATA, "traces.to_d3rlpy(data)"),
    (
        "`to_minari`, episodes",
        SMALL_COUNTS,
        LOAD_DATA,
        "traces.to_minari(data, f'timing/all{N}-v0')",
    ),
    (
        "likewise, with two `keys`",
        SMALL_COUNTS,
        LOAD_DATA,
        "traces.to_minari(data, f'two{N}-v0', keys=['input', 'grid'])",
    ),
    ("`to_chat`, episodes", SMALL_COUNTS, LOAD_DATA, "traces.to_chat(data, f'{N}.jsonl')"),
    (
        "`TextInterface`, commands",
        MEDIUM_COUNTS,
        RESET_TEXT_ENV,
        "for _ in range(N): env.step('fill 0 0 1 1 red')",
    ),
    (
        "`traces.augment`, episodes",
        LARGE_COUNTS,
        "few = traces.load('Mirror', episodes=9)",
        "traces.augment(few, episodes=N)",
    ),
    (
        "`plan`, side of 10 random pairs",
        SIDES,
        SAMPLE_PAIRS,
        "[o2arc_gym.plan(*pair) for pair in pairs]",
    ),
    (
        "`evaluate`, a function, puzzles",
        MEDIUM_COUNTS,
        "",
        "o2arc_gym.evaluate(lambda batch: batch['mode'] + 13, 'Tetris', N)",
    ),
    (
        "`evaluate`, Gravity agent, puzzles",
        (2000,),
        LOAD_AGENT,
        "o2arc_gym.evaluate(policy, 'Gravity', N)",
    ),
    (
        "`evaluate_imagined`, likewise",
        (2000,),
        LOAD_AGENT,
        "agents.evaluate_imagined(policy, 'Gravity', N)",
    ),
    (
        "`score`, a function, tasks",
        (100, 1000),
        "tasks = o2arc_gym.load_tasks('arc-agi-2')[:N]",
        "o2arc_gym.score(lambda pairs, input: input, tasks, out=f'{N}.json')",
    ),
    (
        "`agents.train`, 20 steps, side",
        (7, 30),
        "data = traces.load('Gravity', episodes=50, size=N); agents.train",
        "agents.train(data, steps=20)",
    ),
    (
        "`agents.solve`, side of 4 random pairs",
        SIDES,
        SAMPLE_PAIRS,
        "agents.solve(pairs[1:4], pairs[0, 0])",
    ),
]
COMMANDS = [
    "--help",
    "list",
    "list --real",
    "show Tetris",
    "show 4093f84a --png a.png",
    "rollout Tetris",
    "rollout Gravity --size 14 --gif a.gif",
    "eval Tetris",
    "solve Centralize",
    "demo",
    "train Gravity",
    "dataset make Tetris -o a.npz",
    "dataset info a.npz",
    "dataset export a.npz --d3rlpy b.npz",
    "traces inspect 100",
    "traces inspect 10000",
    "traces filter 10000",
    "traces augment 100 -o c.npz",
    "objects",
    "compare --suite stitch --plot b.png",
    "benchmark stitch --baseline Blind --seeds 1",
]


# A launcher starts the measured process, whose peak would otherwise include this one's memory.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
KEY_LATENCY_SCRIPT = """
const [key, resolve] = arguments;
const startTime = performance.now();
new MutationObserver(() => requestAnimationFrame(() => resolve(performance.now() - startTime)))
    .observe(document.getElementById("state"), {childList: true});
const event = new KeyboardEvent("keydown", {key, bubbles: true});
document.getElementById("board").dispatchEvent(event);
"""
SAME_STEP = "same-step autoreset"
SB3_ADAPTER = "Stable-Baselines3 `VecEnv`"


class ProcessMeasurement(NamedTuple):
    """A finished process's standard output, wall time and peak resident memory."""

    output: str
    seconds: float
    peak_megabytes: float


def measure_process(command: list[str], directory: Path) -> ProcessMeasurement:
    """Run ``command`` in a new process, with ``directory`` as its working directory."""
    environment = {**os.environ, "MINARI_DATASETS_PATH": str(directory / "minari")}
    output = subprocess.check_output(
        [sys.executable, "-c", LAUNCHER_SCRIPT, *command], cwd=directory, env=environment, text=True
    )
    *words, seconds, max_rss = output.split()
    units_per_megabyte = 2**20 if sys.platform == "darwin" else 2**10
    return ProcessMeasurement(" ".join(words), float(seconds), int(max_rss) / units_per_megabyte)


def measure_calls(directory: Path) -> str:
    """Time each of ``CALLS`` at each of its sizes, in a new process."""
    rows = []
    for label, sizes, setup_code, timed_code in CALLS:
        cells = []
        for size in sizes:
            script = (
                f"{PRELUDE}N = {size}\n{setup_code}\nstart_time = time.perf_counter()\n"
                f"{timed_code}\nprint(time.perf_counter() - start_time)"
            )
            process = measure_process([sys.executable, "-c", script], directory)
            cells.append(
                f"{size:,}: {float(process.output):.2f} s, {process.peak_megabytes:.0f} MB"
            )
        rows.append([label, *cells, "-"][:3])
    return format_markdown_table(["call", "usual", "large"], rows)


def write_traces(parent_directory: Path, count: int) -> Path:
    """Write ``count`` trace files into a subdirectory named after the count, and return it."""
    directory = parent_directory / str(count)
    directory.mkdir(exist_ok=True)
    for index, episode in enumerate(traces.load("DiagonalFlip", "medium", episodes=count)):
        (directory / f"{index}.json").write_bytes(to_bytes(episode))
    return directory


def measure_commands(directory: Path) -> str:
    """Time the first env step with a cold and a warm compile cache, and each of ``COMMANDS``."""
    for count in (100, 10_000):
        write_traces(directory, count)
    script = (
        "import gymnasium as gym\n"
        "env = gym.make('o2arc_gym:O2ARC-Gravity-v0'); env.reset(); env.step(4)"
    )
    first_step = ["env", f"NUMBA_CACHE_DIR={directory / 'cache'}", sys.executable, "-c", script]
    commands = {
        "import, `gym.make` and a step, first time": first_step,
        "the same, once compiled": first_step,
    }
    commands |= {f"`o2arc {line}`": [*O2ARC_COMMAND, *line.split()] for line in COMMANDS}
    rows = []
    for label, command in commands.items():
        process = measure_process(command, directory)
        rows.append([label, f"{process.seconds:.1f}", f"{process.peak_megabytes:.0f}"])
    return format_markdown_table(["command", "seconds", "MB"], rows)


def build_wrapper_workload(name: str, env_id: str, env_count: int | None) -> Workload:
    """Build the workload for a row of the wrappers' table; a None ``env_count`` is a single env."""
    from agents.sb3 import make_vec_env

    if env_count is None:
        env = gym.make(env_id)
    else:
        autoreset_mode = "SameStep" if name == SAME_STEP else "NextStep"
        env = gym.make_vec(env_id, env_count, autoreset_mode=autoreset_mode)
    if name in WRAPPERS:
        env = getattr(wrappers, name)(env)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(28 if env_count else 500)]
    workload = build_step_workload(env, actions)
    if name != SB3_ADAPTER:
        return workload
    vec_env = make_vec_env(env_id, env_count)
    vec_env.reset()
    return Workload(lambda: [vec_env.step(batch) for batch in actions], workload.operation_count)


def measure_wrappers() -> str:
    """Tabulate microseconds per env per step under each wrapper."""
    settings = [("Tetris-v0", None), ("Tetris-v0", 4096), ("ARC-v1", None), ("ARC-v1", 256)]
    rows = []
    for name in ("none", *WRAPPERS, SAME_STEP, SB3_ADAPTER):
        row = [name]
        for env_name, env_count in settings:
            if env_count is None and name in (SAME_STEP, SB3_ADAPTER):
                row.append("-")
                continue
            workload = build_wrapper_workload(name, f"O2ARC-{env_name}", env_count)
            row.append(f"{1e6 / measure_throughput(workload, 0.05):.2f}")
        rows.append(row)
    return format_markdown_table(
        ["wrapper", "5x5, one", "5x5, 4,096", "30x30, one", "30x30, 256"], rows
    )


def measure_web_ui(directory: Path) -> str:
    """Time Review with 10,000 traces, and key presses on a 30x30 puzzle, in each browser."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from browsing import BROWSERS, Page, launch_browser, serve_in_subprocess

    trace_directory = write_traces(directory, 10_000)
    columns = []
    for browser in BROWSERS:
        with (
            launch_browser(browser, directory) as driver,
            serve_in_subprocess(trace_directory, "3631a71a") as address,
        ):
            page = Page(driver)
            start_time = time.perf_counter()
            page.open_url(f"{address}/#view=review")
            first_rows_time = time.perf_counter()
            page.wait_for_text("#facts", "DiagonalFlip")
            all_rows_time = time.perf_counter()
            for _ in range(20):
                page.press_keys("g")
            grade_seconds = (time.perf_counter() - all_rows_time) / 20
            durations = [first_rows_time - start_time, all_rows_time - start_time, grade_seconds]
            page.open_url(f"{address}/#number=0&participant={browser}")
            keys = "oornfxs" * 15
            latencies = [driver.execute_async_script(KEY_LATENCY_SCRIPT, key) for key in keys]
        milliseconds = [1000 * seconds for seconds in durations]
        columns.append([*milliseconds, median(latencies), max(latencies)])
    labels = [
        "10,000 traces as the server starts: first rows",
        "10,000 traces as the server starts: all",
        "grading one of those and opening the next",
        "key press on 30x30, median of 105",
        "key press on 30x30, max of 105",
    ]
    rows = [[label, *map(round, row)] for label, *row in zip(labels, *columns, strict=True)]
    return format_markdown_table(["milliseconds", *BROWSERS], rows)


def run_in_temporary_directory(measure: Callable[[Path], str]) -> str:
    """Return ``measure(directory)`` for a directory that is deleted afterwards."""
    with tempfile.TemporaryDirectory() as directory:
        return measure(Path(directory))


if __name__ == "__main__":
    o2arc_gym.plan([[1]], [[2]])  # fills the compile cache, as on any later run
    sections = {
        "wrappers": measure_wrappers,
        "calls": partial(run_in_temporary_directory, measure_calls),
        "commands": partial(run_in_temporary_directory, measure_commands),
        "page": partial(run_in_temporary_directory, measure_web_ui),
    }
    run_sections(sections, __doc__)
