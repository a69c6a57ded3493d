"""ARC puzzles as Gymnasium environments with 14 discrete actions. Importing registers the ids."""

import time

import lazy_loader

from o2arc_gym.registry import register_built_in_envs

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

IMPORT_TIME = time.time()
"""A source file that was modified after this timestamp may differ from the running code."""

register_built_in_envs()
