"""PnP object maps, compared with scikit-learn's DBSCAN and with the authors' maps."""

import gzip
import json

import numpy as np
import pytest
from helpers import assert_same, generate_grids, parse_grid_text
from hypothesis import given
from sklearn.cluster import DBSCAN

from o2arc_gym import pnp
from o2arc_gym.objects.components import label_components
from traces.analysis import object_quality


def label_with_dbscan(colors):
    """Compute the object map of the grid ``colors`` directly from the paper's definition."""
    cells = np.argwhere(colors)
    points = []
    for cell in cells:
        point = 3.0 * cell
        for neighbor in cells[abs(cells - cell).max(1) == 1]:
            offset = neighbor - cell
            is_same_color = colors[tuple(neighbor)] == colors[tuple(cell)]
            side_force = 1 if is_same_color else -0.5
            corner_force = 0.5 if is_same_color else -1
            force = side_force if abs(offset).sum() == 1 else corner_force
            point += force * offset / np.linalg.norm(offset)
        points.append(point)
    labels = np.zeros(colors.shape, int)
    if points:
        labels[colors > 0] = DBSCAN(eps=5 + 1e-9, min_samples=1).fit_predict(points) + 1
    return labels


@given(generate_grids(9))
def test_pnp_matches_dbscan_on_small_grids(colors):
    assert_same(pnp(colors), label_with_dbscan(colors))


@pytest.mark.parametrize("shape", [(30, 30), (1, 30), (30, 1), (17, 29)])
def test_pnp_matches_dbscan_on_batches_of_large_grids(shape):
    rng = np.random.default_rng(0)
    densities = np.array([0.2, 0.6, 1])[:, None, None]
    batch = rng.integers(1, 4, (3, *shape))
    batch[rng.random(batch.shape) >= densities] = 0
    assert_same(pnp(batch), np.array([label_with_dbscan(colors) for colors in batch]))


def test_pnp_matches_reference_maps(reference):
    lines = gzip.decompress((reference / "pnp_maps.jsonl.gz").read_bytes()).splitlines()
    assert len(lines) == 4865
    for record in map(json.loads, lines):
        assert_same(pnp(record["grid"]), np.array(record["objects"]))


def test_object_recall_counts_only_exact_matches(tmp_path):
    colors = parse_grid_text("1..../.1.../...../...22")
    record = {"Grid": colors.tolist(), "objects": (colors * 7).astype(str).tolist()}
    path = tmp_path / "annotations.json"
    path.write_text(json.dumps([record]))
    annotations = object_quality.read_annotations(path)
    assert object_quality.measure_quality(annotations, label_components)["recall"] == 0.5
    pnp_quality = object_quality.measure_quality(annotations, pnp)
    assert pnp_quality["recall"] == 1
    assert 0.5 < pnp_quality["silhouette"] < 1
