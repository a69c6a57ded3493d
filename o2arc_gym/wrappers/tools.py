"""Tool actions, as in O2ARC: one step is a tool, a rectangle, and a color or direction."""

from typing import TYPE_CHECKING, cast, override

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from o2arc_gym.editor import Editor
from o2arc_gym.editor.state import (
    FRAME_HEIGHT,
    FRAME_WIDTH,
    MAX_SIDE,
    States,
    get_row_with_prefetch,
)
from o2arc_gym.editor.tools import MAX_LOG_ENTRIES, Tool, begin_tool, decode_action_log
from o2arc_gym.grids import NUM_COLORS, IntArray
from o2arc_gym.jit import Pointer, allocate_scratch, inlined, kernel, offset_pointer, to_int64
from o2arc_gym.wrappers.base import (
    Env,
    SingleEnv,
    StepResult,
    Transform,
    VectorEnv,
    apply_transform,
    list_transform_names,
)

if TYPE_CHECKING:
    from o2arc_gym.envs.vector import O2ARCVectorEnv

_COMPONENT_COUNT = 6
"""A tool action is (tool, row, col, row, col, color or direction)."""
_INT64 = np.dtype(np.int64)
_INVALID_ACTION = -1
_NO_ROW = -1


def ToolActions[EnvT: (SingleEnv, VectorEnv)](env: EnvT) -> EnvT:
    """Make each action six integers: (tool, row, col, row, col, color or direction).

    The two cells are opposite corners of a rectangle. A tool action is executed as a sequence of
    the 14 actions, and counts as one step. ``docs/wrappers.md`` lists the tools.

    Args:
        env: A single env or a native vector env.

    Returns:
        The wrapped env, with a ``MultiDiscrete`` action space. Its ``step`` raises ``ValueError``
        for an invalid action, before any env changes.

    Raises:
        ValueError: If ``env`` has ``DenseReward``, which must be applied afterwards.

    Examples:
        >>> import gymnasium as gym
        >>> env = ToolActions(gym.make("O2ARC-Tetris-v0"))
        >>> _ = env.reset(seed=0)
        >>> env.step([Tool.FILL, 0, 0, 0, 4, 7])[0]["grid"][0].tolist()
        [7, 7, 7, 7, 7]
    """
    return apply_transform(env, _ToolActions)


def expand_tool_action(editor: Editor, tool_action: ArrayLike) -> list[int]:
    """Convert a tool action to a sequence of the 14 actions.

    Args:
        editor: The state in which the tool is applied. It is not modified.
        tool_action: Six integers: (tool, row, col, row, col, color or direction).

    Returns:
        The actions that have the same effect on ``editor``.

    Raises:
        ValueError: If ``tool_action`` has the wrong shape or dtype, or a component is out of range.
    """
    tool_actions = _validate_tool_actions(tool_action, (_COMPONENT_COUNT,))
    action_log = np.empty(MAX_LOG_ENTRIES, np.int64)
    editors = editor.state[None].copy()
    last_actions = _begin_tools(editors, np.ones(1, np.int64), tool_actions, action_log)
    return [*decode_action_log(action_log).tolist(), last_actions.item()]


class _ToolActions(Transform):
    """Applies a tool's actions directly to the editor, except the last, which steps the env."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        # Only a batched step uses attributes that the single env lacks.
        self._base_env = cast("O2ARCVectorEnv", self.get_base_env())
        if "DenseReward" in list_transform_names(env):
            raise ValueError(
                "ToolActions cannot wrap DenseReward, which would measure only the last action of "
                "each tool; apply DenseReward after ToolActions"
            )
        self._action_shape = (*self.batch_shape, _COMPONENT_COUNT)
        self._action_log = np.empty(MAX_LOG_ENTRIES, np.int64)
        source = self._base_env.source
        height, width = source.frame
        limits = _get_component_limits(height, width, source.resizable)
        self.action_space = spaces.MultiDiscrete(list(limits))

    @override
    def step(self, action: ArrayLike) -> StepResult:
        """Execute ``action``, of shape (6,) or (num_envs, 6), as one step of the env."""
        tool_actions = _validate_tool_actions(action, self._action_shape)
        state = self._base_env.state
        if self.is_batched:
            self._base_env.require_running()
        elif state.remaining_steps.item():
            last_action = _begin_first_tool(state.editors, tool_actions)
            if last_action != _INVALID_ACTION:
                return self.env.step(last_action)
        last_actions = _begin_tools(
            state.editors, state.remaining_steps, tool_actions, self._action_log
        )
        return self.env.step(last_actions if self.is_batched else last_actions.item())


def _validate_tool_actions(actions: ArrayLike, shape: tuple[int, ...]) -> IntArray:
    """Return ``actions`` as a contiguous int64 array of ``shape``. Ranges are checked later."""
    values = np.ascontiguousarray(actions)
    if values.dtype is _INT64 and values.shape == shape:
        return values
    if values.shape != shape or values.dtype.kind not in "iu":
        raise ValueError(
            f"tool actions have shape {values.shape} and dtype {values.dtype}; expected integers "
            f"of shape {shape}: (tool, row, col, row, col, color or direction)"
        )
    return values.astype(_INT64)


def _begin_tools(
    editors: States, remaining_steps: IntArray, tool_actions: IntArray, action_log: IntArray
) -> IntArray:
    """Apply all but the last action of each running env's tool, and return the last actions."""
    last_actions = np.empty_like(remaining_steps)
    tool_actions = tool_actions.reshape(-1, _COMPONENT_COUNT)
    invalid_row = _try_begin_tools(editors, remaining_steps, tool_actions, last_actions, action_log)
    if invalid_row != _NO_ROW:
        height, width, max_side = editors[0, [FRAME_HEIGHT, FRAME_WIDTH, MAX_SIDE]].tolist()
        limits = _get_component_limits(height, width, max_side > 0)
        raise ValueError(
            f"invalid tool action {tool_actions[invalid_row].tolist()}; "
            f"its components must be at least 0 and below {list(limits)}"
        )
    return last_actions


@inlined
def _get_component_limits(frame_height: int, frame_width: int, resizable: bool) -> tuple[int, ...]:
    """Return the exclusive upper bound of each component of a tool action."""
    tool_count = Tool.CROP.value + 1 if resizable else Tool.RESIZE.value
    return tool_count, frame_height, frame_width, frame_height, frame_width, NUM_COLORS


@inlined
def _is_valid_tool_action(editor: Pointer, tool_action: Pointer) -> bool:
    height = to_int64(editor[FRAME_HEIGHT])
    width = to_int64(editor[FRAME_WIDTH])
    is_valid = True
    for index, limit in enumerate(_get_component_limits(height, width, editor[MAX_SIDE] > 0)):
        is_valid &= (tool_action[index] >= 0) & (tool_action[index] < limit)
    return is_valid


@kernel
def _begin_first_tool(editors: States, tool_actions: IntArray) -> int:
    """Begin the tool of row 0, and return its last action or ``_INVALID_ACTION``.

    This is the single env's fast path: passing one array to a kernel takes as long as the tool.
    """
    editor = offset_pointer(editors, 0)
    tool_action = offset_pointer(tool_actions, 0)
    if not _is_valid_tool_action(editor, tool_action):
        return _INVALID_ACTION
    return begin_tool(editor, allocate_scratch(np.int64, MAX_LOG_ENTRIES), tool_action)


@kernel
def _try_begin_tools(
    editors: States,
    remaining_steps: IntArray,
    tool_actions: IntArray,
    last_actions: IntArray,
    action_log: IntArray,
) -> int:
    """Begin all tools and return ``_NO_ROW``, or begin none and return the first invalid row."""
    for row in range(len(editors)):
        tool_action = offset_pointer(tool_actions, _COMPONENT_COUNT * row)
        if not _is_valid_tool_action(offset_pointer(editors, 0), tool_action):
            return row
    for row in range(len(editors)):
        editor = get_row_with_prefetch(editors, row)
        tool_action = offset_pointer(tool_actions, _COMPONENT_COUNT * row)
        if remaining_steps[row]:
            last_actions[row] = begin_tool(editor, offset_pointer(action_log, 0), tool_action)
        else:
            last_actions[row] = 0
    return _NO_ROW
