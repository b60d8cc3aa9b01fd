// Compares two versions on a file or on the records, and shows the server's verdict.

import { sendOnSubmit } from "./file_form.js";

for (const form of document.querySelectorAll("#same-rows form")) {
  sendOnSubmit(form, async ({ response }) => new DOMParser().parseFromString(await response.text(), "text/html").body.childNodes);
}
