"""Text observations and text commands, for language-model agents."""

import string
from typing import TYPE_CHECKING, TypedDict, cast, override

import gymnasium as gym
from gymnasium import spaces

from o2arc_gym.actions import Action
from o2arc_gym.arc.task import ArcTask
from o2arc_gym.grids import Observation
from o2arc_gym.sources.demonstrations import MAX_DEMONSTRATIONS
from o2arc_gym.text.commands import MAX_LENGTH, parse_command
from o2arc_gym.text.prompt import build_initial_prompt, format_titled_grid
from o2arc_gym.wrappers.base import (
    SingleEnv,
    StepResult,
    Transform,
    Wrapper,
    apply_transform,
    list_transform_names,
)
from o2arc_gym.wrappers.demonstrations import Demonstrations

if TYPE_CHECKING:
    from o2arc_gym.envs.single import O2ARCEnv

_MAX_OBSERVATION_LENGTH = 100_000
_GENERATED_DEMONSTRATION_COUNT = 3
_NO_OP = Action.NEXT_COLOR
"""Advances the env by one step without changing the text, which does not show the pen."""


class Chat(TypedDict):
    """An episode as a conversation.

    Attributes:
        messages: Dicts of "role" and "content". Observations have the role "user", and commands
            the role "assistant".
        success: Whether the episode solved the puzzle.
    """

    messages: list[dict[str, str]]
    success: bool


def TextInterface(env: SingleEnv) -> Wrapper:
    """Make observations text, and each action one command, such as ``fill 0 0 2 3 red``.

    The first observation explains the commands, and shows a real task's demonstrations or three
    generated ones; apply ``Demonstrations`` first for another count. An invalid command costs a
    step, and the next observation describes the error.

    Args:
        env: A single env.

    Returns:
        The wrapped env. Its ``chat()`` returns the current episode, for ``traces.to_chat``.

    Raises:
        TypeError: If ``env`` is a vector env.
        ValueError: If ``env`` has ``DenseReward`` or ``ToolActions``, or is flat or one-hot.

    Examples:
        >>> env = TextInterface(gym.make("O2ARC-Mirror-v0"))
        >>> _ = env.reset(seed=0)
        >>> _ = env.step("flip left-right")
        >>> env.step("submit")[:2]
        ('Submitted: correct.', 1.0)
    """
    if isinstance(env, gym.vector.VectorEnv):
        raise TypeError(
            "TextInterface requires a single env, but env is a vector env; pass "
            "wrappers=[TextInterface] and vectorization_mode='sync' to gym.make_vec"
        )
    source = Transform(env).get_base_env().source
    if "Demonstrations" not in list_transform_names(env) and not source.shows_target:
        has_real_tasks = all(isinstance(task, ArcTask) for task in source.tasks)
        count = MAX_DEMONSTRATIONS if has_real_tasks else _GENERATED_DEMONSTRATION_COUNT
        env = Demonstrations(env, count)
    return cast("Wrapper", apply_transform(env, _TextInterface))


class _TextInterface(Transform):
    def __init__(self, env: SingleEnv) -> None:
        super().__init__(env)
        conflicting_names = {"DenseReward", "ToolActions"} & set(list_transform_names(env))
        if conflicting_names:
            raise ValueError(
                f"TextInterface cannot wrap {min(conflicting_names)}; apply DenseReward after "
                "TextInterface, and omit ToolActions"
            )
        self.get_subspaces("grid")  # validates the observation space
        self._base_env = cast("O2ARCEnv", self.get_base_env())
        self._is_success = False
        self._pending_reply: str | None = None
        self._messages: list[dict[str, str]] = []
        self.observation_space = spaces.Text(_MAX_OBSERVATION_LENGTH, charset=string.printable)
        self.action_space = spaces.Text(MAX_LENGTH, min_length=0, charset=string.printable)

    @override
    def step(self, action: object) -> StepResult:
        """Execute the command ``action`` as one step of the env, and store the reply."""
        if not isinstance(action, str):
            raise ValueError(f"action is {action!r}; expected a command string, such as 'submit'")
        if not self._base_env.state.remaining_steps[0]:
            return self.env.step(_NO_OP)  # raises ResetNeeded, unless a wrapper resets the env
        editor = self._base_env.editor
        try:
            editor_actions = parse_command(editor, action)
            status = "Done."
        except ValueError as error:
            editor_actions = []
            status = f"Nothing was done: {error}."
        for editor_action in editor_actions:
            editor.step(editor_action)
        is_submitted = Action.END in editor_actions
        result = self.env.step(Action.END if is_submitted else _NO_OP)
        _, _, terminated, truncated, info = result
        self._is_success = info["is_success"]
        if not terminated:
            if truncated:
                status += " There are no steps left."
            self._pending_reply = f"{status}\n\n{format_titled_grid('Canvas', editor.grid)}"
        elif is_submitted:
            self._pending_reply = f"Submitted: {'correct' if self._is_success else 'wrong'}."
        else:
            self._pending_reply = "That is the goal."
        self._messages.append({"role": "assistant", "content": str(action)})
        return result

    @override
    def observation(self, observation: Observation) -> str:
        """Return the reply to the last command or, after a reset, the initial prompt."""
        text = self._pending_reply
        self._pending_reply = None
        if text is None:
            prompt = build_initial_prompt(observation, self._base_env.editor.frame)
            text = f"{prompt}\n\n{format_titled_grid('Canvas', observation['grid'])}"
            self._messages = []
            self._is_success = False
        self._messages.append({"role": "user", "content": text})
        return text

    def chat(self) -> Chat:
        """Return a copy of the current episode's messages, up to and including the last command."""
        return {"messages": list(map(dict, self._messages[:-1])), "success": self._is_success}
