// The look that all charts share. Chart.js is loaded before this.

export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export const percent = (share) =>
  Number.isFinite(share) ? `${Number((100 * share).toFixed(1))}%` : "–";

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Chart.defaults.color = colour("quiet");
Chart.defaults.borderColor = colour("line");
Chart.defaults.plugins.legend.display = false;

export const axis = (text, more) => ({ title: { display: true, text }, ...more });

export const line = (data, name, more) => ({
  data,
  showLine: true,
  clip: false,
  pointRadius: 0,
  borderWidth: 2.5,
  borderColor: colour(name),
  backgroundColor: colour(name),
  ...more,
});

export const dashed = (data, name, more) => line(data, name, { borderWidth: 1.5, borderDash: [5, 4], ...more });
