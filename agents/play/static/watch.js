// Watching an expert or an agent on the puzzle that Play has open.

import { drawExamples, drawSideGrids } from "./draw.js";
import { $, createElement, enqueueJob, getJson, setup, showScreen, showStatus, updateUrlState, urlState } from "./page.js";
import { ACTION_NAMES, loadEpisode, unloadEpisode } from "./stepper.js";

export { handleKey } from "./stepper.js";

function showProbabilities(step) {
  $("odds").replaceChildren(...ACTION_NAMES.map((name, action) => {
    const value = step?.probabilities?.[action] ?? Number(step?.action === action);
    return createElement("label", {}, name, createElement("progress", { value }), `${Math.round(100 * value)}%`);
  }));
}

/** Open a puzzle and roll out `player`. The screen changes only after the server has listed the policies. */
export async function openPuzzle({ playlist = urlState.playlist ?? "", number = urlState.number ?? 0, player = urlState.player }) {
  const puzzle = await getJson("players", { playlist, number });
  const { key, input, players, count } = puzzle;
  number = puzzle.number;
  player = players.includes(player) ? player : players[0];
  updateUrlState({ view: "watch", playlist: playlist || undefined, number, key, player });
  showScreen("watch");
  unloadEpisode();
  showProbabilities();
  drawExamples(puzzle.demonstrations);
  drawSideGrids({ input });
  $("task").value = playlist || setup.task;
  $("title").textContent = puzzle.title;
  $("progress").textContent = `Puzzle ${number + 1}${count ? ` of ${count}` : ""}`;
  $("previous").disabled = number === 0;
  Object.assign($("next"), { textContent: "Next", disabled: number + 1 === count });
  $("players").replaceChildren(...players.map((name) => (
    createElement("button", { ariaPressed: name === player, onclick: () => enqueueJob(() => openPuzzle({ player: name })) }, name))));
  showStatus(player ? `Asking ${player}…` : "No player can play this puzzle.");
  if (!player) return;
  const { steps, outcome, target, frame } = await getJson("watch", { playlist, number, key, player });
  const onStep = (stepCount) => {
    showProbabilities(steps[stepCount]);
    drawSideGrids({ input, answer: target, imagined: steps[0].imagined && (stepCount ? steps[stepCount - 1].imagined : input) });
  };
  await loadEpisode({ input, frame, actions: steps.map((step) => step.action), outcome, onStep });
}

export const showView = () => openPuzzle({});
export const advancePuzzle = (offset) => enqueueJob(() => openPuzzle({ number: Math.max(Number(urlState.number) + offset, 0) }));
