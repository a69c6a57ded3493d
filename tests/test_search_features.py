"""Unit tests of the search's grid operations, segmentations, sources and predicates."""

import numpy as np
import pytest
from helpers import assert_same, generate_grids, parse_grid_text
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.search.completion import generate_completion_sources
from agents.search.grid_ops import (
    DIRECTIONS,
    cast_ray,
    compute_edge_distances,
    count_colors_by_label,
    factorize_keys,
    find_bounding_box,
    find_dominant_color,
    find_rarest_color,
    overlay_grids,
    shift_grid,
)
from agents.search.pooling import generate_pooled_sources
from agents.search.predicates import UNDEFINED, generate_attributes, generate_predicates
from agents.search.relations import generate_relation_predicates
from agents.search.scene import Scene, build_background_swap
from agents.search.segmentation import build_segmentations, find_dividers
from agents.search.sliding import generate_sliding_sources
from agents.search.sources import generate_sources
from o2arc_gym.symmetry import Symmetry

OFFSETS = st.integers(-8, 8)


def evaluate_feature(generate_features, name, text):
    """Return the values of the feature ``name`` on the grid ``text``, broadcast to its shape."""
    scene = Scene(parse_grid_text(text), 0)
    values = next(feature.values for feature in generate_features(scene) if feature.name == name)
    return np.broadcast_to(values, scene.grid.shape)


@given(generate_grids(), OFFSETS, OFFSETS)
def test_shift_grid_matches_a_slice_of_the_padded_grid(cells, row_offset, col_offset):
    height, width = cells.shape
    expected = np.pad(cells, 8)[8 + row_offset :, 8 + col_offset :][:height, :width]
    assert_same(shift_grid(cells, row_offset, col_offset), expected)


@given(generate_grids(), st.sampled_from(list(DIRECTIONS.values())))
def test_cast_ray_finds_the_nearest_foreground_color(cells, direction):
    expected = np.zeros_like(cells)
    for distance in range(max(cells.shape), 0, -1):
        colors = shift_grid(cells, direction[0] * distance, direction[1] * distance)
        expected[colors > 0] = colors[colors > 0]
    assert_same(cast_ray(cells, direction), expected)


def test_overlay_grids_prefers_the_first_nonzero_color():
    assert_same(
        overlay_grids(parse_grid_text("1..."), parse_grid_text("22.."), parse_grid_text("333.")),
        parse_grid_text("123."),
    )


def test_bounding_box_is_tight_or_the_whole_grid_for_an_empty_mask():
    assert find_bounding_box(parse_grid_text("..../.1../..1.") > 0) == (slice(1, 3), slice(1, 3))
    assert find_bounding_box(parse_grid_text(".../...") > 0) == (slice(0, 2), slice(0, 3))


def test_edge_distances_increase_towards_the_center():
    assert_same(compute_edge_distances((3, 4)), parse_grid_text("..../.11./...."))


def test_factorize_keys_gives_equal_labels_only_to_equal_combinations():
    assert factorize_keys(np.array([5, 5, 9, 5]), np.array([1, 2, 1, 1])).tolist() == [0, 1, 2, 0]


def test_dominant_and_rarest_colors_ignore_the_background():
    labels = np.repeat([[0], [1], [2]], 6, axis=1)
    histograms = count_colors_by_label(labels, parse_grid_text("...332/....../..4477"))
    assert find_dominant_color(histograms).tolist() == [3, 0, 4]
    assert find_rarest_color(histograms).tolist() == [2, 0, 4]


def test_segmentations_differ_in_connectivity_and_color():
    segmentations = build_segmentations(parse_grid_text("12../2.../..3./...3"))
    kinds = ("object", "loose object", "shape", "loose shape", "colour")
    assert [segmentations[kind].is_valid.sum() for kind in kinds] == [5, 3, 3, 2, 3]


def test_segment_measurements_match_a_ring_and_a_bar():
    objects = build_segmentations(parse_grid_text("111.2/1.1.2/111.."))["object"]
    expected = {"size": [8, 2], "height": [3, 2], "width": [3, 1], "number of holes": [1, 0]}
    assert {name: objects.measurements[name][1:].tolist() for name in expected} == expected
    assert objects.get_bounding_box(2) == (slice(0, 2), slice(4, 5))
    assert objects.find_max_label(-objects.size) == 2


@settings(max_examples=15)
@given(generate_grids(), st.sampled_from(Symmetry))
def test_shape_hash_under_a_symmetry_equals_the_hash_of_the_transformed_shape(cells, symmetry):
    shapes = build_segmentations(cells)["shape"]
    transformed = build_segmentations(symmetry.apply_to_grid(cells))["shape"]
    assert sorted(shapes.shape_hashes[symmetry, 1:]) == sorted(transformed.shape_hashes[0, 1:])


def test_dividers_must_separate_at_least_two_panels():
    rows, cols = find_dividers(parse_grid_text("15./555/.52"))
    assert rows.tolist() == cols.tolist() == [False, True, False]
    rows, cols = find_dividers(parse_grid_text("555/1.2/.3."))
    assert not rows.any()
    assert not cols.any()


@pytest.mark.parametrize("background", [0, 4])
def test_background_swap_is_an_involution(background):
    color_map = build_background_swap(background)
    assert color_map[background] == 0
    assert_same(color_map[color_map], np.arange(10))


def test_scene_reports_color_roles_and_counts():
    scene = Scene(parse_grid_text("3.111/....1/2.2.2"), 0)
    expected_roles = {
        "the commonest colour": 1,
        "the second commonest colour": 2,
        "the rarest colour": 3,
        "the colour of most objects": 2,
        "the first colour": 3,
        "the last colour": 2,
    }
    assert expected_roles.items() <= scene.color_roles.items()
    assert {"coloured cells": 8, "colours": 3, "objects": 5}.items() <= scene.counts.items()


@pytest.mark.parametrize(
    ("generate_features", "name", "input", "expected"),
    [
        (generate_sources, "reflecty", "12./..3", ".21/3.."),
        (generate_sources, "reflectx of each loose shape", "1..3/2..4/....", "2..4/1..3/...."),
        (generate_sources, "the cell at (0, 1)", "123", "23."),
        (generate_sources, "the cell at (0, 1), wrapping", "123", "231"),
        (generate_sources, "moved to the bottom, right", "12./.../...", ".../.../.12"),
        (generate_sources, "the nearest colour", "1....2", "111222"),
        (generate_sources, "the colour at both ends of its row", "1..1.2", ".11..."),
        (generate_sources, "cells fallen to the bottom", "12/3./..", "../1./32"),
        (generate_sources, "each loose object's bounds, filled", "1../11.", "11./11."),
        (generate_pooled_sources, "the main colour of its row", "112./3...", "1111/3333"),
        (generate_pooled_sources, "the other colour of its shape", "112.3", "221.."),
        (generate_pooled_sources, "the rarest colour of the 3x3 around it", "112..", "1212."),
        (generate_sliding_sources, "objects slid below", "11/../.2", "../11/.2"),
        (generate_sliding_sources, "objects slid to the largest", "1..22..3", "..1223.."),
        (generate_sliding_sources, "objects slid to colour 1", "1..22..3", "1223...."),
        (generate_completion_sources, "completed by shifts", "1212....", "12121212"),
        (generate_completion_sources, "completed by reflecty", "123432.", "1234321"),
        (generate_completion_sources, "what colour 5 hides", "123123153123", "123123123123"),
        (
            generate_completion_sources,
            "copies of the main shape, where they fit",
            "123...2..",
            ".....123.",
        ),
    ],
)
def test_source_matches_the_expected_grid(generate_features, name, input, expected):
    assert_same(evaluate_feature(generate_features, name, input), parse_grid_text(expected))


@pytest.mark.parametrize(
    ("generate_features", "name", "input", "expected"),
    [
        (generate_relation_predicates, "colour 2 is just left", ".2..", "..1."),
        (generate_relation_predicates, "colour 2 is straight left", ".23.", "..11"),
        (generate_relation_predicates, "the next colour left is colour 2", ".23.", "..1."),
        (generate_relation_predicates, "it is enclosed by colour 2", ".2./2.2/.2.", ".../.1./..."),
        (generate_relation_predicates, "it is enclosed by colour 2", ".2./2.3/.2.", ".../.../..."),
        (generate_relation_predicates, "it is within the bounds of colour 2", "2../.2.", "11./11."),
        (generate_relation_predicates, "its object touches colour 2", "112.1", "11..."),
        (generate_predicates, "its object has the highest size", "11.2.333", ".....111"),
        (generate_predicates, "its object has the second highest size", "11.2.333", "11......"),
        (generate_predicates, "its object is a rectangle", "11.2/1..2", "...1/...1"),
        (generate_predicates, "it is the centre of its object", "111.22", ".1..11"),
        (generate_predicates, "it is in a coloured 2x2 square", "121/11.", "11./11."),
        (generate_predicates, "it is on the other diagonal", ".../.../...", "..1/.1./1.."),
    ],
)
def test_predicate_matches_the_expected_mask(generate_features, name, input, expected):
    assert_same(evaluate_feature(generate_features, name, input), parse_grid_text(expected) > 0)


def test_segment_attributes_are_undefined_outside_segments():
    sizes = evaluate_feature(generate_attributes, "its object's size", "11.2")
    assert sizes.tolist() == [[2, 2, UNDEFINED, 1]]


@pytest.mark.parametrize(
    "generate_features", [generate_sources, generate_predicates, generate_attributes]
)
@settings(max_examples=8)
@given(cells=generate_grids(), background=st.integers(0, 9))
def test_feature_names_and_costs_do_not_depend_on_the_grid(generate_features, cells, background):
    features = list(generate_features(Scene(cells, background)))
    expected = generate_features(Scene(parse_grid_text("."), 0))
    assert [(name, cost) for name, cost, _ in features] == [
        (name, cost) for name, cost, _ in expected
    ]
    for feature in features:
        assert np.broadcast_shapes(np.shape(feature.values), cells.shape) == cells.shape


@settings(max_examples=15)
@given(generate_grids())
def test_sliding_preserves_the_color_histogram(cells):
    for source in generate_sliding_sources(Scene(cells, 0)):
        assert_same(np.sort(source.values, None), np.sort(cells, None))


@settings(max_examples=15)
@given(generate_grids())
def test_completion_by_symmetry_changes_only_background_cells(cells):
    for source in generate_completion_sources(Scene(cells, 0)):
        assert 0 <= source.values.min() <= source.values.max() <= 9
        if source.name.startswith("completed by"):
            assert_same(source.values[cells > 0], cells[cells > 0])
