"""Stable-Baselines3 support: a ``VecEnv`` over the native vector env, and features extractors.

Saved models refer to the extractors by the names that this module exports.
"""

from agents.sb3.extractors import ConvExtractor, GridExtractor
from agents.sb3.vec_env import NativeVecEnv, make_vec_env
