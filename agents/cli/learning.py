"""``o2arc demo``, ``train``, ``pretrain``, ``eval`` and ``rollout``."""

import dataclasses
import textwrap
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import agents
import o2arc_gym
import traces
from agents.algorithms import check_options
from agents.cli.algorithm_flags import add_algorithm_flags, get_algorithm_options
from agents.cli.options import (
    FAMILY_FLAGS,
    Options,
    declare_command,
    declare_flag,
    get_set_options,
)
from agents.cli.printing import print_result, print_stderr, print_steps
from agents.config import AgentConfig
from o2arc_gym.families import ARC, find_family
from o2arc_gym.io.files import check_writable
from o2arc_gym.registry import create_source, find_generated_name, get_short_name, resolve_env_id

_DEMO_STEPS = 400
_AGENT_FLAG = declare_flag("agent", "a shipped agent's task, or a file", metavar="TASK|FILE")
_INCLUDE_SEEN_FLAG = declare_flag(
    "--include-seen", "also evaluate on real test pairs that it was trained on", default=False
)
_TASK_FLAG = declare_flag(
    "--task", "default: the env that the agent was trained in, with its arguments"
)


@declare_command("demo", "seed", "device", "json")
def run_demo(options: Options) -> None:
    """Train a Decision Transformer from scratch, evaluate it, and show a solved puzzle."""
    if not options.json:
        print("Training a Decision Transformer with PnP on 10,000 expert episodes of DiagonalFlip.")
    data = traces.load("DiagonalFlip", seed=options.seed)
    policy = agents.train(
        data, steps=_DEMO_STEPS, **get_set_options(options, "seed", "device", "progress")
    )
    result = o2arc_gym.evaluate(policy, "DiagonalFlip", progress=options.progress)
    print_result(options, result.to_json(), result)
    solved_attempt = next((attempt for attempt in result.attempts if attempt.success), None)
    if solved_attempt and not options.json:
        print("\nOne of those test puzzles:\n")
        print_steps(solved_attempt.input, solved_attempt.actions)


@declare_command(
    "train",
    "tier",
    "episodes",
    "include_validation",
    "device",
    "sizes",
    "tasks",
    *FAMILY_FLAGS,
    "overwrite",
    "json",
)
@declare_flag(
    "data", "tasks' names, 'all' for all 24, or dataset files", metavar="TASK|FILE", nargs="+"
)
@declare_flag("-o --out", "default: TASK.safetensors", metavar="FILE")
@declare_flag("--log-dir", "write losses for TensorBoard", metavar="DIRECTORY")
@declare_flag("--start-from", "fine-tune a file or a shipped agent", metavar="AGENT")
@add_algorithm_flags
def train_agent(options: Options) -> None:
    """Train an agent and save it. After an interruption, the same command resumes."""
    from agents.networks.devices import resolve_device

    # Invalid flags are reported before the datasets are generated.
    arguments: dict[str, Any] = get_algorithm_options(options)
    check_options(arguments)
    resolve_device(options.device)
    arguments |= get_set_options(options, "device", "log_dir")
    if options.start_from:
        arguments["start_from"] = agents.load(options.start_from)
    names: list[str] = []
    for name in options.data:
        names += o2arc_gym.list_task_names() if name.lower() == "all" else [name]
    default_path = _get_default_output_path(names)
    output_path = check_writable(options.out or default_path, options.overwrite)
    # A task that is named again gets new episodes, from the next seed.
    seed = arguments.get("seed", AgentConfig.seed)
    data = traces.Dataset.join(
        _load_dataset(options, name, seed + names[:index].count(name))
        for index, name in enumerate(names)
    )

    resume_path = _announce_resume_path(output_path)
    start_time = time.monotonic()
    policy = agents.train(data, progress=options.progress, resume=resume_path, **arguments)
    policy.save(output_path, overwrite=options.overwrite)
    resume_path.unlink()
    seconds = time.monotonic() - start_time
    result = {"path": str(output_path), "seconds": seconds, **dataclasses.asdict(policy.config)}
    message = f"trained for {seconds:.0f} s and saved {output_path}; `o2arc eval` scores it"
    print_result(options, result, message)


@declare_command("pretrain", "seed", "device", "overwrite", "json")
@declare_flag("-o --out", default="network.safetensors", metavar="FILE")
@declare_flag("--steps", "default: 40000", type=int)
def pretrain_network(options: Options) -> None:
    """Pretrain a network like the one in `solve`. After an interruption, the command resumes."""
    output_path = check_writable(options.out, options.overwrite)
    start_time = time.monotonic()
    resume_path = _announce_resume_path(output_path)
    arguments = get_set_options(options, "steps", "seed", "device", "progress")
    network = agents.pretrained.pretrain(resume=resume_path, **arguments)
    agents.pretrained.save(network, output_path, overwrite=options.overwrite)
    resume_path.unlink()
    seconds = time.monotonic() - start_time
    result = {"path": str(output_path), "seconds": seconds}
    print_result(options, result, f"pretrained for {seconds:.0f} s and saved {output_path}")


def _get_default_output_path(names: list[str]) -> str:
    name = names[0]
    stem = Path(name).stem if _is_dataset_file(name) else get_short_name(resolve_env_id(name))
    return f"{stem}.safetensors" if len(names) == 1 else "agent.safetensors"


def _announce_resume_path(output_path: Path) -> Path:
    """Return the resume file's path for ``output_path``, and print it if the file exists."""
    resume_path = output_path.with_name(f"{output_path.name}.resume")
    if resume_path.exists():
        print_stderr(f"resuming from {resume_path}")
    return resume_path


def _is_dataset_file(name: str) -> bool:
    return Path(name).is_file() or name.lower().endswith(".npz")


def _load_dataset(options: Options, name: str, seed: int) -> traces.Dataset:
    """Read the dataset file ``name``, or generate a dataset of the task ``name`` from ``seed``."""
    arguments = get_set_options(options, "tier", "episodes", "sizes", "tasks", *FAMILY_FLAGS)
    if options.include_validation:
        arguments["include_validation"] = True
    if not _is_dataset_file(name):
        return traces.load(name, seed=seed, progress=options.progress, **arguments)
    if arguments:
        flag_name = f"--{min(arguments).replace('_', '-')}"
        raise ValueError(
            f"{flag_name} applies to generated datasets, but {name} is a dataset file; remove it"
        )
    return traces.load_file(name)


def _run_protocol(
    options: Options, protocol: Callable[..., o2arc_gym.Result], **arguments: object
) -> o2arc_gym.Result:
    """Load the agent, and evaluate it by ``protocol`` in the env that the flags select."""
    policy = agents.load(options.agent, options.device)
    task = options.task or _get_default_task(options, policy.trained_on["env_id"])
    if task is None:
        raise ValueError(f"{options.agent} was not trained on one known task; pass --task")
    flag_kwargs = get_set_options(options, "size", "tasks", *FAMILY_FLAGS)
    env_kwargs = _merge_env_kwargs(policy.trained_on, resolve_env_id(task), flag_kwargs)
    arguments |= get_set_options(options, "seed", "include_seen")
    return protocol(policy, task, **arguments, **env_kwargs)


def _get_default_task(options: Options, training_env_id: str | None) -> str | None:
    """Return the training env, or ARC if ``--tasks`` names real tasks and not the family's ids."""
    family = find_family(training_env_id)
    has_task_ids = family is not None and family.task_kind == "ids"
    return ARC.name if options.tasks and not has_task_ids else training_env_id


def _merge_env_kwargs(
    trained_on: Mapping[str, Any], env_id: str, flag_kwargs: dict[str, object]
) -> dict[str, object]:
    """Complete ``flag_kwargs`` with the env arguments of the agent's training, and print those."""
    recipes = trained_on.get("recipes", ())
    training_kwargs = [recipe["kwargs"] for recipe in recipes if recipe["env_id"] == env_id]
    if not training_kwargs and trained_on["env_id"] != env_id:
        return flag_kwargs
    # Release 0.1.0 stored no recipes, only the grids' shapes.
    inherited = dict(training_kwargs[0]) if training_kwargs else {}
    setting_count = len(training_kwargs)
    has_size = "size" in inherited or "size" in flag_kwargs
    if trained_on["env_id"] and find_generated_name(env_id) and not has_size:
        source = create_source(env_id)
        if not source.resizable and list(source.frame) not in trained_on["shapes"]:
            inherited["size"] = trained_on["shapes"][0]
            setting_count = 1
    for name in (*flag_kwargs, "split"):
        inherited.pop(name, None)
    if inherited:
        message = f"evaluating with {textwrap.shorten(str(inherited), 200)}, as in training"
        if setting_count > 1:
            message += f", the first of its {setting_count} settings"
        print_stderr(message)
    return inherited | flag_kwargs


@declare_command("eval", "seed", "device", "size", "tasks", *FAMILY_FLAGS, "json")
@_INCLUDE_SEEN_FLAG
@_AGENT_FLAG
@_TASK_FLAG
@declare_flag("--episodes", "default: 2000", type=int)
@declare_flag("--imagined", "use the paper's protocol", default=False)
def evaluate_agent(options: Options) -> None:
    """Score an agent on test puzzles."""
    protocol = agents.evaluate_imagined if options.imagined else o2arc_gym.evaluate
    result = _run_protocol(options, protocol, episodes=options.episodes, progress=options.progress)
    print_result(options, result.to_json(), result)


@declare_command("rollout", "seed", "device", "size", "tasks", *FAMILY_FLAGS, "overwrite", "json")
@_INCLUDE_SEEN_FLAG
@_AGENT_FLAG
@_TASK_FLAG
@declare_flag("--gif", "write an animation", metavar="FILE")
def show_rollout(options: Options) -> None:
    """Show an agent's steps on one test puzzle, or write them as a GIF."""
    from o2arc_gym.render.pictures import save_gif

    if options.gif:
        check_writable(options.gif, options.overwrite)
    evaluation = _run_protocol(options, o2arc_gym.evaluate, episodes=1)
    (attempt,) = evaluation.attempts
    frame = evaluation.recipe.create_source().resizable_frame
    grids = {name: getattr(attempt, name).tolist() for name in ("input", "target", "grid")}
    result = {**grids, "actions": attempt.actions, "success": attempt.success}
    message = f"{'solved' if attempt.success else 'failed'} in {len(attempt.actions)} steps"
    try:
        if options.gif:
            save_gif(
                attempt.input,
                attempt.actions,
                options.gif,
                frame=frame,
                overwrite=options.overwrite,
            )
            message += f"; wrote {options.gif}"
        elif not options.json:
            print_steps(attempt.input, attempt.actions, frame)
            print()
    finally:
        print_result(options, result, message)
