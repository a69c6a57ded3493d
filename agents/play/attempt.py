"""A participant's attempt at one puzzle: editing, undoing and submitting."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from agents.play.gestures import apply_gesture, serialize_editor
from agents.play.progress import Progress, Submission
from o2arc_gym.actions import Action
from o2arc_gym.editor import Hand
from o2arc_gym.editor.hand import Cell
from o2arc_gym.puzzles import Puzzle
from traces.episode import Episode
from traces.logs import web_format
from traces.logs.events import MAX_EVENTS


class Attempt:
    """A puzzle with its progress, replayed in the editor. Its methods mutate ``progress``.

    Attributes:
        puzzle: The puzzle.
        progress: The stored state.
        hand: The editor after all of the progress's steps.
    """

    def __init__(self, puzzle: Puzzle, progress: Progress) -> None:
        self.puzzle = puzzle
        self.progress = progress
        self.hand = self._replay_steps()

    def _replay_steps(self) -> Hand:
        hand = Hand(self.puzzle.input, self.puzzle.resizable)
        hand.press(*(action for _, actions in self.progress.steps for action in actions))
        return hand

    @property
    def is_solved(self) -> bool:
        """Whether the canvas shows a submitted, correct answer."""
        return self.progress.judged and self.progress.outcomes[-1] == "solved"

    def detect_accidental_submit(self, is_confirmed: bool) -> str | None:
        """Return why submitting now looks accidental, or None.

        Args:
            is_confirmed: Whether the participant has confirmed that the input is the answer.

        Returns:
            "last" if the canvas equals the last submission, or "input" if it equals the input.
        """
        if self.hand.grid.tolist() == self.progress.answer:
            return "last"
        if np.array_equal(self.hand.grid, self.puzzle.input) and not is_confirmed:
            return "input"
        return None

    def _measure_elapsed_seconds(self) -> float:
        """Return the seconds since the start, never decreasing even if the clock does."""
        last_seconds = self.progress.steps[-1][0] if self.progress.steps else 0.0
        return max(round(time.time() - self.progress.started, 3), last_seconds)

    def apply_edit(self, gesture: str, cells: Sequence[Cell], color: int | None) -> None:
        """Apply one edit from the client.

        Args:
            gesture: "pick", "undo", "redo", "afresh" (restart), or one for ``apply_gesture``.
            cells: The gesture's cells.
            color: The colour that "pick" selects.

        Raises:
            ValueError: If the gesture is invalid, or the attempt would have too many actions.
        """
        progress = self.progress
        previous_count = len(self.hand.actions)
        match gesture:
            case "afresh":
                self._restart_attempt()
                return
            case "undo":
                self._undo_step()
                return
            case "pick":
                progress.color = color
            case "redo":
                if progress.undone:
                    self.hand.press(*progress.undone.pop())
            case _:
                apply_gesture(self.hand, gesture, cells, progress.color)
                if len(self.hand.actions) > previous_count:
                    progress.undone = []
                if gesture == "start":
                    progress.color = None
                elif gesture == "next_color":
                    progress.color = self.hand.pen
        if len(self.hand.actions) >= MAX_EVENTS:
            raise ValueError(f"The limit is {MAX_EVENTS:,} actions. Submit, or undo some.")
        if new_actions := self.hand.actions[previous_count:]:
            progress.steps.append((self._measure_elapsed_seconds(), new_actions))
            progress.judged = False

    def _restart_attempt(self) -> None:
        if not self.progress.judged:
            raise ValueError("This attempt is not submitted yet. Start over can be undone.")
        self.progress = Progress(outcomes=self.progress.outcomes, revision=self.progress.revision)
        self.hand = self._replay_steps()

    def _undo_step(self) -> None:
        if self.progress.steps:
            _, actions = self.progress.steps.pop()
            self.progress.undone.append(actions)
            self.progress.judged = False
            self.hand = self._replay_steps()

    def submit_answer(self) -> Submission:
        """Score the canvas, record the outcome in ``progress``, and return the submission."""
        progress = self.progress
        episode = Episode.from_puzzle(self.puzzle, [*self.hand.actions, Action.END], "human")
        progress.outcomes.append(episode.verdict)
        progress.answer = self.hand.grid.tolist()
        progress.judged = True
        times = [seconds for seconds, actions in progress.steps for _ in actions]
        return Submission(
            episode=episode,
            attempt=len(progress.outcomes),
            started=web_format.format_utc_time(datetime.fromtimestamp(progress.started, UTC)),
            times=[*times, self._measure_elapsed_seconds()],
        )

    def serialize_view(self) -> dict[str, object]:
        """Return what the client shows. Only the verdict depends on the target."""
        progress = self.progress
        submission_count = len(progress.outcomes)
        return serialize_editor(self.hand) | {
            "color": progress.color,
            "revision": progress.revision,
            "attempt": submission_count if progress.judged else submission_count + 1,
            "verdict": progress.outcomes[-1] if progress.judged else "",
            "actions": len(self.hand.actions),
            "canUndo": bool(progress.steps),
            "canRedo": bool(progress.undone),
        }
