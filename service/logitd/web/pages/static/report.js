// The report's threshold slider, its validation on a file, and its printing.

import { element } from "./elements.js";
import { nodesOf, sendOnSubmit } from "./file_form.js";

const percent = (share) => (Number.isFinite(share) ? `${Number((100 * share).toFixed(share < 0.01 ? 3 : 1))}%` : "–");

// `kinds` names the counts by what they mean for the outcome that the report seeks.
function follow(slider, { stops, kinds, isWeighted }) {
  const revision = document.getElementById("revise");
  const save = revision.querySelector("button");

  function show() {
    const stop = stops[slider.value];
    const [found, missed, alarms, passed] = kinds.map((kind) => stop[kind]);
    const rows = found + missed + alarms + passed;
    const count = (amount) => (isWeighted ? percent(amount / rows) : amount.toLocaleString("en", { maximumFractionDigits: 0 }));
    const shown = {
      threshold: stop.label,
      accuracy: percent((found + passed) / rows),
      recall: percent(found / (found + missed)),
      precision: percent(found / (found + alarms)),
    };
    for (const cell of document.querySelectorAll("[data-count]")) {
      cell.textContent = shown[cell.dataset.count] ?? count(stop[cell.dataset.count]);
    }
    slider.ariaValueText = stop.label;
    revision.elements.threshold.value = stop.threshold;
    save.disabled = stop.is_default;
    const dot = document.getElementById("chosen");
    dot?.setAttribute("cx", percent(alarms / (alarms + passed)));
    dot?.setAttribute("cy", percent(missed / (found + missed)));
  }

  function returnToOwnThreshold() {
    slider.value = stops.findIndex((stop) => stop.is_default);
    show();
  }

  slider.addEventListener("input", show);
  revision.addEventListener("submit", () => (save.disabled = true));
  addEventListener("beforeprint", returnToOwnThreshold);
  returnToOwnThreshold();
}

const slider = document.getElementById("threshold");
if (slider) follow(slider, JSON.parse(document.getElementById("stops").textContent));

const validation = document.querySelector("#validation form");
sendOnSubmit(validation, async (request) => [element("h3", { textContent: validation.elements.file.files[0].name }), ...(await nodesOf(request))]);

// A model card holds what the screen keeps folded.
addEventListener("beforeprint", () => {
  for (const section of document.querySelectorAll("details")) section.open = true;
});
document.getElementById("print").addEventListener("click", () => print());
