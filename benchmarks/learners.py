"""The learners' speed on one core: conv beside grid, and sampling and CQL beside d3rlpy's.

The sections `sampling` and `cql` need d3rlpy, which pins Gymnasium 1.0.0, so run them in an
environment that has it. Each section updates its table in the docs.
"""

import subprocess
import sys
import time
from functools import partial

import numpy as np
import torch
from reporting import run_sections
from timing import Workload, measure_throughput

import agents
import o2arc_gym
import traces
from agents.benchmarking.experiments.tables import format_markdown_table
from o2arc_gym.wrappers import FlatObservation, OneHotObservation

OBSERVATION_KEYS = ["grid", "input", "under", "selection", "cursor", "pen", "mode"]
ONE_HOT_WRAPPERS = [partial(OneHotObservation, keys=OBSERVATION_KEYS), FlatObservation]
TRAINING_SCRIPT = """
import resource, time, torch, agents, traces
from traces.batches import scale_batch_size
torch.set_num_threads(1)
data = traces.load("Gravity", episodes=50, size={side})
agents.train(data, arch="{arch}", steps=1)
start_time = time.process_time()
agents.train(data, arch="{arch}", steps={step_count})
state_count = {step_count} * scale_batch_size(48, {side}**2, 5)
peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print((time.process_time() - start_time) / state_count, peak_megabytes)
"""


def measure_encoders() -> str:
    """Time a default DT's training with each encoder, each in a new process."""
    rows = []
    settings = (("grid", 10, 20), ("conv", 10, 40), ("grid", 30, 4), ("conv", 30, 40))
    for arch, side, step_count in settings:
        script = TRAINING_SCRIPT.format(arch=arch, side=side, step_count=step_count)
        output = subprocess.check_output([sys.executable, "-c", script])
        seconds, peak_megabytes = map(float, output.split())
        per_state = f"{1e3 * seconds:.2f}"
        per_cell = f"{1e6 * seconds / side**2:.1f}"
        rows.append([arch, f"{side}x{side}", per_state, per_cell, f"{peak_megabytes:.0f}"])
    return format_markdown_table(["arch", "grid", "a state, ms", "a cell, µs", "peak MB"], rows)


def measure_sampling() -> str:
    """Time a batch of 256 transitions from our sampler, and from d3rlpy's."""
    import d3rlpy

    rng = np.random.default_rng(0)
    rows = []
    settings = (("Tetris", "mixed", 5, 10_000), ("Gravity", "expert", 30, 200))
    for task, tier, side, episode_count in settings:
        data = traces.load(task, tier, size=side, episodes=episode_count)
        replay_buffer = d3rlpy.dataset.MDPDataset(**traces.to_d3rlpy(data))
        samplers = (
            partial(data.transitions().sample, 256, rng),
            partial(data.transitions([FlatObservation]).sample, 256, rng),
            partial(replay_buffer.sample_transition_batch, 256),
        )
        microseconds = [1e6 / measure_throughput(Workload(sampler, 1)) for sampler in samplers]
        dict_time, flat_time, d3rlpy_time = microseconds
        ratios = f"{d3rlpy_time / dict_time:.1f}, {d3rlpy_time / flat_time:.1f}"
        cells = [f"{duration:.0f}" for duration in microseconds]
        rows.append([f"{task} {tier}, {side}x{side}", *cells, ratios])
    return format_markdown_table(
        ["data", "ours, µs", "ours, flat, µs", "d3rlpy, flat, µs", "ratios"], rows
    )


def compare_cql() -> str:
    """Tabulate validation scores against seconds of training, for d3rlpy's CQL and ours."""
    import d3rlpy

    data = traces.load("Tetris", "stitch").without_answers()
    evaluate = partial(
        o2arc_gym.evaluate, env_id="Tetris", episodes=500, split="validation", max_steps=100
    )
    rows = []

    def add_row(name: str, step_count: int, seconds: float, result: o2arc_gym.Result) -> None:
        rows.append([name, f"{step_count:,}", f"{seconds:.0f}", f"{100 * result.success_rate:.1f}"])

    replay_buffer = d3rlpy.dataset.MDPDataset(**traces.to_d3rlpy(data, ONE_HOT_WRAPPERS))
    logger = d3rlpy.logging.NoopAdapterFactory()
    for alpha in (1.0, 0.05):  # d3rlpy's default, and ours
        d3rlpy.seed(0)
        learner = d3rlpy.algos.DiscreteCQLConfig(
            alpha=alpha, gamma=0.95, learning_rate=1e-3, batch_size=64, target_update_interval=100
        ).create()
        seconds = 0.0
        for step_count in (3000, 6000, 9000):
            start_time = time.process_time()
            learner.fit(replay_buffer, 3000, 3000, logger_adapter=logger, show_progress=False)
            seconds += time.process_time() - start_time
            result = evaluate(learner.predict, wrappers=ONE_HOT_WRAPPERS)
            add_row(f"d3rlpy, alpha {alpha}", step_count, seconds, result)
    agents.train(data, agent="cql", steps=1)  # compiles the kernels
    for step_count in (250, 500, 1000):
        start_time = time.process_time()
        policy = agents.train(data, agent="cql", steps=step_count)
        seconds = time.process_time() - start_time
        add_row("ours", step_count, seconds, evaluate(policy))
    return format_markdown_table(["CQL", "gradient steps", "seconds", "solved, %"], rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    sections = {"encoders": measure_encoders, "sampling": measure_sampling, "cql": compare_cql}
    run_sections(sections, __doc__)
