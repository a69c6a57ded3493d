"""Unit tests of the search's tables, canvases and learner. Features: test_search_features.py."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from helpers import assert_same, parse_grid_text
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from agents.search import Rule, Search
from agents.search.canvases import Canvas, build_canvases, estimate_residual_bits
from agents.search.conjunctions import NOT_FOUND, count_uncovered_cells, find_best_conjunction
from agents.search.decision_lists import CLAUSE_COST, Clause, DecisionListLearner
from agents.search.features import Feature
from agents.search.input_features import add_input_features
from agents.search.output_shapes import BASIC_RULE_COUNT, predict_output_shapes
from agents.search.patches import build_crop_patches, build_summary_patches
from agents.search.scene import Scene
from agents.search.tables import (
    ALWAYS_TRUE,
    FeatureMatrix,
    FeatureTable,
    build_comparison_predicates,
    merge_features,
    pack_bits,
    split_cells,
    stack_features,
    unpack_bits,
)
from o2arc_gym.grids import EMPTY

SEEDS = st.integers(0, 10_000)


def build_scenes(*texts):
    return [Scene(parse_grid_text(text), 0) for text in texts]


def find_by_name(records, name):
    return next(record for record in records if record.name == name)


def build_table(sources, masks):
    """Build a table from rows of colours and of flags, each with a cost equal to its index."""

    def build_matrix(prefix, values):
        names = [f"{prefix}{index}" for index in range(len(values))]
        return FeatureMatrix(names, np.arange(len(values), dtype=float), values)

    return FeatureTable(build_matrix("source", sources), build_matrix("mask", pack_bits(masks)))


@given(arrays(bool, st.tuples(st.integers(1, 3), st.integers(1, 130))))
def test_bit_packing_round_trips_with_zero_padding(masks):
    bitsets = pack_bits(masks)
    assert_same(unpack_bits(bitsets, masks.shape[1]), masks)
    assert np.bitwise_count(bitsets).sum() == masks.sum()


def test_stack_features_broadcasts_values_and_split_cells_inverts_it():
    shapes = [(1, 2), (2, 2)]
    features = [[Feature("color", 1, 7)], [Feature("color", 1, parse_grid_text("12"))]]
    matrix = stack_features(features, shapes, np.uint8)
    assert_same(matrix.values, parse_grid_text("771212"))
    assert_same(
        split_cells(matrix.values[0], shapes), [parse_grid_text("77"), parse_grid_text("12/12")]
    )


def test_merge_features_keeps_the_first_cheapest_of_duplicate_rows():
    first = FeatureMatrix(["a", "b"], np.array([3.0, 2.0]), parse_grid_text("11/22"))
    second = FeatureMatrix(["c", "d"], np.array([1.0, 2.0]), parse_grid_text("11/22"))
    merged = merge_features(first, second)
    assert merged.names == ["c", "b"]
    assert_same(merged.values, parse_grid_text("11/22"))


def test_attributes_are_compared_only_with_values_in_several_grids():
    attributes = FeatureMatrix(["size"], np.array([5.0]), np.array([[2, 3, -1, 2, 4, -1]]))
    predicates = build_comparison_predicates(attributes, [(1, 3), (1, 3)])
    assert predicates.names == ["always", "size is 2", "size is over 2"]
    assert_same(predicates.values, parse_grid_text("111111/1..1../.1..1.") > 0)


def test_table_starts_with_the_input_and_the_constant_predicate():
    table = FeatureTable.from_scenes(build_scenes("12/.3", "4.5"))
    assert_same(table.sources.values[:2], parse_grid_text("12.34.5/......."))
    assert unpack_bits(table.predicates.values[ALWAYS_TRUE], 7).all()
    for matrix in table:
        assert (np.diff(matrix.costs) >= 0).all()
        assert len(np.unique(matrix.values, axis=0)) == len(matrix.names)


def test_input_features_add_other_canvases_input_colors_and_negations():
    input_scenes = build_scenes("7.7", "8.8")
    tile_shapes = np.array([(1, 3), (1, 3)])
    canvas = Canvas("canvas", 5, [parse_grid_text("1."), parse_grid_text(".1")], tile_shapes)
    alternative = Canvas("other", 6, [parse_grid_text("23"), parse_grid_text("45")], tile_shapes)
    original = FeatureTable.from_scenes(build_scenes("1.", ".1"))
    sources, predicates = add_input_features(original, canvas, [alternative], input_scenes)
    colors_by_name = dict(zip(sources.names, sources.values.tolist(), strict=True))
    assert colors_by_name["other"] == [2, 3, 4, 5]
    assert colors_by_name["the commonest colour of the input"] == [7, 7, 8, 8]
    masks = unpack_bits(predicates.values, 4)
    assert set(map(tuple, masks)) == set(map(tuple, ~masks))


@pytest.mark.parametrize(
    ("name", "input", "expected"),
    [
        ("the drawing", "..../.12./....", "12"),
        ("the input without repeats", "112/112/334", "12/34"),
        ("the input without empty lines", "1.2/.../3.4", "12/34"),
        ("the unit that repeats", "12121/34343/12121", "12/34"),
        ("each panel's main colour", "1.5.2/55555/3354.", "12/34"),
        ("the colours, by count", "122333", "3/2/1"),
        ("a bar for each colour", "122", "21/2."),
    ],
)
def test_summary_patch_matches_the_expected_grid(name, input, expected):
    patch = find_by_name(build_summary_patches(build_scenes(input)), name)
    (variant,) = patch.generate_variants()
    assert_same(variant.grids, [parse_grid_text(expected)])
    assert_same(patch.shapes, [parse_grid_text(expected).shape])


def test_crop_patches_include_the_interior_of_a_border():
    scenes = build_scenes("888./818./888./...2", "..3../8888./8458./8888.")
    patches = build_crop_patches(scenes, FeatureTable.from_scenes(scenes))
    crops = [next(iter(patch.generate_variants())).grids for patch in patches]
    assert [[[1]], [[4, 5]]] in [[cells.tolist() for cells in crop] for crop in crops]
    for patch, crop in zip(patches, crops, strict=True):
        assert_same(patch.shapes, [cells.shape for cells in crop])


@pytest.mark.parametrize(
    ("target_shapes", "expected_shape", "is_basic"),
    [
        ([(2, 6), (4, 10)], (6, 8), True),
        ([(3, 1), (5, 2)], (4, 3), True),
        ([(7, 7), (7, 7)], (7, 7), False),
    ],
    ids=["scaling", "transpose", "constant"],
)
def test_cheapest_shape_rule_generalizes_to_the_test_input(target_shapes, expected_shape, is_basic):
    scenes = [Scene(np.ones(shape, np.uint8), 0) for shape in [(1, 3), (2, 5), (3, 4)]]
    patches = build_summary_patches(scenes)[:1]
    targets = {index: np.zeros(shape, np.uint8) for index, shape in enumerate(target_shapes)}
    counts = np.zeros((0, 3), int)
    predictions = predict_output_shapes(patches, counts, targets)
    cheapest = min(predictions, key=lambda prediction: prediction.cost)
    assert cheapest.shapes == (*target_shapes, expected_shape)
    assert any(predict_output_shapes(patches, counts, targets, BASIC_RULE_COUNT)) == is_basic


@pytest.mark.parametrize(
    ("name", "input", "expected"),
    [
        ("the input", "12/34", "1212/3434"),
        ("the input, scaled", "12/34", "1122/3344"),
        ("the input, in mirrored tiles", "12/34", "1221/3443"),
        ("the input, shrunk", "1.../...2", "1./.2"),
        ("the input, block 2", "12534/..5..", "34/.."),
        ("the input, where one block alone is coloured", "11../2.2.", "11/.."),
    ],
)
def test_canvas_layout_matches_the_expected_grid(name, input, expected):
    scenes = build_scenes(input)
    target = parse_grid_text(expected)
    canvases = build_canvases(build_summary_patches(scenes)[:2], [], scenes, {0: target})
    assert_same(find_by_name(canvases[target.shape,], name).grids, [target])


def test_inconsistent_target_shapes_fall_back_to_the_last_shape():
    scenes = build_scenes("1", "1", "1")
    canvases = build_canvases(
        build_summary_patches(scenes),
        [],
        scenes,
        {0: parse_grid_text("1"), 1: parse_grid_text("11")},
    )
    assert list(canvases) == [((1, 1), (1, 2), (1, 2))]


def test_residual_bits_are_conditional_entropy_plus_color_changes():
    canvas = [parse_grid_text("1122")]
    assert estimate_residual_bits(canvas, {0: parse_grid_text("1122")}) == 0
    assert estimate_residual_bits(canvas, {0: parse_grid_text("3322")}) == 4
    assert estimate_residual_bits(canvas, {0: parse_grid_text("1322")}) == 2 + 4


@given(SEEDS)
def test_count_uncovered_cells_matches_boolean_arithmetic(seed):
    masks = np.random.default_rng(seed).random((5, 150)) < 0.5
    counts = count_uncovered_cells(pack_bits(masks), pack_bits(masks[0]))
    assert_same(counts, (masks[0] & ~masks).sum(1))


@given(SEEDS)
def test_best_conjunction_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    masks = rng.random((12, 100)) < 0.5
    masks[ALWAYS_TRUE] = True
    costs = np.arange(len(masks), dtype=float)
    negatives = rng.random(100) < 0.08
    negatives[0] = True
    positives = ~negatives
    gains = {}
    for first, second in combinations_with_replacement(range(len(masks)), 2):
        covered = masks[first] & masks[second]
        if not covered[negatives].any():
            gains[first, second] = 4.0 * covered.sum() - costs[first] - costs[second]
    predicates = np.ascontiguousarray(pack_bits(masks).T)
    first, second, gain, _ = find_best_conjunction(
        predicates, costs, pack_bits(positives), pack_bits(negatives), 4.0, 0.0
    )
    assert gain == max([0, *gains.values()])
    if gain:
        assert gains[min(first, second), max(first, second)] == gain
    else:
        assert first == second == NOT_FOUND


def test_first_matching_clause_determines_each_color():
    table = build_table(parse_grid_text("1111/2222/3333"), parse_grid_text("1111/11../.11.") > 0)
    learner = DecisionListLearner(table, np.array([2, 2, 1, EMPTY], np.uint8))
    clauses = (Clause(1, 1), Clause(2, 2), Clause(0))
    assert learner.predict_colors(clauses).tolist() == [2, 2, 3, 1]
    assert learner.count_errors(clauses) == 1
    assert learner.compute_cost(clauses) == 2 * CLAUSE_COST + (1 + 1) + (2 + 2)
    expected_text = "where mask1: source1; where mask2: source2; else: source0"
    assert learner.format_clauses(clauses) == expected_text


@given(SEEDS)
def test_beam_search_recovers_a_random_conjunction_on_unlabeled_cells(seed):
    rng = np.random.default_rng(seed)
    sources = rng.integers(10, size=(6, 400), dtype=np.uint8)
    masks = rng.random((10, 400)) < 0.5
    masks[ALWAYS_TRUE] = True
    first, second = 1 + rng.choice(9, 2, replace=False)
    expected = np.where(masks[first] & masks[second], sources[rng.integers(1, 6)], sources[0])
    targets = expected.copy()
    targets[300:] = EMPTY
    learner = DecisionListLearner(build_table(sources, masks), targets)
    best = learner.run_beam_search(max_work=1e9)[0]
    assert len(best) == 2
    assert_same(learner.predict_colors(best), expected)


def test_variants_agree_on_labeled_cells_and_differ_on_unlabeled_cells():
    table = build_table(parse_grid_text("111/222/223"), parse_grid_text("111/1../1.1/11.") > 0)
    learner = DecisionListLearner(table, np.array([2, 1, EMPTY], np.uint8))
    variants = learner.find_variants((Clause(1, ALWAYS_TRUE, 1), Clause(0)))
    assert {tuple(learner.predict_colors(clauses)) for clauses in variants} == {
        (2, 1, 1),
        (2, 1, 2),
    }
    assert (Clause(2, ALWAYS_TRUE, 1), Clause(0)) in variants


def test_rule_total_cost_adds_error_costs_only_if_there_are_errors():
    assert Rule("rule", 10.0, 0, []).total_cost == 10
    assert Rule("rule", 10.0, 2, []).total_cost == 10 + 2 * 4 + 12


def test_search_ranks_the_shortest_exact_rule_first():
    search = Search(
        [parse_grid_text("12./.34"), parse_grid_text("5.6/78."), parse_grid_text(".19/2..")]
    )
    rules = search.find_rules(
        {0: parse_grid_text(".21/43."), 1: parse_grid_text("6.5/.87")}, budget=1e8
    )
    assert (rules[0].description, rules[0].cost, rules[0].error_count) == ("reflecty", 4, 0)
    assert_same(rules[0].grids[-1], parse_grid_text("91./..2"))
    total_costs = [rule.total_cost for rule in rules]
    assert total_costs == sorted(total_costs)


def test_search_reuses_cached_tables_between_calls():
    search = Search([parse_grid_text("12./.34"), parse_grid_text("5.6/78.")])
    targets = {0: parse_grid_text(".21/43.")}
    first_rules = search.find_rules(targets, budget=1)
    first_work = search.work
    assert search.find_rules(targets, budget=1)[0].description == first_rules[0].description
    assert search.work - first_work < first_work
