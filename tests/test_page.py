"""The web UI, in headless Chromium and Firefox, against a real local server."""

import json
import shutil

import numpy as np
import pytest
from browsing import ACTION_KEYS, BROWSERS, Page, launch_browser, serve_in_thread
from selenium.webdriver import Keys

import o2arc_gym
import traces
from o2arc_gym.registry import create_source
from traces.logs.web_format import to_bytes

MARKUP = "<img src=x>"
CTRL = {"modifiers": [Keys.CONTROL]}
SHAPE = [[1, 1, 0, 0], [0, 0, 0, 2], [0, 0, 0, 0]]


@pytest.fixture(scope="module", params=BROWSERS)
def page(request, tmp_path_factory):
    downloads = tmp_path_factory.mktemp("downloads")
    driver = launch_browser(request.param, downloads)
    if driver is None:
        pytest.skip(f"{request.param} or {BROWSERS[request.param]} is not installed")
    with driver:
        page = Page(driver)
        page.downloads = downloads
        yield page


def write_task(path, *tests):
    path.parent.mkdir(parents=True, exist_ok=True)
    pairs = [{"input": input, "output": answer} for input, answer in tests]
    path.write_text(json.dumps({"train": [{"input": [[5]], "output": [[6]]}], "test": pairs}))
    return path


def test_participant_completes_study_across_server_restart(page, tmp_path):
    tasks = tmp_path / "tasks"
    directory = tasks / "traces"
    write_task(tasks / "a" / "mirror it.json", (SHAPE, np.fliplr(SHAPE).tolist()), (SHAPE, None))
    write_task(tasks / "b" / "mirror it.json", (SHAPE, [[0, 2], [0, 0], [0, 0]]))
    with serve_in_thread(directory, tasks) as address:
        page.open_url(address)
        assert not page.find_clipped_elements()
        page.fill_field("#code", "p1")
        page.click_button("Try a short practice")
        page.click_button("Move")
        page.drag_pointer((1, 0), (1, 3))
        assert "green" in page.read_text("#status")
        page.click_button("3")
        page.click_button("Fill")
        page.drag_pointer((2, 4))
        page.click_button("Submit")
        page.click_button("Start the puzzles")

        assert page.read_text("#progress") == "Puzzle 1 of 3, 0 answered"
        assert not any(word in page.read_text("body") for word in ("mirror it", "Review", "Watch"))
        page.press_keys("x", Keys.ENTER)
        assert page.read_text("#status.failed").startswith("Not the answer")
        page.press_keys("xy", Keys.ENTER)
        page.click_button("Next puzzle")
        page.press_keys("r", Keys.ENTER)
        assert page.read_text("#status").startswith("Saved.")
        page.click_button("Next puzzle")
        page.click_button("Select")
        page.drag_pointer((1, 2), (2, 3))
        page.click_button("Crop")
    with serve_in_thread(directory, tasks, address=address):
        page.open_url(address)
        page.click_button("Go on where I was (code P1)")
        assert page.read_text("#progress") == "Puzzle 3 of 3, 2 answered"
        assert (page.read_grid(), page.read_grid("input")) == ([[0, 2], [0, 0]], SHAPE)
        page.fill_field("#height", "3")
        page.press_keys(Keys.ENTER)
        page.press_keys(Keys.ENTER)
        assert page.read_text("#status").startswith("To submit")
        page.click_button("Submit my answer")
        page.click_button("Next puzzle")
        assert "You answered 3 of 3, and solved 2" in page.read_text("#end")
        page.open_url(f"{address}/#researcher=true&number=0")
        page.click_button("Participant")
        page.fill_field("#code", "p2")
        assert not any(word in page.read_text("body") for word in ("Go on where", "Review"))
        page.click_button("Skip the practice")
        assert page.read_text("#progress") == "Puzzle 1 of 3, 0 answered"
    logs = sorted(traces.read(directory), key=lambda log: (log.started, log.attempt))
    assert [(log.task_id, log.puzzle.pair, log.attempt, log.outcome) for log in logs] == [
        ("a/mirror it.json", 0, 1, "failed"),
        ("a/mirror it.json", 0, 2, "solved"),
        ("a/mirror it.json", 1, 1, "unscored"),
        ("b/mirror it.json", 0, 1, "solved"),
    ]
    for log in logs:
        assert (log.participant, log.puzzle.split) == ("P1", "test")
        assert log.times == sorted(log.times)
        assert len(log.times) == len(log.to_episode())


def test_drawing_tools_edit_grid_and_unconfirmed_submit_saves_nothing(page, tmp_path):
    task = write_task(tmp_path / "task.json", (SHAPE, SHAPE), ([[7, 3]], [[3, 7]]))
    with serve_in_thread(tmp_path / "traces", task) as address:
        page.open_url(address)
        page.click_button("Skip the practice")
        page.drag_pointer((0, 0))
        assert (page.read_text("#error"), page.read_grid()) == ("Choose a colour first.", SHAPE)
        page.click_button("4")
        page.drag_pointer((2, 0), (2, 2))
        painted_grid = [*SHAPE[:2], [4, 4, 4, 0]]
        assert (page.read_text("#error"), page.read_grid()) == ("", painted_grid)
        page.press_keys("z", **CTRL)
        assert page.read_grid() == SHAPE
        page.press_keys("y", **CTRL)
        page.click_button("Select")
        page.drag_pointer((0, 0), (0, 1))
        page.drag_pointer((0, 1), (2, 3), release=False)
        assert page.read_grid()[2] == [4, 4, 1, 1]
        page.press_keys(Keys.ESCAPE)
        page.release_pointer()
        assert page.read_grid() == painted_grid
        page.drag_pointer((0, 1), (1, 1))
        page.press_keys(Keys.ESCAPE, Keys.RIGHT, "p")
        assert page.read_texts("#palette button") == list("0123456789")
        page.click_button("Previous")
        page.reload_page()
        assert page.read_grid() == [[0, 0, 0, 0], [1, 1, 0, 2], painted_grid[2]]
        assert page.read_texts("#controls [aria-pressed=true]") == ["4", "Select"]
        page.press_keys("a", Keys.ENTER, Keys.ENTER)
        assert not list((tmp_path / "traces").glob("*.json"))
        page.click_button("Submit it unchanged")
        page.press_keys(Keys.ENTER, "r", Keys.ENTER)
        assert (page.read_text("#status"), page.read_grid()) == ("Solved!", SHAPE)
    assert len(traces.read(tmp_path / "traces")) == 1


def test_client_resynchronizes_after_conflict_outage_and_restart(page, tmp_path):
    directory = tmp_path / "traces"
    input, target = create_source("Mirror").sample(1)[0]
    with serve_in_thread(directory, "Mirror") as address:
        page.open_url(f"{address}/#number=0&player=scripted+expert+0")
        with page.open_second_window(f"{address}/#number=0") as second_page:
            second_page.press_keys("x")
        page.press_keys("r")
        assert "another window" in page.read_text("#error")
        assert page.read_grid() == np.flipud(input).tolist()
        page.press_keys("xo")
    page.press_keys("3f")
    assert "does not answer" in page.read_text("#error")
    with serve_in_thread(directory, "Mirror", address=address):
        page.wait_until(lambda: not page.read_text("#error"))
        assert (page.read_grid(), page.read_texts("#palette [aria-pressed=true]")) == (
            input.tolist(),
            [],
        )
        page.press_keys(
            *(
                ACTION_KEYS[action]
                for action in [0, *o2arc_gym.get_task("Mirror").run_expert(input)]
            )
        )
        assert page.read_text("#status") == "Solved!"
        page.click_button("Watch")
        page.click_button("scripted expert 1")
        page.press_keys(Keys.RIGHT)
        assert page.read_text("#state").startswith("action 1 of")
        page.press_keys(Keys.END)
        assert (page.read_text("#status"), page.read_grid("answer")) == ("Solved.", target.tolist())
    page.click_button("scripted expert 0")
    assert page.read_text("#players [aria-pressed=true]") == "scripted expert 1"
    with serve_in_thread(directory, "Mirror", address=address, size=7, agent="Tetris"):
        page.wait_until(lambda: not page.read_text("#error"))
        page.wait_for_text("#players", "your agent")
        assert (len(page.read_grid()), page.read_text("#state")[:8]) == (7, "action 0")
        page.click_button("Play")
        page.press_keys("y")
    with serve_in_thread(directory, "Mirror", address=address):
        page.press_keys(Keys.ENTER)
        assert "another puzzle" in page.read_text("#error")
        assert page.read_grid() == target.tolist()
        page.open_url(f"{address}/#number=0&playlist=gone")
        assert ("unknown task" in page.read_text("#error"), bool(page.read_text("#welcome"))) == (
            True,
            True,
        )
    assert len(traces.read(directory)) == 1


def test_review_grades_by_key_and_keeps_concurrent_notes(page, tmp_path):
    directory = tmp_path / "traces"
    directory.mkdir()
    real_puzzle = o2arc_gym.load_task("l6ab0lf3xztbyxsu3p").test[0]
    for i, actions in enumerate([[4, 13], [5, 13], [8, 4, 12, 6, 13]]):
        (directory / f"{i}.json").write_bytes(
            to_bytes(traces.Episode.from_puzzle(real_puzzle, actions, "human"))
        )
    (directory / "damaged.json").write_text("{")
    with serve_in_thread(directory) as address:
        page.open_url(f"{address}/#view=review&show=ungraded")
        page.wait_for_text("#facts", "2.json")
        assert page.read_text("#problems").startswith("damaged.json: it is not valid JSON")
        page.click_button("single-cell edit at step 2")
        assert page.read_text("#state") == "action 3 of 5: fill, step 2"
        page.click_button("Bad")
        page.press_keys("n", MARKUP, Keys.ESCAPE, "g")
        assert "1.json" in page.read_text("#facts")
        with page.open_second_window(f"{address}/#view=review&text=1.json") as second_page:
            second_page.wait_for_text("#facts", "1.json")
            page.press_keys("b")
            second_page.press_keys("n", "late", Keys.ESCAPE)
        page.press_keys("g")
        assert page.read_text("#count").startswith("0 traces, page 1 of 1")

        page.open_url(f"{address}/#view=review")
        page.fill_field("#text", "most common")
        page.press_keys(Keys.ENTER, Keys.DOWN)
        page.reload_page()
        page.wait_for_text("#facts", "1.json")
        assert page.read_texts("#text, #note") == ["most common", "late"]
        assert page.read_texts("#rows td:nth-child(n+5)") == [
            "good",
            MARKUP,
            "bad",
            "late",
            "good",
            "",
        ]
        assert "Most_Common_color" in page.read_text("#rows [aria-current=true]")
        for button, pattern in (("Export", "Most-Common-color-*.json"), ("Download", "good.npz")):
            page.click_button(button)
            page.wait_until(
                lambda pattern=pattern: any(
                    path.stat().st_size for path in page.downloads.glob(pattern)
                )
            )
        assert len(traces.load_file(page.downloads / "good.npz")) == 2
        shutil.move(directory, tmp_path / "moved")
        page.press_keys("g")
        assert "was moved or deleted" in page.read_text("#error")
    assert not directory.exists()


def test_no_element_is_clipped_with_30x30_grids(page, tmp_path):
    with serve_in_thread(tmp_path, "3631a71a") as address:
        page.open_url(f"{address}/#number=0")
        page.press_keys("r", Keys.ENTER)
        assert len(page.read_grid()) == len(page.read_grid("input")) == 30
        assert (page.find_clipped_elements(), page.read_text("#status")[:14]) == (
            [],
            "Not the answer",
        )
        (tmp_path / "damaged.json").write_text("{")
        page.click_button("Review")
        page.wait_for_text("#problems", "damaged")
        page.wait_for_text("#status", "Not solved")
        assert not page.find_clipped_elements()
        page.click_button("Watch")
        assert page.read_grid("answer")
        assert not page.find_clipped_elements()
