"""Rendering a state graph, with its grids in columns by their distance from the input."""

import math
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw

from o2arc_gym.grids import compute_bounding_shape
from o2arc_gym.render.pictures import BACKGROUND_COLOR, TEXT_COLOR, Picture, load_font, render_grid

if TYPE_CHECKING:
    from traces.analysis.state_graph import Node, StateGraph

type _Point = tuple[float, float]
"""An (x, y) position."""

MAX_NODES = 40
_EDGE_COLOR = (130, 130, 130)
_REWARD_COLOR = (200, 90, 0)
# Lengths in pixels.
_NODE_SIDE = 60
_MIN_CELL_SIZE = 3
_COLUMN_GAP = 70
_ROW_GAP = 45
_TOP_MARGIN = 6
_NODE_MARGIN = 5
_BORDER_WIDTH = 3
_FONT_SIZE = 12
_ARROWHEAD_LENGTH = 11
_ARROWHEAD_HALF_WIDTH = 5
_MAX_LINE_WIDTH = 5


def render_state_graph(graph: StateGraph) -> Picture:
    """Render the ``MAX_NODES`` most visited grids of a state graph.

    Args:
        graph: The graph.

    Returns:
        An RGB image. An edge's width grows with its count, and a rewarded grid has an orange
        border.
    """
    input_node = graph.encode_grid(graph.input)
    answer_node = b"" if graph.target is None else graph.encode_grid(graph.target)
    names = {input_node: "input", answer_node: "answer"}
    weights = graph.weights
    visit_counts = Counter(node for path in graph.paths for node in dict.fromkeys(path))
    ranked_nodes = sorted(
        visit_counts,
        key=lambda node: (node not in names, -visit_counts[node], -weights.get(node, 0)),
    )
    layout = _compute_layout(graph, ranked_nodes[:MAX_NODES], answer_node)

    bounding_shape = compute_bounding_shape(graph.decode_node(node).shape for node in layout)
    cell_size = max(_NODE_SIDE // max(bounding_shape), _MIN_CELL_SIZE)
    node_height, node_width = (side * cell_size for side in bounding_shape)
    column_pitch = node_width + _COLUMN_GAP
    row_pitch = node_height + _ROW_GAP
    centers = {
        node: ((column + 0.5) * column_pitch, (row + 0.5) * row_pitch + _TOP_MARGIN)
        for node, (column, row) in layout.items()
    }
    column_count = max(column for column, _ in layout.values()) + 1
    row_count = max(row for _, row in layout.values()) + 1
    image_size = (int(column_count * column_pitch), int(row_count * row_pitch) + _TOP_MARGIN)
    image = Image.new("RGB", image_size, BACKGROUND_COLOR)
    draw = ImageDraw.Draw(image)

    half_size = (node_width / 2 + _NODE_MARGIN, node_height / 2 + _NODE_MARGIN)
    for (source, destination), count in graph.edges.items():
        if source in centers and destination in centers:
            _draw_arrow(draw, centers[source], centers[destination], half_size, count)
    for node, (x, y) in centers.items():
        grid = graph.decode_node(node)
        height, width = (side * cell_size for side in grid.shape)
        left = int(x - width / 2)
        top = int(y - height / 2)
        if node in weights:
            top_left = (left - _BORDER_WIDTH, top - _BORDER_WIDTH)
            bottom_right = (left + width + _BORDER_WIDTH, top + height + _BORDER_WIDTH)
            draw.rectangle((top_left, bottom_right), _REWARD_COLOR)
        image.paste(render_grid(grid, cell_size), (left, top))
        name = names.get(node, f"{weights.get(node, 0):.2f}")
        _draw_label(draw, (x, top - _NODE_MARGIN), f"{name} ({visit_counts[node]})")
    return image


def _compute_layout(graph: StateGraph, nodes: list[Node], answer_node: Node) -> dict[Node, _Point]:
    """Return the (column, row) of each of ``nodes``. The answer is alone in the last column."""
    edges = graph.edges
    depths = {graph.encode_grid(graph.input): 0}
    depth = 0
    while frontier := [
        destination
        for source, destination in edges
        if depths.get(source) == depth and destination not in depths
    ]:
        depth += 1
        depths.update(dict.fromkeys(frontier, depth))
    depths[answer_node] = depth + 1
    nodes_by_depth = defaultdict(list)
    for node in nodes:
        nodes_by_depth[depths[node]].append(node)
    row_count = max(map(len, nodes_by_depth.values()))
    return {
        node: (column, row + (row_count - len(column_nodes)) / 2)
        for column, (_, column_nodes) in enumerate(sorted(nodes_by_depth.items()))
        for row, node in enumerate(column_nodes)
    }


def _draw_label(draw: ImageDraw.ImageDraw, bottom_center: _Point, text: str) -> None:
    font = load_font(_FONT_SIZE)
    draw.rectangle(draw.textbbox(bottom_center, text, font, anchor="mb"), BACKGROUND_COLOR)
    draw.text(bottom_center, text, TEXT_COLOR, font, anchor="mb")


def _draw_arrow(
    draw: ImageDraw.ImageDraw, start: _Point, end: _Point, half_size: _Point, count: int
) -> None:
    """Draw an arrow from ``start`` to the boundary of a box of ``half_size`` around ``end``."""
    direction = complex(*end) - complex(*start)
    scale = max(abs(direction.real) / half_size[0], abs(direction.imag) / half_size[1])
    tip = complex(*end) - direction / scale
    line_width = min(1 + int(math.log2(count)), _MAX_LINE_WIDTH)
    draw.line((*start, tip.real, tip.imag), _EDGE_COLOR, line_width)
    corners = (
        tip - direction / abs(direction) * complex(_ARROWHEAD_LENGTH, offset)
        for offset in (-_ARROWHEAD_HALF_WIDTH, _ARROWHEAD_HALF_WIDTH)
    )
    draw.polygon([(point.real, point.imag) for point in (tip, *corners)], TEXT_COLOR)
