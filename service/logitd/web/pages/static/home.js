// The training form: send a file once, read its columns, train on it, and go to the result.

import * as choices from "./choices.js";
import { form, part, remember, state } from "./choices.js";
import { follow, insist, reporter, runningJobs, showOther, stored } from "./job.js";
import { clearMessage, fieldFor, say } from "./messages.js";
import { ask, refusal, send } from "./requests.js";

const { file, target, model, start, cancel } = form.elements;
const report = reporter(part("working"));
const tabs = new BroadcastChannel(`trainings ${document.body.dataset.root}`);
let work = new AbortController();
let queue = Promise.resolve();

// Runs after the tasks before it, so that Train waits for a reading that a last change began.
// Cancel stops those that wait too. An error goes under its field, or else under `place` or the file.
function attempt(task, place) {
  if (work.signal.aborted) work = new AbortController();
  const { signal } = work;
  queue = queue.then(async () => {
    if (signal.aborted) return;
    clearMessage();
    part("working").hidden = false;
    try {
      await task(signal);
    } catch (error) {
      part("working").hidden = true;
      if (error.code === "not_found") remember({ upload: null });
      const column = part("choices").hidden ? null : error.errors?.[0]?.column;
      const fileField = part(part("sheet").hidden ? "drop" : "sheet");
      const otherwise = place && !part("choices").hidden ? place : fileField;
      say(fieldFor(form, error) ?? (column && choices.rowOf(column)) ?? otherwise, error.message);
    }
    part("working").hidden = true;
  });
}

function discardUpload() {
  if (state.upload) send("DELETE", `ui/uploads/${state.upload}`).catch(() => {});
  remember({ upload: null });
}

function takeFile(body) {
  if (!body || start.disabled) return;
  work.abort();
  attempt(async (signal) => {
    discardUpload();
    await choices.chooseFile(body);
    for (const id of ["choices", "sheet", "assumptions"]) part(id).hidden = true;
    report("Sending the file", 0);
    const onProgress = (progress) => report("Sending the file", progress);
    remember({ upload: (await ask("POST", "ui/uploads", { body, signal, onProgress })).id });
    await readTable(signal);
    target.focus();
  });
}

async function readTable(signal) {
  report("Reading the table");
  const table = await ask("GET", `ui/uploads/${state.upload}?${choices.readingOptions()}`, { signal });
  if (!choices.offerSheets(table.sheets)) return readTable(signal);
  part("assumptions").hidden = true;
  if (table.error) throw refusal(table.error);
  choices.showTable(table);
  part("choices").hidden = false;
  await checkName();
}

// Says under the name what training with it would do. Only the latest question's answer is shown.
async function checkName() {
  const question = () => `ui/name?${new URLSearchParams({ model: model.value, target: target.value })}`;
  const asked = question();
  const { taken, message, code } = await ask("GET", asked).catch((error) => error);
  if (asked !== question()) return;
  const className = code ? "alert" : taken ? "caution" : "quiet";
  Object.assign(part("prospect"), { textContent: message, className, hidden: false });
}

async function train(signal) {
  if (!state.upload) return say(part("drop"), "The server no longer has the file. Choose it again.");
  const missing = choices.missingChoice();
  if (missing) return say(...missing);
  const path = `ui/uploads/${state.upload}/train?${new URLSearchParams({ model: model.value })}`;
  remember({ request: [path, String(choices.trainingOptions())] });
  await finish(signal);
}

// The request is remembered until it is answered. Sent again after a reload, it gives the same job.
async function submit([path, options]) {
  report("Starting");
  const request = () => ask("POST", path, { body: new URLSearchParams(options) });
  const { id } = await insist(request, report).finally(() => remember({ request: null }));
  remember({ job: id });
  tabs.postMessage(id);
}

async function finish(signal) {
  if (state.request) await submit(state.request);
  lookAround();
  const job = await follow(state.job, signal, report).finally(() => remember({ job: null }));
  if (job.error) throw refusal(job.error);
  discardUpload();
  remember({ file: null, fields: {}, roles: [] });
  choices.showChoices();
  for (const id of ["choices", "sheet", "assumptions"]) part(id).hidden = true;
  if (signal.aborted) say(part("drop"), "Too late to cancel: ", ...stored(job));
  else location.assign(job.report);
}

// Until the form knows its own job, it cannot tell it from the others.
async function lookAround() {
  const running = await runningJobs();
  if (!state.request) for (const job of running) if (job.id !== state.job) showOther(job);
}

// After a reload. The choices are needed again only if the job has stored nothing.
async function resume(signal) {
  try {
    await finish(signal);
  } catch (error) {
    await readTable().catch(() => {});
    throw error;
  }
}

function whileTraining(task) {
  start.disabled = file.disabled = true;
  attempt(task, start);
  queue = queue.then(() => (start.disabled = file.disabled = false));
}

// The field is emptied, so that choosing the same file again is a change too.
file.addEventListener("change", () => {
  takeFile(file.files[0]);
  file.value = "";
});

form.addEventListener("input", ({ target: field }) => {
  if (field === file) return;
  choices.noteChoice(field);
  if (field === target) {
    remember({ fields: { ...state.fields, positive: "", negative: "" } });
    choices.offerOutcomes();
  }
  if (field === target || field === model) checkName();
  if (field === model) clearMessage();
});

form.addEventListener("change", ({ target: field }) => {
  if (choices.READING.includes(field.name) && state.upload) attempt(readTable);
});

// Enter trains only from the name. Elsewhere it ends the typing, so that the file is read anew.
form.addEventListener("keydown", (event) => {
  const { key, isComposing, target: field } = event;
  if (key !== "Enter" || isComposing || !field.matches("select, input:not([name=model], [type=file])")) return;
  event.preventDefault();
  field.blur();
  field.focus();
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!start.disabled && !part("choices").hidden) whileTraining(train);
});

cancel.addEventListener("click", () => work.abort());

// The whole page takes a drop, so that a near miss does not open the file in the browser.
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    form.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop") takeFile(event.dataTransfer.files[0]);
  });
}

// A page that Back brings out of the browser's memory would show a list and a form that are past.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

choices.showChoices();
if (state.request || state.job) whileTraining(resume);
else if (state.upload) attempt(readTable);
tabs.onmessage = lookAround;
document.addEventListener("visibilitychange", () => document.hidden || lookAround());
lookAround();
