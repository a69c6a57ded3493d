"""The plots of the experiments."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from agents.benchmarking.comparison import compare
from agents.benchmarking.experiments.layouts import CellRows, collect_finished_cells, sum_counts
from agents.benchmarking.experiments.plans import LOW_DATA_EPISODE_COUNTS, Cell
from agents.benchmarking.experiments.suite_tables import HEADLINES
from agents.benchmarking.runs import Record
from o2arc_gym.io.extras import require_package
from o2arc_gym.io.files import atomic_write
from o2arc_gym.render.pictures import Picture, add_caption, render_grid, save_png, tile_images
from o2arc_gym.tasks import PAPER_TASKS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CAUSE_CAPTIONS = {"action": "wrong action", "grid": "wrong predicted grid"}
_PANEL_CAPTIONS = ("input", "target", "imagined")
_TASKS_PER_CAUSE = 3
_CELL_PIXELS = 16
_TRACK_COLORS = {"standard": "tab:blue", "open": "tab:orange", "floor": "tab:gray"}


def write_plots(rows: Mapping[str, Record], output_directory: Path) -> None:
    """Write each plot for which there are results.

    Args:
        rows: Valid rows of ``runs.jsonl``, by id.
        output_directory: Its pnp.png, suites.png and failures.png are replaced.
    """
    pnp_cells = collect_finished_cells("pnp", rows)
    if pnp_cells:
        _save_figure(_plot_learning_curves(pnp_cells), output_directory / "pnp.png")
    if collect_finished_cells("suites", rows):
        _save_figure(_plot_headline_suites(), output_directory / "suites.png")
    pictures = _render_failures(collect_finished_cells("table2", rows))
    if pictures:
        picture = tile_images(pictures, len(_CAUSE_CAPTIONS))
        save_png(picture, output_directory / "failures.png", overwrite=True)


def _create_figure(width: float, height: float) -> Figure:
    require_package("matplotlib", "experiments", "Plotting")
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained")


def _save_figure(figure: Figure, path: Path) -> None:
    with atomic_write(path, overwrite=True) as file:
        figure.savefig(file, format="png", dpi=100)


def _plot_learning_curves(cells: CellRows) -> Figure:
    figure = _create_figure(width=10, height=2.8)
    all_axes = figure.subplots(1, len(PAPER_TASKS), sharey=True)
    for axes, task in zip(all_axes, PAPER_TASKS, strict=True):
        for agent, line_style in (("DT", "s--"), ("DT+PnP", "o-")):
            percentages = {}
            for episode_count in LOW_DATA_EPISODE_COUNTS:
                rows = cells.get(Cell(f"{agent}, {episode_count} episodes", task))
                if rows:
                    percentages[episode_count] = sum_counts(rows).percent
            axes.plot(list(percentages), list(percentages.values()), line_style, label=agent)
        axes.set(title=task, xscale="log", xlabel="training episodes", ylim=(0, 103))
        axes.set_xticks(LOW_DATA_EPISODE_COUNTS, map(str, LOW_DATA_EPISODE_COUNTS))
        axes.minorticks_off()
    figure.axes[0].set_ylabel("solved in the env, % (one seed)")
    figure.axes[0].legend(loc="lower right")
    return figure


def _plot_headline_suites() -> Figure:
    """Plot each baseline's mean and 95% interval, for each suite in ``HEADLINES``."""
    figure = _create_figure(width=7, height=2.2 * len(HEADLINES))
    all_axes = figure.subplots(len(HEADLINES), squeeze=False)[:, 0]
    for axes, suite in zip(all_axes, HEADLINES, strict=True):
        for name, scores in compare(suite=suite).rank_methods().items():
            label = f"{name} ({scores.track})"
            low, high = scores.interval
            axes.barh(label, 100 * scores.mean, color=_TRACK_COLORS[scores.track])
            axes.hlines(label, 100 * low, 100 * high, color="black")
        axes.invert_yaxis()
        axes.set(title=suite, xlim=(0, 100))
    all_axes[-1].set_xlabel("test puzzles solved, %, with the 95% interval over tasks and seeds")
    return figure


def _render_failures(cells: CellRows) -> list[Picture]:
    """Render imagined failures in row-major order, with one column for each cause.

    Each task's example is from the first agent in the table that has one.
    """
    columns = []
    for cause, caption in _CAUSE_CAPTIONS.items():
        pictures_by_task: dict[str, Picture] = {}
        for (agent, task), rows in cells.items():
            examples = [example for row in rows for example in row["failures"][cause]["examples"]]
            if examples and agent != "No DT" and task not in pictures_by_task:
                picture = _render_example(examples[0])
                pictures_by_task[task] = add_caption(picture, f"{task}, {agent}: {caption}")
        columns.append(list(pictures_by_task.values())[:_TASKS_PER_CAUSE])
    return [picture for row in zip(*columns, strict=False) for picture in row]


def _render_example(grid_texts: Sequence[str]) -> Picture:
    """Render the input, target and imagined grid, each in the format of ``format_grid``."""
    panels = []
    for text, caption in zip(grid_texts, _PANEL_CAPTIONS, strict=True):
        grid = [[int(digit) for digit in row] for row in text.split("/")]
        panels.append(add_caption(render_grid(grid, _CELL_PIXELS), caption))
    return tile_images(panels, len(panels), margin=0)
