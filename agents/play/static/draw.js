// Rendering grids on canvases. There is no editor logic here: the server sends every cell's colour.

import { $, createElement, queryAll, setup } from "./page.js";

const MAX_CELL_SIZE = 96;
const framesByCanvasId = new Map();
let examplePairs = [];

export const getBackgroundColor = (color) => `rgb(${setup.colors[color]})`;
export const getTextColor = (color) => (setup.dark.includes(color) ? "#fff" : "#111");

/** Outline each region of equal, non-zero labels. */
function drawOutlines(context, labels, cellSize, color, lineWidth) {
  context.fillStyle = color;
  labels.forEach((rowLabels, row) => rowLabels.forEach((label, col) => {
    if (!label) return;
    const x = col * cellSize;
    const y = row * cellSize;
    if (labels[row - 1]?.[col] !== label) context.fillRect(x, y, cellSize, lineWidth);
    if (labels[row + 1]?.[col] !== label) context.fillRect(x, y + cellSize - lineWidth, cellSize, lineWidth);
    if (rowLabels[col - 1] !== label) context.fillRect(x, y, lineWidth, cellSize);
    if (rowLabels[col + 1] !== label) context.fillRect(x + cellSize - lineWidth, y, lineWidth, cellSize);
  }));
}

/** Fill the cells. A coloured cell shows its number if it is large enough. */
function drawCells(context, grid, cellSize) {
  context.font = `${Math.max(cellSize * 0.36, 9)}px sans-serif`;
  const gap = cellSize > 8 ? 0.5 : 0.25;
  const fillStyles = setup.colors.map((_, color) => getBackgroundColor(color));
  grid.forEach((rowColors, row) => rowColors.forEach((color, col) => {
    context.fillStyle = fillStyles[color];
    context.fillRect(col * cellSize + gap, row * cellSize + gap, cellSize - 2 * gap, cellSize - 2 * gap);
    if (!color || cellSize < 12) return;
    context.fillStyle = getTextColor(color);
    context.fillText(color, (col + 0.5) * cellSize, (row + 0.54) * cellSize);
  }));
}

function drawObjects(context, grid, objects, cellSize) {
  drawOutlines(context, objects, cellSize, "#c9a7ff", Math.ceil(cellSize / 10));
  context.font = `${cellSize * 0.18}px sans-serif`;
  objects.forEach((rowLabels, row) => rowLabels.forEach((label, col) => {
    context.fillStyle = getTextColor(grid[row][col]);
    if (label && cellSize > 40) context.fillText(`#${label}`, (col + 0.27) * cellSize, (row + 0.23) * cellSize);
  }));
}

function drawSelection(context, selection, cellSize) {
  const lineWidth = Math.max(Math.ceil(cellSize / 20), 2);
  drawOutlines(context, selection, cellSize, "#111", lineWidth + 2);
  drawOutlines(context, selection, cellSize, "#fff", lineWidth);
}

function drawCursor(context, [row, col], cellSize) {
  for (const [strokeStyle, lineWidth] of [["#111", cellSize / 7], ["#fff", cellSize / 14]]) {
    Object.assign(context, { strokeStyle, lineWidth }).beginPath();
    context.arc((col + 0.5) * cellSize, (row + 0.5) * cellSize, cellSize * 0.34, 0, 2 * Math.PI);
    context.stroke();
  }
}

/** Resize `canvas` to the frame's grid, render the frame on it, and return it. */
function renderFrame(canvas, { grid, selection, cursor, objects }, cellSize) {
  const height = grid.length * cellSize;
  const width = grid[0].length * cellSize;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  canvas.style.width = `${width}px`;
  canvas.ariaLabel = grid.map((rowColors) => rowColors.join("")).join(" / ");
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { fillStyle: "#555", textAlign: "center", textBaseline: "middle" });
  context.fillRect(0, 0, width, height);
  drawCells(context, grid, cellSize);
  if (objects && $("objects").checked) drawObjects(context, grid, objects, cellSize);
  if (selection) drawSelection(context, selection, cellSize);
  if (cursor) drawCursor(context, cursor, cellSize);
  return canvas;
}

/** Return the largest cell size, in pixels, at which `grid` fits into `height` by `width`. */
function computeCellSize(grid, height, width) {
  const fittingSize = Math.floor(Math.min(height / grid.length, width / grid[0].length));
  return Math.max(Math.min(fittingSize, MAX_CELL_SIZE), 2);
}

/** Render `frame` as large as the canvas's container allows; with no frame, hide the canvas. */
export function drawFrame(canvasId, frame) {
  const canvas = $(canvasId);
  (canvas.closest("figure") ?? canvas).hidden = !frame;
  framesByCanvasId.set(canvasId, frame);
  if (!frame) {
    canvas.removeAttribute("aria-label");
    return;
  }
  const { clientHeight, clientWidth } = canvas.parentNode;
  renderFrame(canvas, frame, computeCellSize(frame.grid, clientHeight, clientWidth));
}

/** Draw the input, answer and imagined grids beside the board, and hide those that are missing. */
export function drawSideGrids(grids) {
  const canvasIds = ["input", "answer", "imagined"];
  // Visibility is set first, since it decides the size of each container.
  for (const id of canvasIds) $(id).closest("figure").hidden = !grids[id];
  for (const id of canvasIds) drawFrame(id, grids[id] && { grid: grids[id] });
}

/** Return nodes for one grid, or two with an arrow between them, each within half of `width`. */
export function createPairNodes(grids, height, width) {
  const cellSizes = grids.map((grid) => computeCellSize(grid, height, width / 2 - 14));
  // Both grids share a scale, unless that would make the smaller one illegible.
  const maxCellSize = Math.max(Math.min(...cellSizes), 14);
  const [first, second] = grids.map((grid, index) => (
    renderFrame(createElement("canvas", { role: "img" }), { grid }, Math.min(cellSizes[index], maxCellSize))));
  return second ? [first, "→", second] : [first];
}

function showZoomDialog(grids) {
  const nodes = createPairNodes(grids, innerHeight * 0.96 - 84, innerWidth * 0.96 - 40);
  $("large").replaceChildren(createElement("div", {}, ...nodes));
  $("zoom").showModal();
}

/** Draw all example pairs, in one or two columns, whichever makes them larger. */
export function drawExamples(pairs) {
  examplePairs = pairs;
  const { offsetHeight, offsetWidth } = $("demonstrations");
  const [oneColumn, twoColumns] = [1, 2].map((columnCount) => ({
    height: (offsetHeight + 2) / Math.ceil(pairs.length / columnCount) - 8,
    width: (offsetWidth + 16) / columnCount - 22,
  }));
  const computeGridSide = ({ height, width }) => Math.min(height, width / 2 - 14);
  const { height, width } = computeGridSide(twoColumns) > computeGridSide(oneColumn) ? twoColumns : oneColumn;
  $("demonstrations").replaceChildren(...pairs.map((pair) => (
    createElement("button", { onclick: () => showZoomDialog(pair) }, ...createPairNodes(pair, Math.max(height, 60), width)))));
}

/** Draw every grid again, after the window's size or a display option has changed. */
export function redrawGrids() {
  for (const [canvasId, frame] of framesByCanvasId) drawFrame(canvasId, frame);
  drawExamples(examplePairs);
}

for (const canvas of queryAll("#input, #answer")) canvas.onclick = () => showZoomDialog([framesByCanvasId.get(canvas.id).grid]);
onresize = redrawGrids;
