// Stepping through an episode's actions, for Watch and Review.

import { drawFrame } from "./draw.js";
import { $, enqueueJob, postJson, showStatus } from "./page.js";

export const ACTION_NAMES = [
  "start", "select", "next_object", "copy", "rotate", "reflecty", "reflectx",
  "up", "down", "left", "right", "next_color", "fill", "end",
];
const OUTCOME_MESSAGES = { solved: "Solved.", failed: "Not solved.", unscored: "No answer is known.", unfinished: "Never submitted." };
const PLAYBACK_INTERVAL_MS = 350;

let loadedEpisode;
let drawnStep;
let playbackTimer;

async function showStep(episode) {
  const step = $("step").valueAsNumber;
  if (episode !== loadedEpisode || step === drawnStep) return;
  const { input, frame, actions, outcome, onStep, describeStep } = episode;
  drawFrame("board", await postJson("step", { input, frame, actions: actions.slice(0, step) }));
  drawnStep = step;
  const actionLabel = step ? `: ${ACTION_NAMES[actions[step - 1]]}` : "";
  $("state").textContent = `action ${step} of ${actions.length}${actionLabel}${describeStep?.(step) ?? ""}`;
  if (step < actions.length) showStatus("The left and right arrows step through the actions.");
  else {
    showStatus(OUTCOME_MESSAGES[outcome], outcome);
    stopPlayback();
  }
  onStep?.(step);
}

function stopPlayback() {
  clearInterval(playbackTimer);
  playbackTimer = undefined;
  $("run").textContent = "Run";
}

/** Clear the board, so that an episode is never shown under the next one's title. */
export function unloadEpisode() {
  stopPlayback();
  loadedEpisode = drawnStep = undefined;
  drawFrame("board", null);
  $("state").textContent = $("title").textContent = "";
  $("step").disabled = $("run").disabled = true;
  showStatus("");
}

/** Show `episode` at `step`. It has `input`, `frame`, `actions`, `outcome`, and optionally `onStep` and `describeStep`. */
export async function loadEpisode(episode, step = 0) {
  stopPlayback();
  loadedEpisode = episode;
  drawnStep = undefined;
  Object.assign($("step"), { max: episode.actions.length, value: step, disabled: false });
  $("run").disabled = false;
  await showStep(episode);
}

/** Show the loaded episode after `step` actions. */
export function seekStep(step) {
  const episode = loadedEpisode;
  if (!episode) return;
  $("step").value = step;
  enqueueJob(() => showStep(episode));
}

/** Handle the arrows, Home and End; return false for any other key. */
export function handleKey(key) {
  const step = $("step").valueAsNumber;
  const targetStep = { ArrowLeft: step - 1, ArrowRight: step + 1, Home: 0, End: Number($("step").max) }[key];
  if (targetStep !== undefined) seekStep(targetStep);
  return targetStep !== undefined;
}

$("step").oninput = () => seekStep($("step").value);
$("run").onclick = () => {
  if (playbackTimer) {
    stopPlayback();
    return;
  }
  if ($("step").value === $("step").max) seekStep(0);
  playbackTimer = setInterval(() => handleKey("ArrowRight"), PLAYBACK_INTERVAL_MS);
  $("run").textContent = "Pause";
};
