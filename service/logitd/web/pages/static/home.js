// The training form: read a file's columns, train on it, follow the job, and go to the result.

const form = document.getElementById("train");
const { file, target, positive, model, start, cancel } = form.elements;
const part = (id) => document.getElementById(id);
const STAGES = {
  queued: "Waiting for its turn",
  reading: "Reading the table",
  fitting: "Fitting the weights",
  evaluating: "Testing on unseen rows",
  storing: "Storing the model",
};
let columns = [];
let work = new AbortController();

function report(stage, share) {
  if (part("stage").textContent !== `${stage}…`) part("stage").textContent = `${stage}…`;
  form.querySelector("progress").value = share;
}

// XMLHttpRequest, because fetch does not tell how far an upload is.
function ask(method, path, { body, signal } = {}) {
  return new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    request.open(method, path);
    request.setRequestHeader("Prefer", "respond-async");
    request.upload.onprogress = ({ loaded, total }) => report("Sending the file", loaded / total);
    request.onerror = () => reject(new Error("The server cannot be reached, or the file has changed. Choose it again."));
    request.onabort = () => reject(new Error("Cancelled."));
    request.onload = () => {
      if (request.status === 401) location.reload();
      else if (request.status < 300) resolve(request.response);
      else reject(new Error(request.response?.detail ?? `The server answered ${request.status}.`));
    };
    signal?.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}

async function attempt(task) {
  const busy = (is) => {
    file.disabled = start.disabled = is;
    part("working").hidden = !is;
  };
  work = new AbortController();
  part("fault").hidden = true;
  busy(true);
  try {
    return await task(work.signal);
  } catch (error) {
    Object.assign(part("fault"), { textContent: error.message, hidden: false });
  } finally {
    busy(false);
  }
}

function readingOptions() {
  const given = [...part("reading").querySelectorAll("[name]")].filter(({ value }) => value);
  return Object.fromEntries(given.map(({ name, value }) => [name, value]));
}

async function readColumns() {
  part("choices").hidden = true;
  const [body] = file.files;
  const path = `/ui/columns?${new URLSearchParams(readingOptions())}`;
  const found = body && (await attempt((signal) => ask("POST", path, { body, signal })));
  if (body && !found) part("reading").open = true;
  if (!found) return;
  ({ columns } = found);
  offerTargets();
  part("inputs").replaceChildren(...columns.map(checkbox));
  const stem = body.name.split(".")[0].normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "");
  model.value = stem.replace(/[^a-z0-9_]+/g, "-").replace(/^[-_]+|-$/g, "").slice(0, 64);
  offerOutcomes();
  part("choices").hidden = false;
  target.focus();
}

function offerTargets() {
  const groups = ["Columns with two values", "Other columns"].map((label) =>
    Object.assign(document.createElement("optgroup"), { label }),
  );
  for (const { name, values } of columns) groups[values?.length === 2 ? 0 : 1].append(new Option(name, name));
  target.replaceChildren(new Option("Choose a column", ""), ...groups.filter((group) => group.firstChild));
  if (groups[0].childElementCount === 1) target.value = groups[0].firstChild.value;
}

const targetValues = () => columns.find(({ name }) => name === target.value)?.values ?? [];

function offerOutcomes() {
  const values = targetValues();
  const against = values.length > 2 ? ", against all others" : "";
  const options = values.map((value) => new Option(value + against, value));
  positive.replaceChildren(new Option(against ? "Choose a value" : "Automatic", ""), ...options);
  positive.required = Boolean(against);
  part("outcome").hidden = values.length < 2;
  for (const box of part("inputs").querySelectorAll("input")) box.parentElement.hidden = box.value === target.value;
}

function checkbox({ name }) {
  const label = Object.assign(document.createElement("label"), { className: "check" });
  label.append(Object.assign(document.createElement("input"), { type: "checkbox", value: name, checked: true }), name);
  return label;
}

function trainingRequest() {
  const query = new URLSearchParams({ ...readingOptions(), target: target.value, baselines: true });
  if (positive.value) query.set("positive", positive.value);
  if (targetValues().length > 2) query.set("negative", "*");
  for (const { value } of part("inputs").querySelectorAll("label:not([hidden]) input:not(:checked)")) {
    query.append("exclude", `"${value.replaceAll('"', '""')}"`);
  }
  return `/models/${encodeURIComponent(model.value)}/train?${query}`;
}

async function train(signal) {
  let job = await ask("POST", trainingRequest(), { body: file.files[0], signal });
  while (!job.finished_at) {
    report(STAGES[job.stage], job.progress);
    await new Promise((resolve) => setTimeout(resolve, 200));
    job = await ask(signal.aborted ? "DELETE" : "GET", `/jobs/${job.id}`);
  }
  if (job.error) throw new Error(job.error.detail);
  location.assign(`/ui/models/${job.model}/versions/${job.result.version}`);
}

file.addEventListener("change", readColumns);
part("reading").addEventListener("change", readColumns);
target.addEventListener("change", offerOutcomes);
cancel.addEventListener("click", () => work.abort());
form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(train);
});

// The whole page takes a drop, so that a near miss does not open the file in the browser.
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    form.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop" && !file.disabled) {
      file.files = event.dataTransfer.files;
      readColumns();
    }
  });
}
