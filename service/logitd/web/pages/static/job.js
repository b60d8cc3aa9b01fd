// Following trainings to their end. Only the server's word ends one, never a lost request.

import { element } from "./elements.js";
import { ask, Unreachable } from "./requests.js";

const STAGES = {
  queued: "Waiting for its turn",
  reading: "Reading the table",
  fitting: "Fitting the model",
  evaluating: "Testing on unseen rows",
  storing: "Storing the model",
};
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// Repeats a request until the server answers it.
export async function insist(request, report) {
  for (;;) {
    try {
      return await request();
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      report("The server cannot be reached. The training may go on there. Trying again");
      await pause(1000);
    }
  }
}

// Gives the ended job. Once `signal` is aborted, each request asks for the job to be cancelled.
export async function follow(id, signal, report) {
  for (;;) {
    const job = await insist(() => ask(signal.aborted ? "DELETE" : "GET", `ui/jobs/${id}`, { timeout: 15_000 }), report);
    if (job.finished_at) return job;
    report(signal.aborted ? "Cancelling" : (STAGES[job.stage] ?? "Training"), job.progress);
    await pause(200);
  }
}

// Shows a stage and its progress, if that is known, in a card of the tray.
export const reporter = (card, prefix = "") => (stage, progress) => {
  const [status, bar] = card.querySelectorAll("[role=status], progress");
  if (status.textContent !== `${prefix}${stage}…`) status.textContent = `${prefix}${stage}…`;
  if (progress === undefined) bar.removeAttribute("value");
  else bar.value = progress;
};

export function stored({ model, report, result: { version, serving } }) {
  const link = element("a", { href: report, textContent: "See its report" });
  return [`version ${version} of ${model} is stored, and ${serving ? "serves" : "does not serve"}. `, link];
}

export async function runningJobs() {
  const { jobs } = await ask("GET", "jobs?limit=100").catch(() => ({ jobs: [] }));
  return jobs.filter((job) => !job.finished_at).reverse();
}

// Gives a card to a training that another tab, or a caller of the API, has started.
export async function showOther({ id, model }) {
  if (document.getElementById(id)) return;
  const card = document.getElementById("training").content.firstElementChild.cloneNode(true);
  const [status, button, bar] = card.querySelectorAll("[role=status], button, progress");
  const cancelled = new AbortController();
  card.id = id;
  button.onclick = () => cancelled.abort();
  document.getElementById("tray").append(card);
  const job = await follow(id, cancelled.signal, reporter(card, `${model}: `)).catch(({ message }) => ({ error: { detail: message } }));
  status.replaceChildren(...(job.error ? [`${model}: ${job.error.detail}`] : ["Done: ", ...stored(job)]));
  bar.remove();
  Object.assign(button, { textContent: "Close", onclick: () => card.remove() });
}
