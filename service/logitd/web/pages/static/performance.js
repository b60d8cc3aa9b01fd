// Live performance over time: each period's log-loss, against that of training's test.

import { axis, colour, dashed, line } from "./charts.js";

const { period, periods, held_out: heldOut } = JSON.parse(document.getElementById("plotted").textContent);
const parts = {
  hour: { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" },
  month: { month: "short", year: "numeric" },
}[period] ?? { day: "numeric", month: "short" };
const dates = new Intl.DateTimeFormat("en-GB", { ...parts, timeZone: "UTC" });
const colours = periods.map(({ status }) => colour({ ok: "up", degraded: "bad" }[status] ?? "edge"));
const losses = line(periods.map(({ log_loss: loss }) => loss), "up", {
  pointRadius: 4,
  pointBackgroundColor: colours,
  pointBorderColor: colours,
  spanGaps: true,
});

new Chart("over-time", {
  type: "line",
  data: {
    labels: periods.map(({ start }) => dates.format(new Date(start))),
    datasets: [losses, dashed(periods.map(() => heldOut?.log_loss), "edge", { pointStyle: "line", pointRadius: 10 })],
  },
  options: {
    scales: {
      x: axis(`Start of the ${period}, in UTC`, { offset: true, ticks: { maxRotation: 0, maxTicksLimit: 6 } }),
      y: axis("Log-loss", { beginAtZero: true }),
    },
  },
});
