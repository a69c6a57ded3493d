// Listing, stepping through and grading the traces in the trace directory.

import { drawSideGrids } from "./draw.js";
import { $, createElement, currentScreen, downloadFile, enqueueJob, getJson, postJson, queryAll, setup, showScreen, showStatus, updateUrlState, urlState } from "./page.js";
import * as stepper from "./stepper.js";

const POLL_INTERVAL_MS = 4000;
/** The latest response of `/traces`. */
let listing;
let currentTrace;
/** The note in the text area: its trace's `id`, the records that it `replaces`, and whether it is `unsaved`. */
let note = {};
let drawnListing;
let pollTimer;

function showGrade(gradeState) {
  Object.assign(currentTrace, gradeState);
  for (const button of queryAll("#marks button")) button.ariaPressed = button.value === gradeState.grade;
  const isTyping = note.id === currentTrace.id && (note.unsaved || document.activeElement === $("note"));
  if (!isTyping) {
    note = { id: currentTrace.id, replaces: Object.keys(gradeState.notes) };
    $("note").value = gradeState.note;
  }
  const otherNotes = Object.entries(gradeState.notes).filter(([id, text]) => text && !note.replaces.includes(id));
  $("noted").textContent = otherNotes.map(([, text]) => `Noted elsewhere: ${text}`).join("\n");
}

async function saveNote() {
  if (!note.unsaved) return;
  const value = $("note").value;
  const { recordId, ...gradeState } = await postJson("grade", { id: note.id, field: "note", value, replaces: note.replaces }).catch((error) => {
    if (error.isStale) {
      note.unsaved = false;
      error.message += ` Your note was: ${value}`;
    }
    throw error;
  });
  Object.assign(note, { replaces: [recordId], unsaved: $("note").value !== value });
  if (currentTrace?.id === note.id) showGrade(gradeState);
  await saveNote();
}

function closeTrace() {
  currentTrace = undefined;
  stepper.unloadEpisode();
  drawSideGrids({});
  $("grading").hidden = true;
}

async function openTrace(id) {
  $("note").readOnly = true;
  try {
    await saveNote();
    const trace = await getJson("trace", { id });
    const { name, participant, attempt, split, pair, repairs, violations, stepEnds, times, input } = trace;
    closeTrace();
    currentTrace = trace;
    updateUrlState({ trace: id });
    $("grading").hidden = false;
    $("title").textContent = name;
    $("facts").textContent = [
      trace.task_id, pair >= 0 && `${split} pair ${pair}`, participant && `by ${participant}`, attempt && `attempt ${attempt}`,
      trace.format, repairs && `${repairs} actions are repairs`, trace.path,
    ].filter(Boolean).join(", ");
    $("verdict").replaceChildren(`The expert filter ${violations.length ? "rejects it:" : "keeps it."}`, ...violations.map(
      ([reason, action]) => createElement("button", { onclick: () => stepper.seekStep(action) }, reason)));
    showGrade(trace);
    drawSideGrids({ input, answer: trace.target });
    const describeStep = (count) => `, step ${stepEnds.filter((end) => end <= count).length}`
      + (times[count - 1] === undefined ? "" : `, ${times[count - 1].toFixed(1)} s`);
    await stepper.loadEpisode({ ...trace, describeStep }, trace.actions.length);
  } finally {
    $("note").readOnly = false;
  }
  await loadList(-1);
  $("rows").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
}

function drawList() {
  const contents = JSON.stringify([listing, currentTrace?.id]);
  if (contents === drawnListing) return; // replacing unchanged rows could discard a click in progress
  drawnListing = contents;
  $("rows").replaceChildren(...listing.rows.map((row) => {
    const cells = [row.name, row.participant, row.outcome, row.kept ? "kept" : "rejected", row.grade, row.note];
    const onclick = () => enqueueJob(() => openTrace(row.id));
    return createElement("tr", { onclick, title: row.path, ariaCurrent: row.id === currentTrace?.id }, ...cells.map((text) => createElement("td", {}, text)));
  }));
  $("count").textContent = `${listing.total} traces, page ${listing.page + 1} of ${listing.pages}${listing.reading ? "; still reading" : ""}`;
  $("trouble").hidden = !listing.problemCount;
  $("troubles").textContent = `Problems: ${listing.problemCount}`;
  $("problems").replaceChildren(...listing.problems.map((text) => createElement("li", {}, text)));
  $("newer").disabled = listing.page === 0;
  $("older").disabled = listing.page + 1 >= listing.pages;
  $("before").disabled = !listing.previous;
  $("after").disabled = !listing.next;
}

/** Load a page of the list, or the open trace's page for -1, and schedule the next poll. */
async function loadList(page = listing?.page ?? -1, rescan = false, wait = false) {
  listing = await getJson("traces", { text: urlState.text ?? "", show: urlState.show ?? "all", page, opened: urlState.trace ?? "", rescan, wait });
  if (currentTrace && listing.opened) showGrade(listing.opened);
  else if (currentTrace && !listing.reading) closeTrace();
  drawList();
  $("note").readOnly = false;
  clearTimeout(pollTimer);
  pollTimer = setTimeout(() => pollList(!listing?.reading), listing.reading ? 300 : POLL_INTERVAL_MS);
  if (currentTrace) return;
  const firstTrace = listing.opened ?? (listing.reading ? undefined : listing.rows[0]);
  if (firstTrace) await openTrace(firstTrace.id);
  else showStatus(listing.reading ? "Reading…" : `No trace in ${setup.directory} matches.`);
}

function pollList(rescan, wait = false) {
  enqueueJob(async () => {
    if (currentScreen === "review") await loadList(undefined, rescan, wait);
  }, { keepsError: true });
}

export async function showView() {
  if (note.unsaved) await saveNote();
  updateUrlState({ view: "review" });
  showScreen("review");
  closeTrace();
  listing = undefined;
  $("text").value = urlState.text ?? "";
  $("show").value = urlState.show ?? "all";
  await loadList(-1, true, true);
}

/** Grade the open trace; with `advances`, then open the next one. */
function gradeTrace(value, advances) {
  $("note").readOnly = advances; // until the next trace is open, so that no text goes to the wrong one
  const trace = currentTrace;
  const replaces = Object.keys(currentTrace?.marks ?? {});
  enqueueJob(async () => {
    if (!trace || trace !== currentTrace) return;
    const { next } = listing;
    showGrade(await postJson("grade", { id: trace.id, field: "grade", value, replaces }));
    if (advances && next) await openTrace(next);
    else await loadList();
    if (advances && !next) showStatus("Graded. That was the last trace in the list.", "asking");
  });
}

const openNeighbor = (direction) => enqueueJob(() => listing[direction] && openTrace(listing[direction]));

export function handleKey(key, { repeat, ctrlKey, metaKey }) {
  const mark = { g: "good", b: "bad", u: "" }[key];
  const direction = { ArrowUp: "previous", ArrowDown: "next" }[key];
  if (ctrlKey || metaKey) return false;
  if (mark !== undefined && !repeat) gradeTrace(mark, mark !== "");
  else if (direction) openNeighbor(direction);
  else if (key === "n") $("note").focus();
  else if (key === "/") $("text").focus();
  else return stepper.handleKey(key);
  return true;
}

$("filters").oninput = () => {
  updateUrlState({ text: $("text").value || undefined, show: $("show").value });
  enqueueJob(() => loadList(0));
};
$("filters").onsubmit = (event) => {
  event.preventDefault();
  document.activeElement.blur();
  enqueueJob(() => listing.rows[0] && openTrace(listing.rows[0].id));
};
$("show").onchange = () => $("show").blur(); // otherwise the grading keys would change its value
$("newer").onclick = () => enqueueJob(() => loadList(Math.max(listing.page - 1, 0)));
$("older").onclick = () => enqueueJob(() => loadList(listing.page + 1));
$("before").onclick = () => openNeighbor("previous");
$("after").onclick = () => openNeighbor("next");
$("dataset").onclick = () => enqueueJob(() => downloadFile("dataset"));
$("listing").onclick = () => enqueueJob(() => downloadFile("listing", { id: currentTrace.id }));
for (const button of queryAll("#marks button")) button.onclick = () => gradeTrace(button.value, false);
$("note").oninput = () => {
  note.unsaved = true;
  enqueueJob(saveNote);
};
$("note").onblur = () => pollList(false);
addEventListener("focus", () => pollList(true, true));
addEventListener("beforeunload", (event) => note.unsaved && event.preventDefault());
