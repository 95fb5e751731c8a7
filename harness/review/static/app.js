// The page's state: the class, the view, the queue of candidates and the undo history.

import { createElement, formatTime, getElement, getJson, postJson } from "./common.js";
import { Grid } from "./grid.js";
import { loadAudio, loadImage, playAudio, settings, stopAudio } from "./media.js";
import { showPrecision } from "./precision.js";
import { Spectrogram } from "./spectrogram.js";

const QUEUE_LENGTHS = { single: 4, check: 4, grid: 12 };
const MIN_FILTERED_CLASSES = 15;
const LEAD_SECONDS = 0.3;
const HINTS = {
  single: "Drag a handle to correct the bounds before you answer. Drag elsewhere to mark a missed event. Click to play from there.",
  check: "These detections are a random sample across confidence, and the model never learns from your answers. Check a few dozen.",
};

const state = { view: "single", label: null, summary: null, queue: [], history: [], isBusy: false };
let spectrogram, grid;

const showStatus = (text) => (getElement("status").textContent = text);
const isChecking = () => state.view === "check";

/** Run one action at a time, so that a key never applies to a candidate that is not shown yet. */
async function runAction(action) {
  if (state.isBusy) return;
  state.isBusy = document.body.ariaBusy = true;
  getElement("error").hidden = true;
  try {
    await action();
  } catch (error) {
    getElement("error-text").textContent = error.message;
    getElement("error").hidden = false;
  } finally {
    state.isBusy = document.body.ariaBusy = false;
  }
}

function showClasses() {
  const { classes } = state.summary;
  const filter = getElement("class-filter");
  filter.hidden = classes.length < MIN_FILTERED_CLASSES;
  const matches = classes.filter(({ name }) => name.toLowerCase().includes(filter.value.toLowerCase()));
  getElement("classes").replaceChildren(...matches.map(({ name, yes, no }) =>
    createElement("button",
      { ariaCurrent: name === state.label, onclick: () => runAction(() => loadQueue({ label: name })) },
      name, createElement("span", { className: "muted" }, `${yes} yes, ${no} no`))));
  getElement("class-names").replaceChildren(...classes.map(({ name }) => createElement("option", { value: name })));
}

function showCandidate(candidate) {
  getElement("question").textContent = `Is this ${state.label}?`;
  // A visible confidence would bias the check.
  const confidence = isChecking() || candidate.confidence === null ? "" : `, confidence ${candidate.confidence.toFixed(2)}`;
  getElement("location").textContent = `${formatTime(candidate.onset, 2)} in ${candidate.filename}${confidence}`;
  getElement("hint").textContent = HINTS[state.view];
  getElement("other").hidden = isChecking();
  getElement("missed").hidden = true;
  spectrogram = new Spectrogram(candidate);
  getElement("viewer").replaceChildren(spectrogram.element);
  spectrogram.followPlayback();
  if (!isChecking()) spectrogram.enableDragging(() => (getElement("missed").hidden = false));
  if (settings.autoplay.checked) playCandidate();
}

const playCandidate = () =>
  playAudio(spectrogram.candidate, spectrogram.bounds.onset - LEAD_SECONDS / settings.slowdown.value)
    .catch((error) => showStatus(error.message));

function drawSpectrograms() {
  if (!state.queue.length) return;
  if (state.view === "grid") return grid.draw();
  spectrogram.draw();
  spectrogram.drawAxes();
  // A failed preload is reported when its candidate is shown.
  for (const next of state.queue.slice(1)) Promise.allSettled([loadImage(next), loadAudio(next)]);
}

function showSummary(summary) {
  state.summary = summary;
  document.title = `Review: ${summary.title}`;
  getElement("title").textContent = summary.title;
  const duration = summary.hours < 1 ? `${Math.ceil(60 * summary.hours)} min` : `${summary.hours.toFixed(1)} h`;
  getElement("summary").textContent = `${summary.recording_count.toLocaleString("en")} recordings, ${duration}`;
  getElement("learn").hidden = !summary.has_model || isChecking();
  getElement("undo").disabled = !state.history.length;
  showClasses();
}

/** Show the queue of `label` in `view`, as the files on disk now give it. */
async function loadQueue({ label = state.label, view = state.view } = {}) {
  const query = { count: QUEUE_LENGTHS[view], check: view === "check", ...(label === null ? {} : { label }) };
  const { summary, ...response } = await getJson("queue", query);
  Object.assign(state, { view, label: response.label, queue: response.candidates });
  stopAudio();
  showSummary(summary);
  const isEmpty = !state.queue.length;
  for (const tab of document.querySelectorAll("[role=tab]")) tab.ariaSelected = tab.dataset.view === view;
  document.body.classList.toggle("checking", isChecking());
  getElement("candidate").hidden = isEmpty || view === "grid";
  getElement("grid").hidden = isEmpty || view !== "grid";
  getElement("precision").hidden = !response.estimates.length;
  getElement("placeholder").hidden = !isEmpty;
  getElement("placeholder").textContent = state.label === null
    ? "There are no detections to review."
    : `No candidates of ${state.label} are left. Choose another class${getElement("learn").hidden ? "" : ", or press Learn to look again"}.`;
  if (response.estimates.length) {
    const { threshold } = summary.classes.find(({ name }) => name === state.label);
    showPrecision(response.estimates, threshold, summary.has_model ? saveThreshold : null);
  }
  if (isEmpty) return;
  if (view === "grid") {
    getElement("grid-question").textContent = `Which of these are ${state.label}?`;
    grid = new Grid(state.queue);
  } else {
    showCandidate(state.queue[0]);
  }
  drawSpectrograms();
}

const saveThreshold = (threshold) => runAction(async () => {
  await postJson("threshold", { label: state.label, threshold });
  showStatus(`Saved the threshold ${threshold} in the model.`);
  await loadQueue();
});

/** Save `verdicts`. The server answers once they are on disk. */
async function saveVerdicts(verdicts, description) {
  showStatus("Saving…");
  const check = isChecking();
  const { replaced } = await postJson("verdicts", { check, add: verdicts }).catch((error) => {
    showStatus("Not saved.");
    throw error;
  });
  state.history.push({ label: state.label, view: state.view, change: { check, add: replaced, remove: verdicts } });
  showStatus(`Saved: ${description}.`);
}

/** Give the shown candidate `verdict`, as an event of the class `label`. */
async function decideCandidate(verdict, label = state.label) {
  const { candidate, bounds } = spectrogram;
  const verdicts = [{ ...candidate, ...(verdict === "no" ? {} : bounds), event_label: label, verdict }];
  const isMovedAway = verdict !== "no" && (bounds.offset <= candidate.onset || bounds.onset >= candidate.offset);
  if (label !== state.label || isMovedAway) verdicts.unshift({ ...candidate, verdict: "no" });
  await saveVerdicts(verdicts, label === state.label ? verdict : label);
  await loadQueue();
}

const ACTIONS = {
  yes: () => decideCandidate("yes"),
  no: () => decideCandidate("no"),
  unsure: () => decideCandidate("unsure"),
  other: () => getElement("class-dialog").showModal(),
  replay: () => void playCandidate(),
  retry: () => loadQueue(),
  "all-yes": () => grid.setAll("yes"),
  "all-no": () => grid.setAll("no"),
  async "save-grid"() {
    const verdicts = grid.listVerdicts();
    await saveVerdicts(verdicts, `${verdicts.length} of ${state.queue.length} tiles`);
    await loadQueue();
  },
  async missed() {
    await saveVerdicts([{ ...spectrogram.candidate, ...spectrogram.marked, verdict: "yes" }], "a missed event");
    spectrogram.element.querySelector(".marked").className = "box saved";
    getElement("missed").hidden = true;
    getElement("undo").disabled = false;
  },
  async undo() {
    const { change, ...position } = state.history.at(-1);
    await postJson("verdicts", change);
    state.history.pop();
    showStatus("Undone.");
    await loadQueue(position);
  },
  async learn() {
    showStatus("Learning…");
    const { is_changed: isChanged } = await postJson("learn").finally(() => showStatus(""));
    showStatus(isChanged ? "Learned from your verdicts." : "There are no new verdicts to learn from.");
    await loadQueue();
  },
};

for (const [id, action] of Object.entries(ACTIONS)) getElement(id).onclick = () => runAction(action);
for (const tab of document.querySelectorAll("[role=tab]")) {
  tab.onclick = () => runAction(() => loadQueue({ view: tab.dataset.view }));
}
getElement("class-filter").oninput = showClasses;
getElement("class-dialog").onsubmit = ({ target: form }) => {
  const label = form.elements.label.value.trim();
  if (label) runAction(() => decideCandidate("yes", label));
};
getElement("class-dialog").onclose = ({ target }) => target.firstElementChild.reset();
getElement("display").oninput = drawSpectrograms;
getElement("display").onchange = ({ target }) => target.matches("select, [type=number]") && target.blur();
addEventListener("resize", () => state.view === "grid" || spectrogram?.drawAxes());
addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("dialog[open] *, [type=search]");
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const buttons = [...document.querySelectorAll("[data-key]")];
  const button = buttons.find((item) => item.dataset.key === event.key.toLowerCase() && item.offsetParent);
  if (!button) return;
  event.preventDefault();
  button.click();
});
runAction(loadQueue);
