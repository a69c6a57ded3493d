"""Regenerate the images and the task table of the docs. Usage: python docs/draw.py"""

import sys
import tempfile
from pathlib import Path

from selenium.webdriver import Keys

import agents
import o2arc_gym
import traces
from agents.benchmarking.experiments.tables import fill_docs, format_markdown_table
from o2arc_gym.registry import create_source
from o2arc_gym.render import pictures
from traces.analysis.graph_picture import render_state_graph

DOCS_DIRECTORY = Path(__file__).parent
IMAGE_DIRECTORY = DOCS_DIRECTORY / "pictures"


def save_image(image: pictures.Picture, name: str) -> None:
    """Write ``image`` to ``docs/pictures/{name}.png``, replacing any existing file."""
    pictures.save_png(image, IMAGE_DIRECTORY / f"{name}.png", overwrite=True)


def render_task_gallery() -> pictures.Picture:
    """Render one (input, target) pair of each generated task."""
    panels = []
    for name in o2arc_gym.list_task_names():
        puzzle = create_source(name).sample(1, seed=3)[0]
        images = [pictures.render_grid(grid, cell=95 // len(grid)) for grid in puzzle]
        panel = pictures.add_caption(pictures.tile_images(images, columns=2, margin=0), name)
        panels.append(pictures.tile_images([panel], columns=1, margin=5))
    return pictures.tile_images(panels, columns=4)


def render_tetris_episode() -> pictures.Picture:
    """Render an 11-step episode in which the shipped Tetris agent clears a row."""
    attempts = o2arc_gym.evaluate(agents.load("Tetris"), "Tetris", 100).attempts
    attempt = next(
        attempt
        for attempt in attempts
        if len(attempt.actions) == 11 and attempt.actions[-2] == o2arc_gym.Action.DOWN
    )
    return pictures.filmstrip(attempt.input, attempt.actions, columns=6, cell=24)


def render_object_examples() -> pictures.Picture:
    """Render the PnP objects of two Singles inputs and two Gravity inputs."""
    puzzles = create_source("Singles").sample(2) + create_source("Gravity").sample(2)
    images = [
        pictures.objects_picture(puzzle.input, cell=175 // len(puzzle.input)) for puzzle in puzzles
    ]
    return pictures.tile_images(images, columns=4)


def render_human_state_graph() -> pictures.Picture:
    """Render the first state graph of Mini-ARC's human traces, which are fetched if missing."""
    logs = traces.read(o2arc_gym.fetch("mini-arc") / "data/MiniARC_traces")
    graphs = traces.state_graphs(log.to_episode() for log in logs)
    return render_state_graph(graphs[0])


def save_screenshots() -> None:
    """Capture the web UI during a rollout of the shipped Gravity agent, and during a study."""
    sys.path.append(str(DOCS_DIRECTORY.with_name("tests")))
    from browsing import Page, launch_browser, serve_in_thread

    with (
        tempfile.TemporaryDirectory() as directory,
        launch_browser("chromium", directory) as driver,
    ):
        page = Page(driver)
        with serve_in_thread(Path(directory), "Gravity", size=9) as url:
            page.open_url(f"{url}/#view=watch")
            page.press_keys(*[Keys.RIGHT] * 13)
            driver.save_screenshot(IMAGE_DIRECTORY / "play.png")
        with serve_in_thread(Path(directory), "arc-agi-1") as url:
            page.open_url(f"{url}/#participant=P01&number=28&tool=box")
            page.drag_pointer((5, 4), (12, 11))
            driver.save_screenshot(IMAGE_DIRECTORY / "solve.png")


def format_task_table() -> str:
    """Format the Markdown table of tasks, with mean lengths over 1,000 expert episodes."""
    rows = []
    for name in o2arc_gym.list_task_names():
        task = o2arc_gym.get_task(name)
        mean_length = traces.load(task.name, episodes=1000).lengths.mean()
        real_task_ids = ", ".join(task.real_tasks)
        rows.append(
            [
                task.name,
                task.kind,
                task.summary,
                len(task.experts),
                f"{mean_length:.0f}",
                real_task_ids,
            ]
        )
    headers = ["task", "kind", "rule", "experts", "mean steps", "real task"]
    return format_markdown_table(headers, rows)


def main() -> None:
    """Overwrite the images in ``docs/pictures``, and the table in ``docs/tasks.md``."""
    save_image(render_task_gallery(), "tasks")
    save_image(render_tetris_episode(), "tetris")
    save_image(render_object_examples(), "objects")
    save_image(render_human_state_graph(), "graph")
    save_screenshots()
    fill_docs(DOCS_DIRECTORY, {"tasks": format_task_table()})


if __name__ == "__main__":
    main()
