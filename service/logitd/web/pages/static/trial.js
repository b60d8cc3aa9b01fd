// After each change, asks the server for the page anew and takes over the parts that differ.

import { draw } from "./picture.js";

const form = document.getElementById("row");
const fault = document.getElementById("fault");
const copy = document.getElementById("copy");
let changes = 0;
let asking = false;

function complain(text) {
  fault.textContent = text;
  fault.hidden = !text;
  form.parentElement.classList.toggle("stale", Boolean(text));
}

async function predict() {
  const wrong = form.querySelector("input[name]:invalid");
  if (wrong) return complain(`${wrong.labels[0].textContent}: ${wrong.validationMessage}`);
  const reply = await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  if (reply.status === 401) return location.reload();
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!reply.ok) return complain(page.getElementById("fault")?.textContent ?? reply.statusText);
  for (const part of document.querySelectorAll("[data-renewed]")) {
    part.replaceChildren(...page.getElementById(part.id).childNodes);
  }
  copy.textContent = "Copy";
  complain("");
  draw();
}

// One request at a time, and the last is always of the values that the form holds now.
async function catchUp() {
  asking = true;
  for (let seen; seen !== changes; ) {
    seen = changes;
    await predict().catch(() => complain("The server cannot be reached."));
  }
  asking = false;
}

form.addEventListener("input", ({ target }) => {
  const twin = form.elements[target.dataset.for] ?? form.querySelector(`[data-for="${target.name}"]`);
  if (twin) twin.value = target.value;
  changes += 1;
  if (!asking) catchUp();
});

form.addEventListener("submit", (event) => event.preventDefault());

// Browsers keep the clipboard from a page on plain http. There, selecting is the next best thing.
copy.addEventListener("click", async () => {
  const command = document.getElementById("command");
  getSelection().selectAllChildren(command);
  await navigator.clipboard?.writeText(command.textContent);
  copy.textContent = navigator.clipboard ? "Copied" : "Selected";
});

draw();
