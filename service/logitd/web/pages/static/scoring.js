// Sends a file to be scored, and saves the answer.

import { element } from "./elements.js";
import { sendOnSubmit } from "./file_form.js";

const form = document.getElementById("score");
let saved;

sendOnSubmit(form, (request) => {
  const [rows, failed, warned] = ["X-Rows", "X-Failed-Rows", "X-Warned-Rows"].map((name) => Number(request.getResponseHeader(name)));
  const notes = JSON.parse(request.getResponseHeader("X-Messages"));
  const name = `${form.elements.file.files[0].name.split(".")[0]}-scored.csv`;
  URL.revokeObjectURL(saved);
  saved = URL.createObjectURL(request.response);
  const link = element("a", { textContent: name, href: saved, download: name });
  const summary = element("p", { textContent: `Scored ${(rows - failed).toLocaleString("en")} of ${rows.toLocaleString("en")} rows: ` });
  summary.append(link);
  link.click();
  const cautions = [
    failed && "The column “error” says why a row has no score.",
    warned && `${warned.toLocaleString("en")} of the scored rows had a value that is missing, or unlike those in training. The column “warnings” names it.`,
  ].filter(Boolean).map((textContent) => element("p", { textContent, className: "caution" }));
  return [summary, ...cautions, ...notes.map((textContent) => element("small", { textContent }))];
});
