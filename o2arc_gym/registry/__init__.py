"""Env ids: registration, lookup, recipes and sources. Importing this imports no compiled code."""

from o2arc_gym.families import get_short_name
from o2arc_gym.registry.lookup import (
    find_generated_name,
    get_task,
    list_generated_tasks,
    list_task_names,
    resolve_env_id,
    resolve_real_tasks,
)
from o2arc_gym.registry.recipe import RECIPE_ARGUMENTS, Recipe, create_source
from o2arc_gym.registry.registration import register_built_in_envs, register_task
from o2arc_gym.registry.source_factory import make_source
