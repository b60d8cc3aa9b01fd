// The report's charts, and the threshold slider.

import { axis, dashed, line, percent, shareAxis } from "./charts.js";

const { metrics, fit, guessing, stops } = JSON.parse(document.getElementById("plotted").textContent);
const diagonal = () => dashed([{ x: 0, y: 0 }, { x: 1, y: 1 }], "edge");

function plot(id, x, y, datasets) {
  const canvas = document.getElementById(id);
  const options = { scales: { x, y }, layout: { autoPadding: false, padding: 8 } };
  return canvas && new Chart(canvas, { type: "scatter", data: { datasets: datasets() }, options });
}

const roc = plot("roc", shareAxis("False alarms"), shareAxis("Found"), () => [
  line([], "ink", { pointRadius: 5 }),
  line(metrics.roc.map(({ fpr, tpr }) => ({ x: fpr, y: tpr })), "up"),
  diagonal(),
]);

plot("calibration", shareAxis("Chance given"), shareAxis("Share observed"), () => [
  line(metrics.calibration.map((at) => ({ x: at.predicted, y: at.observed })), "up", { pointRadius: 4 }),
  diagonal(),
]);

plot("loss", axis("Step", { bounds: "data", ticks: { precision: 0 } }), axis("Loss"), () => [
  line(fit.loss_trace.map((y, x) => ({ x, y })), "up", { pointRadius: fit.loss_trace.length > 40 ? 0 : 4 }),
  dashed([0, fit.loss_trace.length - 1].map((x) => ({ x, y: guessing })), "edge"),
]);

function cutAt(place) {
  const { threshold, tp, fp, fn, tn } = stops[place];
  const count = (rows) => rows.toLocaleString("en", { maximumFractionDigits: 1 });
  const shown = {
    threshold,
    accuracy: percent((tp + tn) / (tp + fp + fn + tn)),
    recall: percent(tp / (tp + fn)),
    precision: percent(tp / (tp + fp)),
  };
  for (const cell of document.querySelectorAll("[data-count]")) {
    cell.textContent = shown[cell.dataset.count] ?? count(stops[place][cell.dataset.count]);
  }
  slider.ariaValueText = threshold;
  if (roc) {
    roc.data.datasets[0].data = [{ x: fp / (fp + tn), y: tp / (tp + fn) }];
    roc.update();
  }
}

function returnToOwnThreshold() {
  slider.value = stops.findIndex((stop) => stop.is_default);
  cutAt(slider.valueAsNumber);
}

const slider = document.getElementById("threshold");
if (slider) {
  slider.addEventListener("input", () => cutAt(slider.valueAsNumber));
  addEventListener("beforeprint", returnToOwnThreshold);
  returnToOwnThreshold();
}

// A model card holds what the screen keeps folded.
addEventListener("beforeprint", () => {
  for (const section of document.querySelectorAll("details")) section.open = true;
});
document.getElementById("print").addEventListener("click", () => print());
