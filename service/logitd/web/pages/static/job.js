// Following a training to its end. Only the server's word ends it, never a lost request.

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
