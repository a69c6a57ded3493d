// What all screens share: DOM helpers, the URL state, server requests, and the job queue.

export const $ = (id) => document.getElementById(id);
export const queryAll = (selector) => [...document.querySelectorAll(selector)];

/** Create an element. Strings become text nodes, so text from a file is never parsed as markup. */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** This tab's state. It is stored in the URL's fragment, so it survives a reload. */
export const urlState = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** Merge `changes` into `urlState` and the URL. An undefined value deletes its key. */
export function updateUrlState(changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined) delete urlState[name];
    else urlState[name] = String(value);
  }
  const hash = `#${new URLSearchParams(urlState)}`;
  if (hash !== location.hash) history.replaceState(null, "", hash);
}

export let currentScreen;

/** Show the elements of the screen `name`, and clear the previous screen's status message. */
export function showScreen(name) {
  if (name !== currentScreen) showStatus("");
  currentScreen = name;
  document.querySelector("main").className = name;
  for (const element of queryAll("[data-on]")) element.hidden = !element.dataset.on.split(" ").includes(name);
}

/** Show `text` in the message bar, with the CSS class `className` and the buttons `buttonIds`. */
export function showStatus(text, className = "", ...buttonIds) {
  Object.assign($("status"), { textContent: text, className });
  for (const button of queryAll("#messages button")) button.hidden = !buttonIds.includes(button.id);
}

/** Show `text` in the error bar; an empty string hides the bar. */
export function showError(text) {
  Object.assign($("error"), { textContent: text, hidden: !text });
}

class OfflineError extends Error {
  message = "The server does not answer, so the page takes no input. It resumes when the server is back.";
}

async function sendRequest(path, query, body) {
  const options = body && {
    method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body),
  };
  let response;
  let contents;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(query)}`, options);
    contents = await (response.headers.has("content-disposition") ? response.blob() : response.text());
  } catch {
    throw new OfflineError();
  }
  if (response.ok) return { response, contents };
  const { detail } = response.status < 500 ? JSON.parse(contents) : { detail: "The server failed. Its terminal shows the cause." };
  throw Object.assign(new Error(detail[0]?.msg ?? detail), { isRejected: response.status === 400, isStale: response.status === 409 });
}

export const getJson = async (path, query = {}) => JSON.parse((await sendRequest(path, query)).contents);
export const postJson = async (path, body) => JSON.parse((await sendRequest(path, {}, body)).contents);

/** Save the response of the endpoint `path` under the file name that the server gives. */
export async function downloadFile(path, query = {}) {
  const { response, contents } = await sendRequest(path, query);
  const [, fileName] = response.headers.get("content-disposition").split('"');
  createElement("a", { href: URL.createObjectURL(contents), download: fileName }).click();
}

/** The server's configuration, from `/api/setup` and `/api/names`. */
export const setup = {};
/** `refreshView` reloads the current view from the server. main.js sets it. */
export const hooks = { refreshView: undefined };

let jobQueue = Promise.resolve();
let pendingJobCount = 0;
let failureCount = 0;
let isOffline = false;

function addPendingJobs(count) {
  pendingJobCount += count;
  document.body.ariaBusy = pendingJobCount > 0;
}

/**
 * Run `job` after all earlier jobs, so that fast key presses keep their order. If a job fails, the
 * jobs queued behind it are dropped, since they assumed its result.
 */
export function enqueueJob(job, { keepsError = false } = {}) {
  const failureCountAtEnqueue = failureCount;
  const runJob = async () => {
    if (failureCountAtEnqueue !== failureCount || isOffline) return;
    await job();
    if (!keepsError) showError("");
  };
  addPendingJobs(1);
  jobQueue = jobQueue.then(runJob).catch(handleError).finally(() => addPendingJobs(-1));
}

async function handleError(error) {
  showError(error.message);
  if (error.isStale) await hooks.refreshView().catch(handleError);
  failureCount += 1;
  if (!(error instanceof OfflineError) || isOffline) return;
  isOffline = true;
  const retryConnection = () => getJson("setup").then(() => {
    isOffline = false;
    enqueueJob(hooks.refreshView);
  }, () => setTimeout(retryConnection, 500));
  retryConnection();
}
