// A form that sends its file and options, if it has them, and shows what came of it in its `.result`.

import { clearMessage, fieldFor, say } from "./messages.js";
import { send } from "./requests.js";

// For an answer that is a piece of the page.
export const nodesOf = async ({ response }) => new DOMParser().parseFromString(await response.text(), "text/html").body.childNodes;

// `show` turns the finished request into the nodes of the result.
export function sendOnSubmit(form, show) {
  const result = form.querySelector(".result");
  const onProgress = (progress) => (result.textContent = progress < 1 ? `Sending the file: ${Math.round(100 * progress)}%` : "Working…");
  let sending;

  // A result is of the file and options that were sent, so it goes when they change.
  function forget() {
    sending?.abort();
    result.replaceChildren();
    clearMessage();
  }
  form.addEventListener("input", forget);

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const { submitter } = event;
    const body = form.elements.file && new FormData(form);
    for (const [name, value] of [...(body ?? [])]) if (!value) body.delete(name);
    forget();
    const { signal } = (sending = new AbortController());
    onProgress(1);
    submitter.disabled = true;
    try {
      const nodes = await show(await send("POST", form.action, { body, signal, onProgress }));
      signal.throwIfAborted();
      result.replaceChildren(...nodes);
      result.scrollIntoView({ block: "nearest" });
    } catch (error) {
      result.replaceChildren();
      if (!signal.aborted) say(fieldFor(form, error) ?? result, error.message);
    }
    submitter.disabled = false;
  });
}
