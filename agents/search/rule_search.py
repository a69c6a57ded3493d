"""The outer loop of the search: rank the canvases, and learn decision lists on them in turn."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from agents.search.canvases import Canvas, build_canvases, estimate_residual_bits
from agents.search.decision_lists import ERROR_COST, INEXACT_COST, DecisionListLearner
from agents.search.input_features import add_input_features
from agents.search.patches import INPUT_NAME, Patch, build_crop_patches, build_summary_patches
from agents.search.scene import Scene, build_background_swap
from agents.search.tables import FeatureTable, split_cells
from o2arc_gym.grids import EMPTY, Grid, find_most_frequent_color, get_grid_shape

# One unit of work is about a nanosecond on one core.
_TABLE_WORK_PER_GRID = 25e6
_TABLE_WORK_PER_CELL = 50e3
_CANVAS_WORK = 100e3
_LEARNER_WORK = 20e6
_LEARNER_WORK_PER_CELL = 5e3

_MAX_CANDIDATES = 100
_MAX_ALTERNATIVES = 150
_STAGE_COST = 6.0  # bits for using a source, or the output of a decision list, as a canvas
_PRUNING_MARGIN = 3.0  # a canvas is skipped if its cost exceeds the best rule's by this many bits

type _GridsKey = tuple[tuple[tuple[int, ...], bytes], ...]


class Rule(NamedTuple):
    """A canvas followed by one or more decision lists, and its predictions.

    Attributes:
        description: The rule as text.
        cost: Its description length in bits, without the cost of errors.
        error_count: The number of target cells that it predicts incorrectly.
        grids: Its output for each input.
    """

    description: str
    cost: float
    error_count: int
    grids: list[Grid]

    @property
    def total_cost(self) -> float:
        """The description length in bits, including the cost of errors."""
        if self.error_count == 0:
            return self.cost
        return self.cost + ERROR_COST * self.error_count + INEXACT_COST


class Search:
    """Finds rules for a fixed list of inputs, and caches their features between calls.

    Args:
        inputs: The (H, W) input grids of the demonstrations and of the test pairs.
    """

    def __init__(self, inputs: Sequence[Grid]) -> None:
        background_costs = _propose_backgrounds(inputs)
        min_cost = min(background_costs.values())
        self._views = [
            _BackgroundView(inputs, backgrounds, cost - min_cost)
            for backgrounds, cost in background_costs.items()
        ]

    @property
    def work(self) -> float:
        """The work of all calls so far, in units of about a nanosecond."""
        return sum(view.work for view in self._views)

    def find_rules(self, targets: Mapping[int, Grid], budget: float) -> list[Rule]:
        """Fit rules to the known outputs.

        Args:
            targets: At least one output grid, by the index of its input.
            budget: The search starts no further canvas after this call has added this much to
                ``work``. It always fits at least one.

        Returns:
            At least one rule, in order of increasing ``total_cost``.
        """
        work_limit = self.work + budget
        queue = [candidate for view in self._views for candidate in _rank_canvases(view, targets)]
        queue.sort(key=attrgetter("estimated_cost"))
        rules: list[Rule] = []
        while queue and not (rules and self.work > work_limit):
            candidate = queue.pop(0)
            best_cost = min((rule.total_cost for rule in rules), default=np.inf)
            if candidate.canvas.cost + candidate.view.cost >= best_cost + _PRUNING_MARGIN:
                continue
            learner_budget = max(work_limit - self.work, budget / 4) / 2
            new_rules = _fit_rules(candidate, targets, learner_budget)
            rules += new_rules
            best_rule = min(new_rules, key=attrgetter("total_cost"))
            if best_rule.error_count and best_rule.total_cost < best_cost:
                next_stage = _build_next_stage(candidate, best_rule)
                if _build_key(next_stage.canvas.grids) != _build_key(candidate.canvas.grids):
                    queue.insert(len(self._views) - 1, next_stage)
        return sorted(rules, key=attrgetter("total_cost"))


class _BackgroundView:
    """The inputs under one choice of background colours, with a cache of feature tables.

    All grids in a view have their background swapped with colour 0.
    """

    def __init__(self, inputs: Sequence[Grid], backgrounds: Sequence[int], cost: float) -> None:
        self.backgrounds = backgrounds
        self.cost = cost
        self.work = 0.0
        self.inputs = self.swap_backgrounds(inputs)
        self.scenes = list(map(Scene, self.inputs, backgrounds, strict=True))
        self.summaries = build_summary_patches(self.scenes)
        self._tables: dict[_GridsKey, FeatureTable] = {}

    @cached_property
    def crops(self) -> list[Patch]:
        """The crop patches of the inputs."""
        return build_crop_patches(self.scenes, self.get_table(self.inputs))

    @cached_property
    def source_canvases(self) -> list[Canvas]:
        """Each source of the inputs as a canvas, except the inputs themselves."""
        shapes = [get_grid_shape(grid) for grid in self.inputs]
        tile_shapes = np.array(shapes)
        canvases = [
            Canvas(name, cost + _STAGE_COST, split_cells(values, shapes), tile_shapes)
            for name, cost, values in zip(*self.get_table(self.inputs).sources, strict=True)
        ]
        return canvases[1:]

    def swap_backgrounds(self, grids: Sequence[Grid]) -> list[Grid]:
        """Convert ``grids``, one per input, to this view's colours, or back from them."""
        return [
            build_background_swap(background)[grid]
            for background, grid in zip(self.backgrounds, grids, strict=True)
        ]

    def convert_targets(self, targets: Mapping[int, Grid]) -> dict[int, Grid]:
        """Convert ``targets``, which are keyed by input index, to this view's colours."""
        return {
            index: build_background_swap(self.backgrounds[index])[target]
            for index, target in targets.items()
        }

    def get_table(self, grids: list[Grid]) -> FeatureTable:
        """Return the feature table of ``grids``. A cache miss builds it and adds to ``work``."""
        key = _build_key(grids)
        if key not in self._tables:
            if key == _build_key(self.inputs):
                scenes = self.scenes
            else:
                scenes = list(map(Scene, grids, self.backgrounds, strict=True))
            self._tables[key] = FeatureTable.from_scenes(scenes)
            self.work += sum(
                _TABLE_WORK_PER_GRID + _TABLE_WORK_PER_CELL * grid.size for grid in grids
            )
        return self._tables[key]


class _Candidate(NamedTuple):
    """An entry of the search queue.

    Attributes:
        estimated_cost: The priority in bits; the lowest is first.
        view: The choice of backgrounds.
        canvas: The canvas to recolour.
        alternatives: Canvases of the same shapes, which are available as sources.
    """

    estimated_cost: float
    view: _BackgroundView
    canvas: Canvas
    alternatives: list[Canvas]


def _propose_backgrounds(inputs: Sequence[Grid]) -> dict[tuple[int, ...], float]:
    """Return the cost in bits of each distinct assignment of a background to each input.

    The options are black, each input's most frequent colour, and the most frequent colour overall.
    """
    input_modes = [int(find_most_frequent_color(grid)) for grid in inputs]
    overall_mode = int(find_most_frequent_color(np.concatenate(inputs, None)[None]))
    all_have_black = all((grid == 0).any() for grid in inputs)
    costs = {(0,) * len(inputs): 0.0 if all_have_black else 3.0}
    costs.setdefault(tuple(input_modes), 1.0)
    if 2 * input_modes.count(overall_mode) > len(inputs):
        costs.setdefault((overall_mode,) * len(inputs), 2.0)
    return costs


def _rank_canvases(view: _BackgroundView, targets: Mapping[int, Grid]) -> list[_Candidate]:
    """Return the view's distinct canvases with the lowest estimated cost, in increasing order."""
    targets = view.convert_targets(targets)
    keeps_shape = all(view.inputs[index].shape == grid.shape for index, grid in targets.items())
    summaries = view.summaries[:2] if keeps_shape else view.summaries
    crops = [] if keeps_shape else view.crops
    input_shapes = tuple(grid.shape for grid in view.inputs)
    candidates = []
    for shapes, canvases in build_canvases(summaries, crops, view.scenes, targets).items():
        # Of canvases with equal grids, the last is kept, which in this order is the cheapest.
        by_decreasing_cost = sorted(canvases, key=attrgetter("cost"), reverse=True)
        distinct = list({_build_key(item.grids): item for item in by_decreasing_cost}.values())
        options = distinct
        if keeps_shape and shapes == input_shapes:
            options = distinct + view.source_canvases
        view.work += _CANVAS_WORK * (len(canvases) + len(options))
        estimates = [_estimate_cost(canvas, targets) for canvas in options]
        order = np.argsort(estimates[: len(distinct)], kind="stable")
        alternatives = [distinct[index] for index in order[:_MAX_ALTERNATIVES]]
        for estimate, canvas in zip(estimates, options, strict=True):
            candidates.append(_Candidate(estimate + view.cost, view, canvas, alternatives))
    candidates.sort(key=attrgetter("estimated_cost"))
    candidates_by_grids: dict[_GridsKey, _Candidate] = {}
    for candidate in candidates[:_MAX_CANDIDATES]:
        candidates_by_grids.setdefault(_build_key(candidate.canvas.grids), candidate)
    return list(candidates_by_grids.values())


def _estimate_cost(canvas: Canvas, targets: Mapping[int, Grid]) -> float:
    """Estimate the total cost of a rule on ``canvas``; 0 for the input, so that it is first."""
    if canvas.cost == 0:
        return 0.0
    return canvas.cost + estimate_residual_bits(canvas.grids, targets)


def _fit_rules(candidate: _Candidate, targets: Mapping[int, Grid], budget: float) -> list[Rule]:
    """Learn decision lists on the candidate's canvas, and add the work to its view."""
    view = candidate.view
    canvas = candidate.canvas
    targets = view.convert_targets(targets)
    shapes = [get_grid_shape(grid) for grid in canvas.grids]
    target_grids = [
        targets.get(index, np.full(shape, EMPTY, np.uint8)) for index, shape in enumerate(shapes)
    ]
    target_cells = np.concatenate(target_grids, None)
    table = view.get_table(canvas.grids)
    table = add_input_features(table, canvas, candidate.alternatives, view.scenes)
    learner = DecisionListLearner(table, target_cells)
    beam_results = learner.run_beam_search(budget)
    decision_lists = set(beam_results)
    for clauses in beam_results:
        if learner.count_errors(clauses) == 0:
            decision_lists |= learner.find_variants(clauses)
            break
    view.work += learner.work + _LEARNER_WORK + _LEARNER_WORK_PER_CELL * len(target_cells)
    prefix = "" if canvas.name == INPUT_NAME else f"{canvas.name}; then "
    return [
        Rule(
            description=prefix + learner.format_clauses(clauses),
            cost=view.cost + canvas.cost + learner.compute_cost(clauses),
            error_count=learner.count_errors(clauses),
            grids=view.swap_backgrounds(split_cells(learner.predict_colors(clauses), shapes)),
        )
        for clauses in sorted(decision_lists)
    ]


def _build_next_stage(candidate: _Candidate, rule: Rule) -> _Candidate:
    """Return a candidate whose canvas is the output of ``rule``, for another decision list."""
    previous = candidate.canvas
    cost = rule.cost + _STAGE_COST - candidate.view.cost
    grids = candidate.view.swap_backgrounds(rule.grids)
    alternatives = [
        alternative._replace(cost=alternative.cost + cost - previous.cost)
        for alternative in (previous._replace(name="the canvas before"), *candidate.alternatives)
    ]
    canvas = Canvas(rule.description, cost, grids, previous.tile_shapes)
    return candidate._replace(canvas=canvas, alternatives=alternatives)


def _build_key(grids: Sequence[Grid]) -> _GridsKey:
    return tuple((grid.shape, grid.tobytes()) for grid in grids)
