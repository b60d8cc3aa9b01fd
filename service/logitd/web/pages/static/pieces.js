// For a page whose forms are answered with a piece of the page: a verdict, or what became of outcomes.

import { nodesOf, sendOnSubmit } from "./file_form.js";

for (const result of document.querySelectorAll("form .result")) sendOnSubmit(result.closest("form"), nodesOf);
