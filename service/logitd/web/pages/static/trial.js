// After each change, asks the server for the page anew and takes over the parts that differ.

import { element } from "./elements.js";
import { draw } from "./picture.js";

const form = document.getElementById("row");
const trial = form.parentElement;
const copy = document.getElementById("copy");
let changes = 0;
let asking = false;

const values = () => new URLSearchParams(new FormData(form));
const twinOf = (field) => form.elements[field.dataset.for] ?? form.querySelector(`[data-for="${field.name}"]`);

// NaN for all but a plain spelling, and for 1,234, whose comma could mark thousands or decimals.
function numberIn({ name, value }) {
  const [, digits = "", percent] = value.match(/^\s*(?![-+]?[1-9]\d{0,2},\d{3}(?!\d))([-+]?\d*[.,]?\d*(?:e[-+]?\d+)?)\s*(%?)\s*$/i) ?? [];
  return parseFloat(digits.replace(",", ".")) / (percent && name === "threshold" ? 100 : 1);
}

async function predict() {
  const reply = await fetch(form.action, { method: "POST", body: values(), signal: AbortSignal.timeout(10_000) });
  if (reply.status === 401) return location.reload();
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!page.getElementById("verdict")) return fail(page.getElementById("fault")?.textContent ?? `The server answered ${reply.status}.`);
  for (const part of document.querySelectorAll("[data-renewed]")) {
    const renewed = page.getElementById(part.id);
    if (renewed) part.replaceChildren(...renewed.childNodes);
  }
  trial.classList.toggle("failed", !reply.ok);
  form.querySelector(".field:focus-within .remark")?.scrollIntoView({ block: "nearest" });
  copy.textContent = "Copy";
  draw();
}

function fail(reason) {
  const words = element("p", { className: "fault", textContent: `No prediction. ${reason}` });
  document.getElementById("verdict").replaceChildren(words);
  trial.classList.add("failed");
}

// One request at a time, and the last is always of the values that the form holds now.
async function catchUp() {
  sessionStorage.setItem(form.action, values());
  changes += 1;
  if (asking) return;
  asking = trial.ariaBusy = true;
  for (let seen; seen !== changes; ) {
    seen = changes;
    await predict().catch(() => fail("The server cannot be reached. Change a value to try again."));
  }
  asking = trial.ariaBusy = false;
}

function matchTwin(field) {
  const twin = twinOf(field);
  if (twin && Number.isFinite(numberIn(field))) twin.value = numberIn(field);
}

form.addEventListener("input", ({ target }) => {
  matchTwin(target);
  catchUp();
});

// An arrow key moves a number by a notch of its slider, and with Shift by ten.
form.addEventListener("keydown", (event) => {
  const { target: field, key, shiftKey } = event;
  const notches = { ArrowUp: 1, ArrowDown: -1 }[key] * (shiftKey ? 10 : 1);
  const moved = field.dataset.step && numberIn(field) + notches * field.dataset.step;
  if (!Number.isFinite(moved)) return;
  event.preventDefault();
  field.value = Number(moved.toPrecision(14));
  field.dispatchEvent(new Event("input", { bubbles: true }));
});

form.addEventListener("reset", () => setTimeout(catchUp));
form.addEventListener("submit", (event) => event.preventDefault());

// Browsers keep the clipboard from a page on plain http. There, selecting is the next best thing.
copy.addEventListener("click", async () => {
  const command = document.getElementById("command");
  getSelection().selectAllChildren(command);
  await navigator.clipboard?.writeText(command.textContent);
  copy.textContent = navigator.clipboard ? "Copied" : "Selected";
});

draw();

const remembered = new URLSearchParams(sessionStorage.getItem(form.action) ?? "");
for (const [name, value] of remembered) {
  const field = form.elements[name];
  if (field) matchTwin(Object.assign(field, { value }));
}
if (remembered.size) catchUp();
