// A form's one message, which appears under the field that it is about and is scrolled into view.

import { element } from "./elements.js";

const message = element("p", { className: "alert", id: "fault" });
message.setAttribute("role", "alert");

export const clearMessage = () => message.remove();

export function say(field, ...words) {
  message.replaceChildren(...words);
  field.after(message);
  const section = field.closest("details");
  if (section) section.open = true;
  message.scrollIntoView({ block: "nearest" });
}

// The field that lists an error's code in its `data-codes`.
export const fieldFor = (form, { code }) => form.querySelector(`[data-codes~="${code}"]`);
