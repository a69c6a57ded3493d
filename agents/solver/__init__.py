"""Few-shot solving of an ARC task: an ensemble of a program search and a neural network.

1. Each *proposer* returns candidate output grids with probabilities (``proposals``). The proposers
   are ``agents.search``, which learns decision lists by minimum description length, and
   ``agents.pretrained``, which uses test-time training.
2. Either proposer can fit any demonstrations, so training accuracy is uninformative. Each is
   weighted by its leave-one-out accuracy on the demonstrations instead.
3. Equal grids add their weighted probabilities (``ranking``). A grid's score is then discounted for
   each invariant of the demonstrations that it violates (``invariants``).
4. ``o2arc_gym.plan`` converts the two best grids to editor actions.

The solver reads no test output, and calls no task's rule or expert.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict, Unpack

from agents.inference.validation import validate_effort, validate_pairs
from agents.solver.proposals import CandidateSet, propose_by_network, propose_by_search
from agents.solver.ranking import Solution as Solution
from agents.solver.ranking import rank_candidates as rank_candidates
from o2arc_gym.actions import Action
from o2arc_gym.grids import Grid, GridLike, validate_grid, validate_int
from o2arc_gym.puzzles import Puzzle

type Demonstrations = Sequence[Puzzle | Sequence[GridLike]]
"""Puzzles or (input, target) pairs, such as a task's ``train``."""


class SolverOptions(TypedDict, total=False):
    """The keyword arguments of ``solutions``, which documents them."""

    use_search: bool
    use_agents: bool
    effort: float
    seed: int
    device: str


def solve(
    demonstrations: Demonstrations, input: GridLike, **options: Unpack[SolverOptions]
) -> list[Action]:
    """Predict the output for ``input``, and return the editor actions that submit it.

    Args:
        demonstrations: 1 to 16 (input, target) pairs of one task.
        input: The (H, W) test input.
        **options: Keyword arguments of ``solutions``.

    Returns:
        The ``actions`` of the best solution, ending in ``Action.END``.

    Raises:
        ValueError: If a grid or an option is invalid.
    """
    return best_solution(demonstrations, input, **options).actions


def best_solution(
    demonstrations: Demonstrations, input: GridLike, **options: Unpack[SolverOptions]
) -> Solution:
    """Predict the output for ``input``, and return the highest-scoring solution.

    Args:
        demonstrations: 1 to 16 (input, target) pairs of one task.
        input: The (H, W) test input.
        **options: Keyword arguments of ``solutions``.

    Returns:
        The first result of ``solutions``.

    Raises:
        ValueError: If a grid or an option is invalid.
    """
    return solutions(demonstrations, input, **options)[0]


def solutions(
    demonstrations: Demonstrations,
    input: GridLike,
    *,
    use_search: bool = True,
    use_agents: bool = True,
    effort: float = 1.0,
    seed: int = 0,
    device: str = "cpu",
) -> list[Solution]:
    """Predict up to two distinct outputs for ``input``.

    Args:
        demonstrations: 1 to 16 (input, target) pairs of one task.
        input: The (H, W) test input.
        use_search: Whether the program search proposes outputs.
        use_agents: Whether the pretrained network proposes outputs. It is skipped if the search
            predicts every held-out demonstration.
        effort: A multiplier of each proposer's compute budget, above 0 and at most 1000.
        seed: The seed of the network's data augmentation.
        device: The network's PyTorch device.

    Returns:
        The highest-scoring solution, followed by the second if another grid was proposed.

    Raises:
        ValueError: If a grid or an option is invalid, or both proposers are disabled.
    """
    _check_proposers(use_search, use_agents)
    pairs = validate_pairs(demonstrations)
    input_grid = validate_grid(input, "input")
    effort = validate_effort(effort)
    if use_agents:
        seed = validate_int(seed, "seed", 0)

    def generate_candidate_sets() -> Iterator[CandidateSet]:
        if use_search:
            yield propose_by_search(pairs, input_grid, effort)
        if use_agents:
            yield propose_by_network(pairs, input_grid, effort, seed=seed, device=device)

    return rank_candidates(generate_candidate_sets(), pairs, input_grid)


class _BuiltinSolver:
    """Adapts ``solutions`` to ``o2arc_gym.score``, which records its settings."""

    __name__ = "answers"

    def __call__(
        self, demonstrations: Demonstrations, input: GridLike, **options: Unpack[SolverOptions]
    ) -> list[Grid]:
        """Return the grid of each result of ``solutions``, which takes the same arguments."""
        return [solution.grid for solution in solutions(demonstrations, input, **options)]

    def resolve_solver_settings(self, options: Mapping[str, object]) -> dict[str, object]:
        """Validate ``options`` before any task is solved.

        Args:
            options: Keyword arguments of ``solutions``.

        Returns:
            All of its keyword arguments as JSON values, with defaults filled in.

        Raises:
            ValueError: If an option is unknown or invalid.
        """
        defaults = solutions.__kwdefaults__ or {}
        unknown_names = options.keys() - defaults.keys()
        if unknown_names:
            raise ValueError(
                f"unknown option {min(unknown_names)!r}; choose from {', '.join(defaults)}"
            )
        settings = {**defaults, **options}
        _check_proposers(settings["use_search"], settings["use_agents"])
        if settings["use_agents"]:
            # Imported here because the search alone does not require PyTorch.
            from agents.networks.devices import resolve_device

            resolve_device(settings["device"])
        return {
            "use_search": bool(settings["use_search"]),
            "use_agents": bool(settings["use_agents"]),
            "effort": validate_effort(settings["effort"]),
            "seed": validate_int(settings["seed"], "seed", 0),
            "device": str(settings["device"]),
        }


answers = _BuiltinSolver()
"""The built-in solver for ``o2arc_gym.score``: ``solutions``, returning only the grids."""


def _check_proposers(use_search: bool, use_agents: bool) -> None:
    if not use_search and not use_agents:
        raise ValueError("use_search and use_agents are both False; set at least one to True")
