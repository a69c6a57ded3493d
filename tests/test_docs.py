"""The docs' Python blocks print the expected output, and their links and anchors resolve."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
AT_LEAST_90_PERCENT = r", (9\d|100)\.\d\d% \("
EXPECTED_OUTPUTS = {  # a pattern for each Python block of a page
    "README.md": [AT_LEAST_90_PERCENT],
    "agents.md": [
        f"in the env.*{AT_LEAST_90_PERCENT}.*\n.*imagined.*{AT_LEAST_90_PERCENT}",
        r"update 2: [1-9]\d+% solved",
        AT_LEAST_90_PERCENT,
        AT_LEAST_90_PERCENT,
        r"step \d+: loss .*, (9\d|100)% solved\n$",
        r"^0\.2 .*" + AT_LEAST_90_PERCENT,
    ],
    "arc.md": [
        r"^score 0\.62%: 2\.5 of 400 tasks, with 2 attempts 1\.0",
        AT_LEAST_90_PERCENT,
        r"^Nothing was done: a column is missing.*\nDone.\nSubmitted: correct",
    ],
    "tasks.md": ["Taller-planned-v1: 100 episodes"],
    "datasets.md": [
        r"\[11 11  2  2  8  8 12  1  2  8 13\].*\n.*510 episodes",
        r"(<Dataset MiniARC-planned-v0: 100 episodes, 1,154 steps>\n){2}",
        r"\(256, 5, 5\) \(256,\)",
        "100 episodes, 1,023 steps",
    ],
    "editor.md": [r"\[\[0 1\]\n \[0 2\]\]", "ROTATE.*END"],
    "environments.md": [r"^1\.0$", r"^\(4096, 5, 5\)$", r"^0\.0 \(5, 5\)$", r"^\(30, 30\)$", "^$"],
    "prompts.md": [f"Outline.*{AT_LEAST_90_PERCENT}.*\n.*solved 1 of 1"],
    "solve.md": ["NEXT_OBJECT.*UP.*END", r"\[\[7 6 4\]\n \[4 6 6\]\n \[4 4 6\]\]"],
    "suites.md": [r"\nIQL +standard(.|\n)*\nmine +standard +1 +\d+\.\d \("],
    "wrappers.md": [r"\(256, 285\)", AT_LEAST_90_PERCENT],
}
EXPECTED_PICTURE_COUNTS = {"environments.md": 2}


def read_prose(page):
    """Return a page's text without its fenced code blocks."""
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def list_anchors(page):
    """Return the anchors that GitHub generates for a page's headings."""
    headings = re.findall(r"^#+ (.*)$", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def find_broken_links(page):
    """Return a page's relative links whose file or anchor does not exist."""
    broken_links = []
    for link in re.findall(r"\]\((?!http)([^)]+)\)", read_prose(page)):
        relative_path, _, anchor = link.partition("#")
        target = page.parent / relative_path if relative_path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    return broken_links


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_print_expected_output(page, capsys, tmp_path, monkeypatch, minari_root):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for code, pattern in zip(blocks, EXPECTED_OUTPUTS.get(page.name, []), strict=True):
        exec(code, {"__name__": "__main__"})
        output = capsys.readouterr().out
        assert re.search(pattern, output), output
    assert len(list(tmp_path.glob("*.png"))) == EXPECTED_PICTURE_COUNTS.get(page.name, 0)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert find_broken_links(page) == []


def test_link_check_detects_missing_file_and_anchor(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `fit` loop\n[a](#the-fit-loop) [b](page.md#other) [c](missing.md)")
    assert find_broken_links(page) == ["page.md#other", "missing.md"]
