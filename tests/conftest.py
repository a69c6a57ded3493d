import importlib.util
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests already run on two processes
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip the rest of a test that reaches Minari's storage where h5py has no wheel."""
    try:
        return (yield)
    except Exception as error:
        is_unavailable = sys.version_info >= (3, 15) and not importlib.util.find_spec("h5py")
        if is_unavailable and "h5py" in str(error):
            pytest.skip("h5py has no wheel for this Python")
        raise


@pytest.fixture(scope="session")
def reference():
    """The directory of third-party data that the product is checked against."""
    if not os.environ.get("O2ARC_REFERENCE_DATA"):
        pytest.skip("O2ARC_REFERENCE_DATA is not set")
    return Path(os.environ["O2ARC_REFERENCE_DATA"])


@pytest.fixture(scope="session")
def ten_logs():
    """The ten human diagonal-flip traces that come with Mini-ARC."""
    from o2arc_gym.arc.catalog import find_mini_arc_directory

    return find_mini_arc_directory() / "data/MiniARC_traces"


@pytest.fixture(autouse=True)
def isolated_registry():
    """A task that one test registers is unknown to the next."""
    import gymnasium as gym

    import o2arc_gym  # noqa: F401

    initial_registry = dict(gym.registry)
    yield
    for env_id in gym.registry.keys() - initial_registry.keys():
        if env_id.startswith("O2ARC-"):
            del gym.registry[env_id]


@pytest.fixture
def minari_root(tmp_path, monkeypatch):
    """An empty root directory for Minari's datasets."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path / "minari"


@pytest.fixture
def data():
    """Medium Tetris episodes, and one that is unfinished."""
    import numpy as np
    from helpers import parse_actions

    import traces

    unfinished = traces.Episode(
        np.eye(5), np.eye(5), parse_actions("rotate up"), "human", 1, "Tetris"
    )
    medium_data = traces.load("Tetris", "medium", episodes=20)
    return traces.Dataset([*medium_data, unfinished], medium_data.info)


@pytest.fixture(scope="module")
def tetris():
    import traces

    return traces.load("Tetris", episodes=20)
