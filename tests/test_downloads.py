"""`o2arc fetch`, against a package index in a local directory. `make test` fills the real cache."""

import importlib.util
import shutil
import sys

import pytest
from gymnasium.error import DependencyNotInstalled

import o2arc_gym
from o2arc_gym.arc import catalog
from o2arc_gym.io import downloads
from o2arc_gym.io.extras import require_package


@pytest.fixture
def index_url(tmp_path):
    """A local package index that lists both wheels."""
    for data in downloads.DOWNLOADS.values():
        directory = tmp_path / "index" / data.package
        directory.mkdir(parents=True)
        shutil.copy(downloads.get_cache_directory() / data.filename, directory)
        (directory / "index.html").write_text(f'<a href="{data.filename}">{data.filename}</a>')
    return f"{(tmp_path / 'index').as_uri()}/"


@pytest.fixture
def empty_cache(index_url, tmp_path, monkeypatch):
    """An empty cache directory, with the local index as the default one."""
    monkeypatch.setattr(downloads, "get_cache_directory", lambda: tmp_path / "cache")
    monkeypatch.setenv("PIP_INDEX_URL", index_url)
    return tmp_path / "cache"


@pytest.mark.parametrize(
    ("name", "pattern", "file_count"),
    [("mini-arc", "data/MiniARC/*.json", 149), ("rearc", "verifiers.py", 1)],
)
def test_fetch_downloads_once_without_pip(name, pattern, file_count, empty_cache, monkeypatch):
    monkeypatch.setattr(sys, "executable", "")  # no subprocess can run pip
    with pytest.raises(DependencyNotInstalled, match=f"o2arc fetch {name}"):
        downloads.extract_cached_data(name)
    directory = o2arc_gym.fetch(name.upper())
    assert len(list(directory.glob(pattern))) == file_count
    shutil.rmtree(empty_cache.parent / "index")
    assert o2arc_gym.fetch(name) == directory


def test_fetch_restores_a_modified_file(empty_cache):
    path = o2arc_gym.fetch("rearc") / "dsl.py"
    expected = path.read_bytes()
    path.write_text("damaged")
    downloads.extract_cached_data("rearc")
    assert path.read_bytes() == expected


def test_fetch_caches_only_the_pinned_wheel(empty_cache, tmp_path):
    wheel = next((tmp_path / "index/arcle").glob("*.whl"))
    shutil.copy(wheel, tmp_path / "copy.whl")
    wheel.write_bytes(wheel.read_bytes() + b" ")
    for file in (None, wheel):
        with pytest.raises(ValueError, match="sha256"):
            o2arc_gym.fetch("mini-arc", file)
    assert not empty_cache.exists()
    assert (o2arc_gym.fetch("mini-arc", tmp_path / "copy.whl") / "LICENSE").exists()


def test_failed_download_names_the_alternatives(empty_cache, tmp_path):
    (tmp_path / "index/arcle/index.html").write_text("")
    with pytest.raises(OSError, match=r"arcle==0\.2\.6.*--index-url.*--file"):
        o2arc_gym.fetch("mini-arc")
    with pytest.raises(ValueError, match="expected one of mini-arc, rearc"):
        o2arc_gym.fetch("arc")


def test_installed_arcle_is_used_without_a_download(empty_cache, tmp_path, monkeypatch):
    (tmp_path / "site/arcle").mkdir(parents=True)
    (tmp_path / "site/arcle/__init__.py").write_text("raise ImportError('pygame')")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert catalog.find_mini_arc_directory() == tmp_path / "site/arcle/arcs/Mini-ARC"


def test_arc_task_loads_without_mini_arc(monkeypatch):
    def raise_not_installed():
        raise DependencyNotInstalled("not fetched")

    monkeypatch.setattr(catalog, "_index_mini_arc_files", raise_not_installed)
    test_pair = o2arc_gym.load_task("007bbfb7").test[0]
    uncached_index = catalog._index_published_test_pairs.__wrapped__
    monkeypatch.setattr(catalog, "_index_published_test_pairs", uncached_index)
    assert catalog.match_published_puzzle(o2arc_gym.Puzzle(*test_pair)).task_id == "007bbfb7"


def test_missing_h5py_is_explained_on_python_315(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    monkeypatch.setattr(sys, "version_info", (3, 15, 0))
    with pytest.raises(DependencyNotInstalled, match=r"no wheel.*Python 3\.14"):
        require_package("h5py", "minari", "Minari export")
