// Draws the prediction that the page holds: its bars, and below them the S-curve on the same axis.

import { axis, colour, dashed, line, percent } from "./charts.js";

const FURTHEST = 40;
const picture = document.querySelector(".picture");
const tracks = () => [...picture.querySelectorAll(".track")];
const result = () => document.getElementById("result").dataset;

// A sum beyond the end of the axis is drawn at the end.
const within = (end, sum) => Math.min(Math.max(sum, -end), end);

function placeBars({ scales: { x } }) {
  const pixel = (value) => `${x.getPixelForValue(within(x.max, value))}px`;
  picture.style.setProperty("--zero", pixel(0));
  for (const track of tracks()) {
    track.style.setProperty("--start", pixel(track.dataset.start));
    track.style.setProperty("--end", pixel(track.dataset.end));
  }
}

function shadeAnswers({ ctx, chartArea: { left, top, bottom, width }, scales: { y } }) {
  const cut = y.getPixelForValue(Number(result().threshold));
  ctx.fillStyle = colour("up-soft");
  ctx.fillRect(left, top, width, cut - top);
  ctx.fillStyle = colour("down-soft");
  ctx.fillRect(left, cut, width, bottom - cut);
}

// The curve leaves the top left and the bottom right free, so the answers are named there.
function label({ ctx, chartArea: area, scales: { x, y } }) {
  const { sum, probability, chance, threshold, positive, negative } = result();
  const cut = y.getPixelForValue(Number(threshold));
  const write = (text, name, align, left, top) => {
    const height = Math.min(Math.max(top, area.top + 10), area.bottom - 10);
    const halo = colour(height < cut ? "up-soft" : "down-soft");
    Object.assign(ctx, { fillStyle: colour(name), strokeStyle: halo, lineWidth: 5, lineJoin: "round", textAlign: align });
    ctx.strokeText(text, left, height, area.width / 2);
    ctx.fillText(text, left, height, area.width / 2);
  };
  const side = sum < 0 ? -1 : 1;
  const outward = Math.abs(sum) < 0.55 * x.max ? side : -side;
  ctx.save();
  Object.assign(ctx, { font: `600 12px ${Chart.defaults.font.family}`, textBaseline: "middle" });
  write(`answer: ${positive}`, "up", "left", area.left + 8, cut - 12);
  write(`answer: ${negative}`, "down", "right", area.right - 8, cut + 13);
  ctx.font = `700 14px ${Chart.defaults.font.family}`;
  const [across, up] = [x.getPixelForValue(within(x.max, sum)), y.getPixelForValue(Number(probability))];
  write(chance, "ink", outward > 0 ? "left" : "right", across + 9 * outward, up + 16 * side);
  ctx.restore();
}

const chart = new Chart("curve", {
  type: "scatter",
  options: {
    events: [],
    layout: { autoPadding: false, padding: { top: 8, right: 8 } },
    scales: {
      x: axis("Sum", { ticks: { count: 5, maxRotation: 0, format: { notation: "compact" } } }),
      y: axis("Chance", { min: 0, max: 1, ticks: { stepSize: 0.25, callback: percent } }),
    },
  },
  plugins: [{ afterUpdate: placeBars, beforeDraw: shadeAnswers, afterDatasetsDraw: label }],
});

export function draw() {
  const [probability, threshold] = [Number(result().probability), Number(result().threshold)];
  const furthest = Math.max(...tracks().map((track) => Math.abs(track.dataset.end)));
  const end = Math.min(2 * Math.max(2, Math.ceil(furthest / 1.9)), FURTHEST);
  const sum = within(end, result().sum);
  const bend = Array.from({ length: 81 }, (_, place) => Math.min(end, 10) * (place / 40 - 1));
  const sums = [-end, ...bend, end];
  const point = { x: sum, y: probability };
  Object.assign(chart.options.scales.x, { min: -end, max: end });
  chart.data.datasets = [
    line([point], "ink", { pointRadius: 6 }),
    line([{ x: sum, y: 1.1 }, point, { x: -end, y: probability }], "ink", { borderWidth: 2 }),
    line(sums.map((x) => ({ x, y: 1 / (1 + Math.exp(-x)) })), "up", { borderWidth: 3 }),
    dashed([{ x: -end, y: threshold }, { x: end, y: threshold }], "quiet"),
  ];
  chart.update();
}
