// Editing one puzzle. The server stores the attempt, and this module draws only its responses.

import { drawExamples, drawFrame, drawSideGrids, getBackgroundColor, getTextColor } from "./draw.js";
import { $, createElement, currentScreen, enqueueJob, postJson, queryAll, setup, showScreen, showStatus, updateUrlState, urlState } from "./page.js";
import { cancelDrag, registerDragHandler } from "./pointer.js";

const ACTION_KEYS = {
  a: "start", s: "select", o: "next_object", c: "copy", r: "rotate", y: "reflecty", x: "reflectx", n: "next_color",
  f: "fill", ArrowUp: "up", ArrowDown: "down", ArrowLeft: "left", ArrowRight: "right",
};
const COMMAND_KEYS = { u: "undo", Escape: "drop", Delete: "erase", Backspace: "erase", Enter: "submit" };
const COLOR_NAMES = ["black", "blue", "red", "green", "yellow", "grey", "pink", "orange", "light blue", "maroon"];
const TOOL_HINTS = {
  pencil: "Pencil: click or drag over cells to colour them.",
  rectangle: "Rectangle: drag from one corner to the other.",
  bucket: "Fill: click a shape, or an area of one colour.",
  box: "Select: drag a box around some cells.",
  move: "Move: drag a shape of one colour.",
};
const MODE_HINTS = {
  1: "Arrows stretch the selection. Press s to take it.",
  2: "Drag the selection with Select or Move, or use the arrows. Esc puts it down.",
  4: "Arrows move the grid's right and bottom edges. Esc ends that.",
};
const HOLD = 2;
const HOLD_ALL = 3;

/** The response of `/open`. */
let puzzle;
/** The latest editor state from the server. */
let view;
let showsCursor = false;

const getTool = () => (urlState.tool in TOOL_HINTS ? urlState.tool : "pencil");
const isPractice = () => puzzle.playlist === setup.practice;

/** Return the instruction for the next step of the practice puzzle. */
function getPracticeHint() {
  const isAtEdge = view.grid.some((rowValues) => rowValues.at(-1));
  const isGreen = view.grid.flat().every((color) => color % 3 === 0);
  if (!isAtEdge) return "Practice: in each example, the shape goes to the right edge and turns green. First choose Move, and drag the blue shape there.";
  if (!isGreen) return "Now choose the green colour, then Fill, and click the shape. If you slip, press Undo or Ctrl+Z.";
  return "When your answer follows the rule, press Submit my answer.";
}

function updateStatus() {
  const restartButtons = puzzle.playlist || !setup.study ? ["afresh"] : [];
  $("afresh").textContent = view.verdict === "solved" ? "Solve it again" : "Try again from the input";
  $("onward").textContent = isPractice() ? "Start the puzzles" : "Next puzzle";
  if (view.warning === "input") showStatus("You have not changed the grid. Is the input itself your answer?", "asking", "confirm");
  else if (view.warning) showStatus("That is the answer that you submitted last. Change it first.", "asking");
  else if (view.verdict === "solved") showStatus("Solved!", "solved", ...restartButtons, "onward");
  else if (view.verdict === "failed") showStatus("Not the answer. You can go on editing and submit again.", "failed", "afresh");
  else if (view.verdict) showStatus("Saved. This puzzle has no known answer to check yours against.", "unscored", "afresh", "onward");
  else if (isPractice()) showStatus(getPracticeHint(), "asking");
  else showStatus(`Make your answer follow the examples' rule. ${MODE_HINTS[view.mode === HOLD_ALL ? HOLD : view.mode] ?? TOOL_HINTS[getTool()]}`);
}

function drawBoard(frame) {
  drawFrame("board", { ...frame, cursor: showsCursor && frame.cursor });
}

function drawView() {
  const height = view.grid.length;
  const width = view.grid[0].length;
  drawBoard(view);
  updateStatus();
  $("state").textContent = `${height} × ${width}, attempt ${view.attempt}, ${view.actions} actions`;
  if (!$("size").contains(document.activeElement)) {
    $("height").value = height;
    $("width").value = width;
  }
  $("board").className = getTool() === "move" ? "grabs" : "";
  queryAll("#palette button").forEach((button, color) => { button.ariaPressed = color === view.color; });
  for (const button of queryAll("#tools button")) button.ariaPressed = button.value === getTool();
  const hasSelection = view.selection.some((rowValues) => rowValues.includes(1));
  const isEnabled = { undo: view.canUndo, redo: view.canRedo };
  for (const button of queryAll("#controls button")) {
    button.disabled = view.verdict === "solved" || isEnabled[button.dataset.do] === false || (button.dataset.needs && !hasSelection);
  }
}

/** Show a puzzle from `/open`. Its `onVerdict` callback receives the outcome of each submission. */
export function showPuzzle(openedPuzzle) {
  cancelDrag();
  puzzle = openedPuzzle;
  view = openedPuzzle.view;
  if (!$("palette").children.length) {
    $("palette").append(...COLOR_NAMES.map((title, color) => {
      const button = createElement("button", { title, onclick: () => pickColor(color) }, color);
      Object.assign(button.style, { background: getBackgroundColor(color), color: getTextColor(color) });
      return button;
    }));
  }
  showScreen("solve");
  $("title").textContent = "Your answer";
  $("size").hidden = !puzzle.resizable;
  drawExamples(puzzle.demonstrations);
  drawSideGrids({ input: puzzle.input });
  $("board").hidden = false;
  $("board").focus();
  drawView();
}

/** Send a gesture made on `targetPuzzle`, unless another puzzle has been opened since. */
async function sendEdit(targetPuzzle, change) {
  if (targetPuzzle !== puzzle || currentScreen !== "solve") return undefined;
  const { participant, playlist, number, key } = puzzle;
  return postJson("edit", { participant, playlist, number, key, revision: view.revision, ...change });
}

export function applyEdit(gesture, parameters = {}, targetPuzzle = puzzle) {
  enqueueJob(async () => {
    try {
      view = await sendEdit(targetPuzzle, { gesture, ...parameters }) ?? view;
      if (view.verdict) puzzle.onVerdict(view.verdict);
    } finally {
      if (currentScreen === "solve") drawView();
    }
  });
}

function pickColor(color) {
  applyEdit("pick", { color });
}

/** Handle a key; return false if it has no binding. */
export function handleKey(key, { repeatsPreviousKey, shiftKey, ctrlKey, metaKey }) {
  if (ctrlKey || metaKey) {
    if (key !== "z" && key !== "y") return false;
    if (!cancelDrag()) applyEdit(key === "z" && !shiftKey ? "undo" : "redo");
  } else if (/^\d$/.test(key)) pickColor(Number(key));
  else if (key === "Enter" && repeatsPreviousKey) { // the previous Enter may have been meant for a field or a button
    enqueueJob(() => view.verdict || view.warning || showStatus("To submit this grid, press Submit my answer.", "asking"));
  } else if (key in ACTION_KEYS || key in COMMAND_KEYS) {
    showsCursor ||= /^(Arrow|[sf]$)/.test(key);
    if (!cancelDrag()) applyEdit(ACTION_KEYS[key] ?? COMMAND_KEYS[key]);
  } else return false;
  return true;
}

registerDragHandler(() => {
  if (currentScreen !== "solve" || view.verdict === "solved") return undefined;
  const targetPuzzle = puzzle;
  const gesture = getTool();
  const getGestureCells = (cells) => (gesture === "pencil" ? [...cells] : [cells[0], cells.at(-1)]);
  let isFinished = false;
  let isPreviewPending = false;
  showsCursor = false;
  return {
    shape: [view.grid.length, view.grid[0].length],
    onMove(cells) {
      if (isPreviewPending) return;
      isPreviewPending = true;
      enqueueJob(async () => {
        isPreviewPending = false;
        const frame = isFinished || await sendEdit(targetPuzzle, { gesture, cells: getGestureCells(cells), preview: true });
        if (frame && !isFinished) drawBoard(frame);
      });
    },
    onFinish(cells) {
      isFinished = true;
      applyEdit(gesture, { cells: getGestureCells(cells) }, targetPuzzle);
    },
    onCancel() {
      isFinished = true;
      drawBoard(view);
    },
  };
});

for (const button of queryAll("[data-do]")) button.onclick = () => applyEdit(button.dataset.do);
for (const id of ["confirm", "afresh"]) $(id).onclick = () => applyEdit(id);
for (const button of queryAll("#tools button")) {
  button.onclick = () => {
    updateUrlState({ tool: button.value });
    drawView();
  };
}
$("size").onsubmit = (event) => {
  event.preventDefault();
  applyEdit("resize", { cells: [[$("height").valueAsNumber, $("width").valueAsNumber]] });
  $("board").focus();
};
