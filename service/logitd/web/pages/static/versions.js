// Compares two versions on a file or on the records, and shows the server's verdict.

import { nodesOf, sendOnSubmit } from "./file_form.js";

for (const form of document.querySelectorAll("#same-rows form")) sendOnSubmit(form, nodesOf);
