"""``o2arc dataset make``, ``info`` and ``export``."""

from collections import Counter

import numpy as np

import traces
from agents.cli.options import FAMILY_FLAGS, Options, declare_command, declare_flag, get_set_options
from agents.cli.printing import format_table, print_result
from o2arc_gym.io.files import atomic_write, check_writable


def print_dataset_summary(options: Options, data: traces.Dataset) -> None:
    """Print the metadata and the statistics of ``data``, as JSON if ``options.json`` is set."""
    summary = {
        **data.info.to_json(),
        "episodes": len(data),
        "steps": int(data.lengths.sum()),
        "successes": int(data.successes.sum()),
        "repairs": int(data.columns.repairs.sum()),
        "sources": dict(Counter(data.columns.sources.tolist())),
        "sizes": [f"{height}x{width}" for height, width in np.unique(data.columns.shapes, axis=0)],
    }
    print_result(options, summary, format_table(summary.items()))


@declare_command(
    "dataset make",
    "tier",
    "episodes",
    "include_validation",
    "seed",
    "sizes",
    "tasks",
    *FAMILY_FLAGS,
    "overwrite",
    "json",
)
@declare_flag("task", metavar="TASK")
@declare_flag("-o --out", "an .npz file", metavar="FILE", required=True)
def make_dataset(options: Options) -> None:
    """Make a dataset file from its seed."""
    check_writable(options.out, options.overwrite)
    arguments = get_set_options(
        options, "tier", "episodes", "seed", "sizes", "tasks", *FAMILY_FLAGS
    )
    data = traces.load(
        options.task,
        include_validation=options.include_validation,
        progress=options.progress,
        **arguments,
    )
    data.save(options.out, overwrite=options.overwrite)
    print_dataset_summary(options, data)


@declare_command("dataset info", "json")
@declare_flag("file", metavar="FILE")
def describe_dataset(options: Options) -> None:
    """Describe a dataset file."""
    print_dataset_summary(options, traces.load_file(options.file))


@declare_command("dataset export", "overwrite")
@declare_flag("file", metavar="FILE")
@declare_flag("--minari", "such as o2arc/my-data-v0", metavar="ID")
@declare_flag("--d3rlpy", "an .npz of MDPDataset's arguments", metavar="FILE")
@declare_flag("--chat", "JSON Lines of conversations with TextInterface", metavar="FILE")
def export_dataset(options: Options) -> None:
    """Export a dataset file to Minari or d3rlpy, or as chats."""
    if len(get_set_options(options, "minari", "d3rlpy", "chat")) != 1:
        raise ValueError("give one of --minari ID, --d3rlpy FILE and --chat FILE")
    if options.minari is None:
        check_writable(options.chat or options.d3rlpy, options.overwrite)
    data = traces.load_file(options.file)
    if options.minari is not None:
        minari_dataset = traces.to_minari(data, options.minari, progress=options.progress)
        print(f"added {minari_dataset.id} to Minari")
        return
    if options.chat is not None:
        traces.to_chat(data, options.chat, overwrite=options.overwrite)
    else:
        with atomic_write(options.d3rlpy, options.overwrite) as file:
            np.savez_compressed(file, **traces.to_d3rlpy(data))
    print(f"wrote {options.chat or options.d3rlpy}")
