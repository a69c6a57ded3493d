"""One entry in the table of families is enough for envs, datasets, exports and evaluation."""

import json
import pkgutil
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import pytest
from helpers import run_python

from o2arc_gym import families
from o2arc_gym.families import FAMILIES, FamilyArgument
from o2arc_gym.registry import create_source

TOY_ENTRY = """
_add_family(
    Family(
        name="Toy",
        version=2,
        source="toy_family:ToySource",
        arguments=(FamilyArgument("stage_count", int, "the colour offset"),),
        tiers=(FamilyTier("fragments", "toy_family:create_fragment_policy"),),
        has_standard_tiers=False,
        dataset_version=4,
        export_arguments="toy_family:infer_arguments",
    )
)
"""

# The table is executed with the entry appended, as if the file had been edited.
TOY_SCRIPT = """
import json, sys, types
table = sys.modules["o2arc_gym.families"] = types.ModuleType("o2arc_gym.families")
exec(TABLE_SOURCE, vars(table))

import gymnasium as gym, o2arc_gym, traces
from traces.recipes import infer_recipe

def capture_error(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except ValueError as error:
        return str(error)

def solve(env):
    input_grid = env.reset(seed=0)[0]["input"]
    return [env.step(action)[1] for action in o2arc_gym.plan(input_grid, input_grid + 3)][-1]

data = traces.load("toy", "fragments", episodes=30, stage_count=3)
repeated_data = traces.load("toy", "fragments", episodes=30, stage_count=3)
envs = gym.make_vec("O2ARC-Toy-v2", 4, stage_count=3, size=4)
result = o2arc_gym.evaluate(lambda batch: [13] * len(batch["grid"]), "Toy", 5, stage_count=2)
inferred_recipe = infer_recipe(traces.Dataset(list(data)))
print(json.dumps({
    "reward": solve(gym.make("O2ARC-Toy-v2", stage_count=3)),
    "vector_shape": envs.reset(seed=0)[0]["grid"].shape,
    "dataset_name": data.info.name,
    "lengths": sorted(set(data.lengths.tolist())),
    "are_successful_fragments": all(episode.success and len(episode.start) for episode in data),
    "is_deterministic": data.digest() == repeated_data.digest(),
    "transition_shape": data.transitions()[0].observations["grid"].shape,
    "stored_recipe": vars(infer_recipe(data)),
    "inferred_recipe": vars(inferred_recipe),
    "exported_reward": float(traces.to_d3rlpy(data)["rewards"].sum()),
    "offsets": [int((attempt.target - attempt.input).max()) for attempt in result.attempts],
    "evaluation_kwargs": result.recipe.kwargs,
    "tier_error": capture_error(traces.load, "Toy", "planned"),
    "argument_error": capture_error(gym.make, "O2ARC-Tetris-v0", stage_count=3),
    "cache_error": capture_error(traces.load, "Toy", "fragments", cache="cache"),
}))
"""


@pytest.fixture(scope="module")
def toy_results(tmp_path_factory):
    """The output of `TOY_SCRIPT`, in a process whose table has `TOY_ENTRY`."""
    table_source = Path(families.__file__).read_text("utf-8") + TOY_ENTRY
    preamble = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
    code = f"{preamble}TABLE_SOURCE = {table_source!r}\n{TOY_SCRIPT}"
    return json.loads(run_python(code, cwd=tmp_path_factory.mktemp("toy")))


def test_new_family_supports_make_and_make_vec(toy_results):
    assert toy_results["reward"] == 1
    assert toy_results["vector_shape"] == [4, 4, 4]
    assert "stage_count= applies only to O2ARC-Toy-v2" in toy_results["argument_error"]


def test_new_family_defines_its_tier_and_dataset_version(toy_results):
    assert toy_results["dataset_name"] == "Toy-fragments-v5"  # 4, and 1 for dropping validation
    assert toy_results["lengths"] == [1, 2, 3]
    assert toy_results["are_successful_fragments"]
    assert toy_results["is_deterministic"]
    assert toy_results["transition_shape"] == [3, 3]
    assert toy_results["tier_error"].endswith("no tier 'planned'; choose from fragments")


def test_new_family_exports_with_or_without_stored_recipe(toy_results):
    expected = {"env_id": "O2ARC-Toy-v2", "kwargs": {"split": "train", "stage_count": 3}}
    assert toy_results["stored_recipe"] == toy_results["inferred_recipe"] == expected
    assert toy_results["exported_reward"] == 30


def test_new_family_arguments_reach_evaluate(toy_results):
    assert toy_results["offsets"] == [2] * 5
    assert toy_results["evaluation_kwargs"] == {"split": "test", "stage_count": 2}


def test_cache_rejects_family_outside_the_package(toy_results):
    assert "user-defined functions" in toy_results["cache_error"]


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_table_entry_resolves_and_matches_its_source(family):
    references = [family.source, family.export_arguments, *(tier.policy for tier in family.tiers)]
    assert all(callable(pkgutil.resolve_name(name)) for name in references if name is not None)
    assert create_source(family.name).shows_target == family.has_goals


def test_table_rejects_duplicate_family_and_conflicting_argument():
    with pytest.raises(ValueError, match="'Draw' is already defined"):
        families._add_family(families.DRAW)
    arguments = (FamilyArgument("strokes", str, ""),)
    with pytest.raises(ValueError, match="redefines the argument 'strokes'"):
        families._add_family(replace(families.DRAW, name="Sketch", arguments=arguments))
    assert "Sketch" not in FAMILIES


@pytest.mark.parametrize(
    ("env_id", "kwargs", "message"),
    [
        ("O2ARC-Tetris-v0", {"strokes": 2}, "strokes= applies only to O2ARC-Draw-v0$"),
        ("O2ARC-ARC-v1", {"pool": 2}, "pool= applies only to O2ARC-ReARC-v0, and to a registered"),
        ("O2ARC-Draw-v0", {"tasks": "mini-arc"}, "pass tasks= to O2ARC-ARC-v1"),
        ("O2ARC-Mix-v0", {"resizable": True}, "resizable= applies only to real tasks"),
    ],
)
def test_make_rejects_argument_of_another_family(env_id, kwargs, message):
    with pytest.raises(ValueError, match=message):
        gym.make(env_id, **kwargs)


def test_importing_the_package_imports_no_compiled_code():
    code = "import sys, o2arc_gym; print(sorted({'numba', 'o2arc_gym.jit'} & sys.modules.keys()))"
    assert run_python(code) == "[]"
