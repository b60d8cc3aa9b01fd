// A form that sends its file and options, if it has them, and shows what came of it in its `.result`.

import { clearMessage, fieldFor, say } from "./messages.js";
import { send } from "./requests.js";

// `show` turns the finished request into the nodes of the result.
export function sendOnSubmit(form, show) {
  const result = form.querySelector(".result");
  const onProgress = (progress) => (result.textContent = progress < 1 ? `Sending the file: ${Math.round(100 * progress)}%` : "Working…");

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const { submitter } = event;
    const body = form.elements.file && new FormData(form);
    for (const [name, value] of [...(body ?? [])]) if (!value) body.delete(name);
    clearMessage();
    onProgress(1);
    submitter.disabled = true;
    try {
      result.replaceChildren(...(await show(await send("POST", form.action, { body, onProgress }))));
      result.scrollIntoView({ block: "nearest" });
    } catch (error) {
      result.replaceChildren();
      say(fieldFor(form, error) ?? result, error.message);
    }
    submitter.disabled = false;
  });
}
