"""Time o2arc-gym beside ARCLE and JaxARC in one run, and update the docs' tables and plot.

The peers are installed once, into an environment of their own.
"""

import argparse
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from reporting import DOCS_DIRECTORY, publish_table
from timing import Workload, build_step_workload, measure_throughput, sample_actions
from workloads import LIBRARIES

import o2arc_gym
from agents.benchmarking.experiments.tables import format_markdown_table
from o2arc_gym.wrappers import PnPObservation

BENCHMARKS_DIRECTORY = Path(__file__).parent
ENV_COUNTS = (1, 16, 256, 4096, 65536)
SIDES = (5, 30)
HEADLINE_LIBRARIES = ("o2arc-gym", "ARCLE", "JaxARC")

type Throughputs = dict[tuple[str, int], dict[int, float]]
"""Operations per second by (library, side), and then by env count."""


def install_peers(venv_directory: Path) -> Path:
    """Install ARCLE and JaxARC into ``venv_directory``, and return its interpreter."""
    python = venv_directory / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", venv_directory], check=True)
    pip_install = [python, "-m", "pip", "install", "-q"]
    subprocess.run([*pip_install, "jaxarc==1.0.3", "gymnasium", "pygame-ce"], check=True)
    # ARCLE requires pygame, which has no wheel for Python 3.14; pygame-ce replaces it.
    subprocess.run([*pip_install, "--no-deps", "arcle==0.2.6"], check=True)
    return python


def measure_library(python: Path, library: str, side: int) -> dict[int, float]:
    """Time one library in a new process, and return its throughput by env count."""
    arguments = [library, *map(str, (side, *ENV_COUNTS))]
    command = [python, BENCHMARKS_DIRECTORY / "workloads.py", *arguments]
    output = subprocess.check_output(command, text=True)
    throughputs = json.loads(output.splitlines()[-1])
    return {int(env_count): throughput for env_count, throughput in throughputs.items()}


def format_throughput(throughput: float | None) -> str:
    """Format operations per second as "1.2M" or "340k", and None as "-"."""
    if throughput is None:
        return "-"
    return f"{throughput / 1e6:.1f}M" if throughput >= 1e6 else f"{throughput / 1e3:.0f}k"


def format_peer_table(throughputs: Throughputs) -> str:
    """Format every library at every env count, with its speedup over ARCLE's single env."""
    rows = []
    for (library, side), by_count in throughputs.items():
        reference = throughputs["ARCLE", side][1]
        cells = [format_throughput(by_count.get(count)) for count in ENV_COUNTS]
        speedups = [
            f"{by_count[count] / reference:.1f}" for count in (1, 4096) if count in by_count
        ]
        rows.append([f"{side}x{side}", library, *cells, ", ".join(speedups)])
    counts = [f"{count:,}" for count in ENV_COUNTS]
    return format_markdown_table(
        ["grids", "library", *counts, "1 and 4,096, over one of ARCLE"], rows
    )


def format_headline_table(throughputs: Throughputs) -> str:
    """Format the README's table: each library at 1 and 4,096 envs."""
    rows = [
        [f"{side}x{side}", library, *(format_throughput(by_count.get(n)) for n in (1, 4096))]
        for (library, side), by_count in throughputs.items()
        if library in HEADLINE_LIBRARIES
    ]
    return format_markdown_table(["grids", "library", "one env", "4,096 envs"], rows)


def measure_vector_env(
    name: str, *, with_pnp: bool = False, env_count: int = 4096, threads: int = 1
) -> float:
    """Return the steps per second of the vector env ``O2ARC-{name}-v0``."""
    envs = gym.make_vec(f"O2ARC-{name}-v0", env_count, threads=threads)
    if with_pnp:
        envs = PnPObservation(envs)
    return measure_throughput(build_step_workload(envs, sample_actions(env_count)[:40]), 0.08)


def measure_every_env() -> str:
    """Time each env at 4,096, alone and with PnP, relative to DiagonalFlip timed just before it."""

    def format_cell(throughput: float, reference: float) -> str:
        return f"{format_throughput(throughput)} ({throughput / reference:.2f})"

    rows = []
    for name in (*o2arc_gym.list_task_names(), "Programs", "MiniARC"):
        reference = measure_vector_env("DiagonalFlip")
        alone = measure_vector_env(name)
        with_pnp = measure_vector_env(name, with_pnp=True)
        rows.append([name, format_cell(alone, reference), format_cell(with_pnp, reference)])
    for env_count in (4096, 65536):
        one_thread = measure_vector_env("DiagonalFlip", env_count=env_count)
        two_threads = measure_vector_env("DiagonalFlip", env_count=env_count, threads=2)
        label = f"DiagonalFlip, {env_count:,} envs, `threads=2`"
        rows.append([label, format_cell(two_threads, one_thread), "-"])
    return format_markdown_table(["env", "alone", "with PnP"], rows)


def measure_pnp() -> str:
    """Time ``pnp`` on half-filled random grids, singly and in a batch."""

    def measure_microseconds(grids: np.ndarray) -> float:
        return 1e6 / measure_throughput(Workload(partial(o2arc_gym.pnp, grids), len(grids)), 0.1)

    rng = np.random.default_rng(0)
    rows = []
    for side in (5, 10, 20, 30):
        shape = (100_000 // side**2, side, side)
        grids = (rng.integers(1, 4, shape) * (rng.random(shape) < 0.5)).astype(np.uint8)
        batched = measure_microseconds(grids)
        single = measure_microseconds(grids[:1])
        per_cell = 1e3 * batched / side**2
        rows.append([f"{side}x{side}", f"{single:.1f}", f"{batched:.2f}", f"{per_cell:.0f}"])
    return format_markdown_table(["grid", "one call, µs", "in a batch, µs", "per cell, ns"], rows)


def plot_throughputs(throughputs: Throughputs) -> None:
    """Write docs/pictures/speed.png: throughput against env count, for each grid side."""
    figure = Figure((8, 3), layout="constrained")
    for axes, side in zip(figure.subplots(1, 2, sharey=True), SIDES, strict=True):
        for library in HEADLINE_LIBRARIES:
            by_count = throughputs[library, side]
            axes.loglog(list(by_count), list(by_count.values()), "o-", label=library)
        axes.set(title=f"{side}x{side} grids", xlabel="environments")
        axes.set_xticks(ENV_COUNTS, [f"{count:,}" for count in ENV_COUNTS])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("operations per second, one core")
    figure.axes[1].legend(loc="upper left", ncols=3, fontsize="small")
    figure.savefig(DOCS_DIRECTORY / "pictures" / "speed.png", dpi=100)


def main() -> None:
    """Run every measurement, and update the docs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers", type=Path, default=BENCHMARKS_DIRECTORY / ".venv", help="their environment"
    )
    peer_python = install_peers(parser.parse_args().peers)
    throughputs: Throughputs = {}
    for side in SIDES:
        for library in LIBRARIES:
            python = Path(sys.executable) if library.startswith("o2arc") else peer_python
            throughputs[library, side] = measure_library(python, library, side)
    publish_table("peers", format_peer_table(throughputs))
    publish_table("speed", format_headline_table(throughputs))
    plot_throughputs(throughputs)
    publish_table("envs", measure_every_env())
    publish_table("pnp-speed", measure_pnp())


if __name__ == "__main__":
    main()
