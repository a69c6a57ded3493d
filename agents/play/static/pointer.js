// Converting a pointer drag on the board into the cells that it crosses.

import { $ } from "./page.js";

let drag;

function findCell({ clientX, clientY }) {
  const { bounds, shape: [rowCount, colCount] } = drag;
  const computeIndex = (fraction, count) => Math.min(Math.max(Math.floor(fraction * count), 0), count - 1);
  return [
    computeIndex((clientY - bounds.top) / bounds.height, rowCount),
    computeIndex((clientX - bounds.left) / bounds.width, colCount),
  ];
}

/** Append the cells up to the pointer, interpolating those that a fast drag skips. Return whether any were added. */
function extendPath(event) {
  const start = drag.cells.at(-1);
  const end = findCell(event);
  const length = Math.max(...start.map((coordinate, axis) => Math.abs(end[axis] - coordinate)));
  for (let step = 1; step <= length; step++) {
    drag.cells.push(start.map((coordinate, axis) => coordinate + Math.round((end[axis] - coordinate) * step / length)));
  }
  return length > 0;
}

/** Cancel the current drag, and return whether there was one. */
export function cancelDrag() {
  const cancelledDrag = drag;
  drag = undefined;
  cancelledDrag?.onCancel();
  return Boolean(cancelledDrag);
}

/**
 * Call `startDrag` on each primary-button press. It returns undefined to ignore the press, or the
 * board's `shape` with the callbacks `onMove(cells)`, `onFinish(cells)` and `onCancel()`.
 */
export function registerDragHandler(startDrag) {
  const board = $("board");
  board.onpointerdown = (event) => {
    if (event.button || drag) return;
    drag = startDrag();
    if (!drag) return;
    drag.bounds = board.getBoundingClientRect();
    drag.cells = [findCell(event)];
    board.setPointerCapture(event.pointerId);
    drag.onMove(drag.cells);
  };
  board.onpointermove = (event) => {
    if (drag && extendPath(event)) drag.onMove(drag.cells);
  };
  board.onpointerup = (event) => {
    if (!drag) return;
    extendPath(event);
    const { onFinish, cells } = drag;
    drag = undefined;
    onFinish(cells);
  };
  board.onpointercancel = cancelDrag;
}
