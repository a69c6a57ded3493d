"""The expert score that datasets store is the success rate that the experts and planners reach."""

import pytest

import o2arc_gym
import traces
from o2arc_gym.families import FAMILIES
from o2arc_gym.registry import create_source, resolve_env_id
from traces.generation.tiers import list_tiers

REFERENCE_EPISODE_COUNTS = {"expert": 500, "planned": 60}
"""The tiers whose behavior policy the expert score describes, and their sample sizes."""


@pytest.mark.filterwarnings("ignore:puzzles repeat")
@pytest.mark.parametrize("name", [*o2arc_gym.list_task_names(), *FAMILIES])
def test_stored_expert_score_equals_measured_success_rate(name):
    stored_scores = set()
    measured_scores = set()
    for tier in list_tiers(resolve_env_id(name), create_source(name)):
        data = traces.load(name, tier, episodes=REFERENCE_EPISODE_COUNTS.get(tier, 1), seed=1)
        if "expert" in data.info.reference_scores:
            stored_scores.add(data.info.reference_scores["expert"])
        if tier in REFERENCE_EPISODE_COUNTS:
            measured_scores.add(data.successes.mean())
    has_goals = name in FAMILIES and FAMILIES[name].has_goals
    assert stored_scores == measured_scores == (set() if has_goals else {1.0})
