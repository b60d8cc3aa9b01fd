// The training form: send a file once, read its columns, train on it, and go to the result.

import * as choices from "./choices.js";
import { form, part, remember, state } from "./choices.js";
import { element } from "./elements.js";
import { follow, insist } from "./job.js";
import { clearMessage, fieldFor, say } from "./messages.js";
import { ask, refusal, send } from "./requests.js";

const { file, target, model, start, cancel } = form.elements;
let work = new AbortController();
let queue = Promise.resolve();

function report(stage, progress) {
  if (part("stage").textContent !== `${stage}…`) part("stage").textContent = `${stage}…`;
  if (progress === undefined) form.querySelector("progress").removeAttribute("value");
  else form.querySelector("progress").value = progress;
}

// Runs after the tasks before it, so that Train waits for a reading that a last change began.
// Cancel stops those that wait too. An error goes under its field, or else under `place`.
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
      say(fieldFor(form, error) ?? (column && choices.rowOf(column)) ?? place, error.message);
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
    choices.chooseFile(body.name);
    for (const id of ["choices", "sheet", "assumptions"]) part(id).hidden = true;
    report("Sending the file", 0);
    const onProgress = (progress) => report("Sending the file", progress);
    remember({ upload: (await ask("POST", "ui/uploads", { body, signal, onProgress })).id });
    await readTable(signal);
    target.focus();
  }, part("drop"));
}

async function readTable(signal) {
  report("Reading the table");
  choices.showTable(await ask("GET", `ui/uploads/${state.upload}?${choices.readingOptions()}`, { signal }));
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
  part("working").scrollIntoView({ block: "nearest" });
  report("Starting");
  const path = `ui/uploads/${state.upload}/train?${new URLSearchParams({ model: model.value })}`;
  const job = await insist(() => ask("POST", path, { body: choices.trainingOptions() }), report);
  remember({ job: job.id });
  await finish(signal);
}

async function finish(signal) {
  const job = await follow(state.job, signal, report).finally(() => remember({ job: null }));
  if (job.error) throw refusal(job.error);
  discardUpload();
  remember({ file: null, fields: {}, roles: [] });
  part("choices").hidden = true;
  if (!signal.aborted) return location.assign(job.report);
  const { version, serving } = job.result;
  const link = element("a", { href: job.report, textContent: "See its report" });
  say(part("drop"), `Too late to cancel: version ${version} of ${job.model} is stored, and ${serving ? "serves" : "does not serve"}. `, link);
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
  attempt(task, part("working"));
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
  if (choices.READING.includes(field.name) && state.upload) attempt(readTable, part("drop"));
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
if (state.job) whileTraining(resume);
else if (state.upload) attempt(readTable, part("drop"));
