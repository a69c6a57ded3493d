// Switching between the views, and dispatching key presses to the current one.

import { redrawGrids } from "./draw.js";
import { $, currentScreen, enqueueJob, getJson, hooks, queryAll, setup, updateUrlState, urlState } from "./page.js";
import * as review from "./review.js";
import { unloadEpisode } from "./stepper.js";
import * as play from "./study.js";
import * as watch from "./watch.js";

const VIEWS = { play, watch, review };
const getCurrentView = () => VIEWS[urlState.view] ?? play;

async function switchView(name = urlState.view) {
  Object.assign(setup, await getJson("setup"));
  // In a study, nothing links to task names or answers. The researcher opens a view by its URL.
  if (name in VIEWS && name !== "play") updateUrlState({ researcher: true });
  if (!setup.study || urlState.researcher) {
    Object.assign(setup, await getJson("names"));
    $("tasks").replaceChildren(...setup.tasks.map((task) => new Option(task)));
    document.querySelector("nav").hidden = false;
  }
  if (currentScreen === "watch" || currentScreen === "review") unloadEpisode();
  if (name === "play") updateUrlState({ view: undefined });
  await (VIEWS[name] ?? play).showView().catch(async (error) => {
    if (!error.isRejected || name === "review" || currentScreen) throw error;
    // The server may have been restarted without the task that this tab had open.
    updateUrlState({ view: undefined, playlist: undefined, number: undefined, key: undefined });
    localStorage.removeItem(setup.id);
    await play.showView();
    throw error;
  });
  for (const button of queryAll("[data-view]")) button.ariaPressed = VIEWS[button.dataset.view] === getCurrentView();
}

hooks.refreshView = () => switchView();
for (const button of queryAll("[data-view]")) button.onclick = () => enqueueJob(() => switchView(button.dataset.view));
$("choose").onsubmit = (event) => {
  event.preventDefault();
  const name = $("task").value;
  const playlist = setup.tasks.includes(name) ? name : name.trim();
  enqueueJob(() => getCurrentView().openPuzzle({ playlist, number: getCurrentView() === play ? null : 0 }));
};
$("next").onclick = () => getCurrentView().advancePuzzle(1);
$("previous").onclick = () => getCurrentView().advancePuzzle(-1);
$("help").onclick = () => $("manual").showModal();
$("objects").checked = urlState.objects === "true";
$("objects").onchange = () => {
  updateUrlState({ objects: $("objects").checked });
  redrawGrids();
};

let previousKey;
document.onpointerdown = () => { previousKey = undefined; };
document.onkeydown = (event) => {
  const { target, altKey, ctrlKey, metaKey } = event;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  event.repeatsPreviousKey = key === previousKey;
  previousKey = key;
  const isTyping = target.matches("textarea, select, input:not([type=checkbox], [type=range])");
  if (isTyping && key === "Escape") target.blur();
  const activatesControl = key === "Enter" && target.matches("button, summary");
  if (isTyping || altKey || activatesControl || document.querySelector("dialog[open]")) return;
  const isUnmodified = !ctrlKey && !metaKey;
  if (isUnmodified && key === "?") $("help").click();
  else if (isUnmodified && key === "v" && !document.querySelector("nav").hidden) $("objects").click();
  else if (isUnmodified && key === "p" && !$("place").hidden) $("next").click();
  else if (!getCurrentView().handleKey(key, event)) return;
  event.preventDefault();
};

// After a mouse click, Enter should submit the grid, and not activate that button again.
document.addEventListener("click", ({ detail, target }) => {
  if (detail && target.closest("button") && !document.querySelector("dialog[open]")) target.closest("button").blur();
});
onhashchange = () => location.reload();

enqueueJob(switchView);
