"""Wrapper functions. Each accepts a single env and, except ``TextInterface``, a vector env."""

from o2arc_gym.editor.tools import Direction, Tool
from o2arc_gym.wrappers.demonstrations import Demonstrations
from o2arc_gym.wrappers.encodings import FilterObservation, FlatObservation, OneHotObservation
from o2arc_gym.wrappers.masks import ActionMasks
from o2arc_gym.wrappers.objects import PnPObservation
from o2arc_gym.wrappers.reward import DenseReward
from o2arc_gym.wrappers.text import TextInterface
from o2arc_gym.wrappers.tools import ToolActions
