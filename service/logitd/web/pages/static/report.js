// The report's charts, and the threshold slider.

import { axis, dashed, line, percent, shareAxis } from "./charts.js";

const { metrics, fit, guessing } = JSON.parse(document.getElementById("plotted").textContent);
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
  const { cuts } = metrics;
  const [tp, fp, positives, negatives] = [cuts.tp[place], cuts.fp[place], cuts.tp[0], cuts.fp[0]];
  const counts = { tp, fp, fn: positives - tp, tn: negatives - fp };
  const shares = {
    threshold: place / 100,
    accuracy: (tp + counts.tn) / (positives + negatives),
    recall: tp / positives,
    precision: tp / (tp + fp),
  };
  for (const cell of document.querySelectorAll("[data-count]")) {
    const name = cell.dataset.count;
    cell.textContent =
      name in shares ? percent(shares[name]) : counts[name].toLocaleString("en", { maximumFractionDigits: 1 });
  }
  if (roc) {
    roc.data.datasets[0].data = [{ x: fp / negatives, y: shares.recall }];
    roc.update();
  }
}

const slider = document.getElementById("threshold");
if (slider) {
  slider.addEventListener("input", () => cutAt(slider.valueAsNumber));
  cutAt(slider.valueAsNumber);
}
