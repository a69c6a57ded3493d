// A participant's screens: the welcome, the practice, the puzzles and the end.

import { createPairNodes } from "./draw.js";
import { $, createElement, currentScreen, enqueueJob, postJson, setup, showError, showScreen, updateUrlState, urlState } from "./page.js";
import * as solve from "./solve.js";

let openedPuzzle;

/** Return this browser's last participant and puzzle. Their progress is on the server. */
const readLastVisit = () => JSON.parse(localStorage.getItem(setup.id));
/** Return the last visit, unless `code` is given and belongs to another participant. */
const findVisit = (code) => (code === undefined || code.trim().toUpperCase() === readLastVisit()?.participant) && readLastVisit();
const formatCode = (code) => (code ? `code ${code}` : "no code");

function showWelcome() {
  updateUrlState({ participant: undefined, playlist: undefined, number: undefined, key: undefined });
  showScreen("welcome");
  $("sample").replaceChildren(...setup.sample.map((pair) => createElement("div", {}, ...createPairNodes(pair, 130, 340))));
  updateResumeButton();
}

function updateResumeButton() {
  $("resume").hidden = !findVisit($("code").value || undefined);
  $("resume").textContent = `Go on where I was (${formatCode(readLastVisit()?.participant)})`;
}

function showProgress() {
  const { outcomes, number, ended, playlist } = openedPuzzle;
  const isPractice = playlist === setup.practice;
  const answeredCount = outcomes.filter(Boolean).length;
  const position = ended ? "The end" : `Puzzle ${number + 1}${outcomes.length ? ` of ${outcomes.length}` : ""}`;
  $("progress").textContent = isPractice ? "Practice" : position + (outcomes.length ? `, ${answeredCount} answered` : "");
  $("previous").disabled = number === 0;
  $("next").disabled = ended;
  const isSkipping = outcomes[number] === "" || outcomes[number] === "failed";
  const nextLabel = isSkipping ? "Skip" : "Next";
  $("next").textContent = isPractice ? "Skip the practice" : nextLabel;
}

function showEndScreen() {
  const { outcomes } = openedPuzzle;
  const listNumbers = (outcome) => outcomes.flatMap((puzzleOutcome, number) => (puzzleOutcome === outcome ? [number] : []));
  const remainingNumbers = [...listNumbers(""), ...listNumbers("failed")].sort((a, b) => a - b);
  showScreen("end");
  $("thanks").textContent = listNumbers("").length ? "That was the last puzzle" : "You have finished. Thank you!";
  $("tally").textContent = `You answered ${outcomes.filter(Boolean).length} of ${outcomes.length}, and solved `
    + `${listNumbers("solved").length}. ${listNumbers("unscored").length ? `${listNumbers("unscored").length} could not be checked. ` : ""}`
    + `Everything is saved, and you can close this page.${remainingNumbers.length ? " Or go back to a puzzle:" : ""}`;
  $("left").replaceChildren(...remainingNumbers.map((number) => (
    createElement("button", { onclick: () => enqueueJob(() => openPuzzle({ number })) }, `${number + 1}${outcomes[number] ? ", not solved" : ""}`))));
}

/** Open a puzzle; with a null `number`, the first that is not answered. Nothing changes if that fails. */
export async function openPuzzle({ participant = urlState.participant ?? "", playlist = urlState.playlist ?? "", number }) {
  openedPuzzle = { ...await postJson("open", { participant, playlist, number }), playlist };
  ({ participant, number } = openedPuzzle);
  updateUrlState({ view: undefined, participant, playlist: playlist || undefined, number, key: openedPuzzle.key });
  if (playlist !== setup.practice) localStorage.setItem(setup.id, JSON.stringify({ participant, playlist, number }));
  $("who").textContent = `Participant: ${participant || "no code"}`;
  $("task").value = playlist === setup.practice ? "" : playlist || setup.task;
  openedPuzzle.onVerdict = (verdict) => {
    if (openedPuzzle.outcomes.length && openedPuzzle.outcomes[number] !== "solved") openedPuzzle.outcomes[number] = verdict;
    showProgress();
  };
  showProgress();
  if (openedPuzzle.ended) showEndScreen();
  else solve.showPuzzle(openedPuzzle);
}

const startPlaylist = (participant) => openPuzzle(findVisit(participant) || { participant, playlist: "", number: null });

export async function showView() {
  const { number, key } = urlState;
  if (number !== undefined) await openPuzzle({ number: Number(number) });
  else if (findVisit(urlState.participant) && !setup.study) await openPuzzle(readLastVisit());
  else {
    $("code").value = urlState.participant ?? $("code").value;
    showWelcome();
  }
  if (key && urlState.key !== key) {
    enqueueJob(() => showError("The server now has another puzzle here. Your work on the old one is kept."), { keepsError: true });
  }
}

/** Open the puzzle at `offset` from the current one. */
export function advancePuzzle(offset) {
  const puzzleAtClick = openedPuzzle;
  enqueueJob(async () => {
    if (puzzleAtClick !== openedPuzzle) return;
    if (openedPuzzle.playlist === setup.practice) await startPlaylist(openedPuzzle.participant);
    else await openPuzzle({ number: Math.max(openedPuzzle.number + offset, 0) });
  });
}

export const handleKey = (key, event) => currentScreen === "solve" && solve.handleKey(key, event);

$("welcome").onsubmit = (event) => {
  event.preventDefault();
  const participant = $("code").value;
  const isSkipping = event.submitter.value === "skip";
  enqueueJob(async () => {
    if (isSkipping) return startPlaylist(participant);
    await openPuzzle({ participant, playlist: setup.practice, number: 0 });
    if (openedPuzzle.view.verdict) solve.applyEdit("afresh");
    return undefined;
  });
};
$("code").oninput = updateResumeButton;
$("resume").onclick = () => enqueueJob(() => openPuzzle(readLastVisit()));
$("onward").onclick = () => advancePuzzle(1);
$("who").onclick = () => enqueueJob(() => {
  $("code").value = "";
  updateUrlState({ researcher: undefined });
  document.querySelector("nav").hidden = setup.study;
  showWelcome();
});
