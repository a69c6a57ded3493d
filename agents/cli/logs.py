"""``o2arc traces inspect``, ``filter``, ``augment`` and ``export``."""

import json
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import traces
from agents.cli.datasets import print_dataset_summary
from agents.cli.options import Options, declare_command, declare_flag, get_set_options
from agents.cli.printing import format_table, print_result, print_stderr
from o2arc_gym.io.files import atomic_write, check_writable

if TYPE_CHECKING:
    from traces.logs.log import Logs

_INPUT_FLAGS = ("logs", "good", "tasks", "overwrite")


def _read_traces(options: Options) -> Logs | traces.Dataset:
    """Read ``options.path`` as a dataset if it is an .npz file, and otherwise as logs."""
    if _is_dataset(options.path) and not options.good:
        return traces.load_file(options.path)
    return _read_logs(options)


def _read_logs(options: Options) -> Logs:
    """Read the logs in ``options.path``, and report each unreadable or ambiguous one on stderr."""
    if _is_dataset(options.path):
        raise ValueError(f"{options.path} is a dataset; give the directory or file of the logs")
    with warnings.catch_warnings(action="ignore"):
        logs = traces.read(options.path, tasks=options.tasks)
    for read_error in logs.problems:
        print_stderr(f"cannot read {read_error}")
    for warning in logs.doubts:
        print_stderr(f"warning: {warning}")
    if options.good:
        logs[:] = [log for log in logs if log.grade == "good"]
        if not logs:
            raise ValueError(f"no log in {options.path} is graded good")
    return logs


def _is_dataset(path: str) -> bool:
    return Path(path).suffix.lower() == ".npz"


def _check_outputs(options: Options, *paths: str | None) -> None:
    for path in paths:
        if path:
            check_writable(path, options.overwrite)


@declare_command("traces inspect", *_INPUT_FLAGS, "json")
@declare_flag("-o --out", "write a dataset", metavar="FILE")
@declare_flag("--graph", "draw the state graph of the most attempted puzzle", metavar="PNG")
def inspect_traces(options: Options) -> None:
    """Count the logs of each format, and the steps that need repair."""
    _check_outputs(options, options.graph, options.out)
    input_traces = _read_traces(options)
    dataset = traces.Dataset(input_traces)
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for trace, episode, is_solved in zip(input_traces, dataset, dataset.successes, strict=True):
        counts = totals[getattr(trace, "format", episode.source)]
        counts.update(logs=1, solved=int(is_solved), steps=len(episode), repairs=episode.repairs)
    rows = [
        [format_name, *counts.values(), f"{counts['repairs'] / counts['steps']:.1%}"]
        for format_name, counts in totals.items()
    ]
    result: dict[str, object] = {"formats": totals, "problems": [], "doubts": []}
    if not isinstance(input_traces, traces.Dataset):
        for key, reports in (("problems", input_traces.problems), ("doubts", input_traces.doubts)):
            result[key] = [{"origin": report.origin, "cause": report.cause} for report in reports]
    header = ["format", "logs", "solved", "steps", "repairs", "share"]
    print_result(options, result, format_table([header, *rows]))
    if options.out:
        dataset.save(options.out, overwrite=options.overwrite)
    if options.graph and len(dataset):
        from o2arc_gym.render.pictures import save_png
        from traces.analysis.graph_picture import render_state_graph

        picture = render_state_graph(traces.state_graphs(dataset)[0])
        save_png(picture, options.graph, overwrite=options.overwrite)


@declare_command("traces filter", *_INPUT_FLAGS, "threshold", "json")
@declare_flag("-o --out", "write a dataset", metavar="FILE")
def filter_traces(options: Options) -> None:
    """Apply the paper's expert filter, and give the reasons for each rejection."""
    _check_outputs(options, options.out)
    # The filter's type is a list of logs or a list of episodes, and not their union.
    input_traces: list[Any] = list(_read_traces(options))
    result = traces.expert_filter(input_traces, options.threshold)
    origins = {
        id(trace): getattr(trace, "origin", f"episode {index}")
        for index, trace in enumerate(input_traces)
    }
    kept_origins = [origins[id(trace)] for trace in result.kept]
    rejections = [
        {"origin": origins[id(trace)], "reasons": reasons} for trace, reasons in result.rejected
    ]
    rows = [(rejection["origin"], "; ".join(rejection["reasons"])) for rejection in rejections]
    rows += [(origin, "kept") for origin in kept_origins]
    text = f"{format_table(rows)}\nkept {len(kept_origins)} of {len(input_traces)}"
    print_result(options, {"kept": kept_origins, "rejected": rejections}, text)
    if options.out:
        traces.Dataset(result.kept).save(options.out, overwrite=options.overwrite)


@declare_command("traces augment", *_INPUT_FLAGS, "episodes", "seed", "size", "json")
@declare_flag("-o --out", "write a dataset", metavar="FILE", required=True)
@declare_flag("--task", "default: the task of the traces")
@declare_flag("--vary", "mirror and recolour the traces' own puzzles instead", default=False)
def augment_traces(options: Options) -> None:
    """Replay traces on generated grids, and keep the episodes that the task's rule confirms."""
    generation_options = get_set_options(options, "episodes", "size")
    if options.vary and generation_options:
        raise ValueError(f"--{min(generation_options)} does not apply with --vary")
    _check_outputs(options, options.out)
    arguments = get_set_options(options, "task", "seed")
    if options.vary:
        dataset = traces.vary(_read_traces(options), **arguments)
    else:
        dataset = traces.augment(_read_traces(options), **arguments, **generation_options)
    dataset.save(options.out, overwrite=options.overwrite)
    print_dataset_summary(options, dataset)


@declare_command("traces export", *_INPUT_FLAGS)
@declare_flag("-o --out", "write JSON", metavar="FILE", required=True)
def export_traces(options: Options) -> None:
    """Write logs as JSON, in the format of the paper's Listing 1."""
    _check_outputs(options, options.out)
    records = [
        {"id": number, **traces.to_listing(log)}
        for number, log in enumerate(_read_logs(options), 1)
    ]
    with atomic_write(options.out, options.overwrite) as file:
        file.write(json.dumps(records).encode())
    print(f"wrote {len(records):,} records to {options.out}")
