"""The 14-action grid editor. It does not depend on Gymnasium.

``state`` defines the memory layout, and ``rules`` applies actions to it through ``canvas``,
``piece`` and ``drawing``. ``kernels`` has the entry points that ``Editor`` and ``Hand`` call.
"""

from o2arc_gym.editor.editor import Editor
from o2arc_gym.editor.hand import Hand
from o2arc_gym.editor.kernels import replay_episode, replay_episodes
