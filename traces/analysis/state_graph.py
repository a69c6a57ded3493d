"""The state graph of a set of traces, and the weighted reward of the paper's Appendix E.1."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from o2arc_gym.grids import EMPTY, Grid, unpad
from traces.columns import SupportsToEpisode
from traces.dataset import Dataset
from traces.episode import Episode

type Node = bytes
"""A grid, as ``StateGraph.encode_grid`` encodes it."""

_MIN_VISIT_FRACTION = 0.5
_DISTANCE_BONUSES = (0.5, 0.25)  # for the grids one and two edges before the answer
_FAILURE_DIVISOR = 2


@dataclass
class StateGraph:
    """The grids that the episodes of one puzzle visited.

    Attributes:
        input: The episodes' initial grid.
        target: The puzzle's target, or None if it is withheld.
        paths: For each episode, its T + 1 nodes: one before each action, and one after the last.
        solved: For each episode, whether it succeeded.
    """

    input: Grid
    target: Grid | None
    paths: list[list[Node]] = field(default_factory=list)
    solved: list[bool] = field(default_factory=list)

    def encode_grid(self, grid: Grid) -> Node:
        """Return the cells of ``grid``, then ``EMPTY`` and its height unless it is input-shaped."""
        if grid.shape == self.input.shape:
            return grid.tobytes()
        return grid.tobytes() + bytes([EMPTY, len(grid)])

    def decode_node(self, node: Node) -> Grid:
        """Decode ``node`` into a read-only (H, W) uint8 grid."""
        cells, _, suffix = node.partition(bytes([EMPTY]))
        height = suffix[0] if suffix else len(self.input)
        return np.frombuffer(cells, np.uint8).reshape(height, -1)

    @property
    def edges(self) -> Counter[tuple[Node, Node]]:
        """The count of each (source, destination) transition, excluding self-loops."""
        return Counter(
            (source, destination)
            for path in self.paths
            for source, destination in pairwise(path)
            if source != destination
        )

    @property
    def weights(self) -> dict[Node, float]:
        """The weight of each rewarded node, excluding the input and the answer.

        If at least half of the successful episodes visit a node, its weight is that fraction. A
        node one or two edges before the answer gets an additional 0.5 or 0.25.
        """
        weights: dict[Node, float] = defaultdict(float)
        solved_paths = [
            path for path, is_solved in zip(self.paths, self.solved, strict=True) if is_solved
        ]
        visit_counts = Counter(node for path in solved_paths for node in dict.fromkeys(path))
        for node, visit_count in visit_counts.items():
            if visit_count >= _MIN_VISIT_FRACTION * len(solved_paths):
                weights[node] += visit_count / len(solved_paths)

        # Using `target` here would leak answers that no reward reveals.
        answer_nodes = {path[-1] for path in solved_paths}
        edges = self.edges
        frontier = answer_nodes
        visited = set(answer_nodes)
        for bonus in _DISTANCE_BONUSES:
            frontier = {source for source, destination in edges if destination in frontier}
            frontier -= visited
            visited |= frontier
            for node in frontier:
                weights[node] += bonus
        endpoints = {self.encode_grid(self.input), *answer_nodes}
        return {node: weight for node, weight in weights.items() if node not in endpoints}

    def compute_rewards(self) -> Iterator[list[float]]:
        """Compute the weighted rewards: a node's weight at its first visit, and 1 for success.

        An episode's rewards are divided by the sum of its weights plus 1, so those of a success
        sum to 1. Those of a failure are also halved, so that they sum to less than 0.5.

        Yields:
            For each of ``paths``, one reward for each action.
        """
        weights = self.weights
        for path, is_solved in zip(self.paths, self.solved, strict=True):
            unvisited_weights = {node: weights[node] for node in path if node in weights}
            rewards = [unvisited_weights.pop(node, 0.0) for node in path[1:]]
            divisor = sum(rewards) + 1
            if is_solved:
                rewards[-1] += 1
            else:
                divisor *= _FAILURE_DIVISOR
            yield [reward / divisor for reward in rewards]

    def _repr_png_(self) -> bytes:
        from o2arc_gym.render.pictures import encode_png
        from traces.analysis.graph_picture import render_state_graph

        return encode_png(render_state_graph(self))


class _PuzzleGroup(NamedTuple):
    """One puzzle's graph, and the dataset index of each of its paths."""

    graph: StateGraph
    episode_indices: list[int]


def _group_by_puzzle(data: Dataset) -> list[_PuzzleGroup]:
    """Build a graph for each distinct combination of task, input and initial grid."""
    groups: dict[Hashable, _PuzzleGroup] = {}
    for block in data.replay_in_blocks():
        grids_by_episode = np.split(block.observations["grid"], np.cumsum(block.lengths + 1)[:-1])
        for index, padded_grids in zip(block.indices.tolist(), grids_by_episode, strict=True):
            puzzle = data.get_puzzle(index)
            grids = [unpad(grid) for grid in padded_grids] if puzzle.resizable else padded_grids
            input_key = (puzzle.input.shape, puzzle.input.tobytes())
            initial_key = (grids[0].shape, grids[0].tobytes())
            key = (puzzle.task_id, input_key, initial_key)
            if key not in groups:
                groups[key] = _PuzzleGroup(StateGraph(grids[0].copy(), puzzle.target), [])
            graph, episode_indices = groups[key]
            is_solved = bool(data.successes[index])
            if is_solved:
                graph.target = puzzle.target
            graph.paths.append([graph.encode_grid(grid) for grid in grids])
            graph.solved.append(is_solved)
            episode_indices.append(index)
    return list(groups.values())


def state_graphs(episodes: Iterable[Episode | SupportsToEpisode]) -> list[StateGraph]:
    """Build one state graph for each distinct puzzle.

    Args:
        episodes: A dataset, episodes or logs.

    Returns:
        The graphs, in descending order of their number of episodes.
    """
    graphs = [group.graph for group in _group_by_puzzle(Dataset(episodes))]
    return sorted(graphs, key=lambda graph: -len(graph.paths))


def compute_weighted_rewards(data: Dataset) -> NDArray[np.float64]:
    """Return ``StateGraph.compute_rewards`` for ``data``, concatenated in episode order."""
    rewards = np.zeros(data.lengths.sum())
    for graph, episode_indices in _group_by_puzzle(data):
        for index, episode_rewards in zip(episode_indices, graph.compute_rewards(), strict=True):
            first_step = data.first_steps[index]
            rewards[first_step : first_step + len(episode_rewards)] = episode_rewards
    return rewards
