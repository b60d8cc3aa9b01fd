// The training form's choices. They are kept apart from the fields, which each reading of the file
// builds anew, and for as long as the tab is open, so that neither that nor a reload loses one.

import { element } from "./elements.js";

export const form = document.getElementById("train");
export const part = (id) => document.getElementById(id);
const { target, negative, sheet } = form.elements;
const [fewOutcomes, manyOutcomes] = form.elements.positive;
const KEY = `training ${document.body.dataset.root}`;
const INVITATION = part("file-name").textContent;
const OF_ONE_COLUMN = ["group", "time", "weights", "counts", "trials"];
const FITTING = ["form", "threshold", "points", "odds", "pdo"];
export const READING = ["columns", "decimal", "encoding", "sheet", "na_values", "known"];
let columns = [];

// `file` is the file's name, `upload` and `job` are ids, and `roles` are [column, option] pairs.
// `request` is a training that was asked for, and whose job is not known yet.
export const state = { fields: {}, roles: [], ...JSON.parse(sessionStorage.getItem(KEY)) };

export function remember(changes) {
  sessionStorage.setItem(KEY, JSON.stringify(Object.assign(state, changes)));
}

// A file of the same name is taken for the same table, repaired, and keeps every choice. Another
// keeps those that name no part of the former. Typed column names go with the file's first line.
export async function chooseFile(file) {
  const [firstLine] = (await file.slice(0, 200).text()).split(/[\r\n]/);
  const isAnother = state.file && state.file !== file.name;
  const past = isAnother ? ["sheet", "known", "target", "positive", "negative"] : [];
  if (state.file && state.firstLine !== firstLine) past.push("columns");
  if (!state.fields.model || state.fields.model === nameFor(state.file ?? "")) past.push("model");
  const kept = Object.entries(state.fields).filter(([name]) => !past.includes(name));
  const fields = { model: nameFor(file.name), ...Object.fromEntries(kept) };
  remember({ file: file.name, firstLine, fields, roles: isAnother ? [] : state.roles });
  showChoices();
}

// A name with no Latin letter or digit gives way to a number that is made from it.
function nameFor(fileName) {
  const stem = fileName.split(".")[0].normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "");
  const number = [...fileName].reduce((sum, letter) => (31 * sum + letter.codePointAt(0)) % 9973, 0);
  return stem.replace(/[^a-z0-9_]+/g, "-").replace(/^[-_]+|-$/g, "").slice(0, 64) || `model-${number}`;
}

export function noteChoice(field) {
  if (field.name) return remember({ fields: { ...state.fields, [field.name]: field.value } });
  const { column } = field.parentElement.dataset;
  remember({ roles: [...new Map(state.roles).set(column, field.value)] });
}

export function showChoices() {
  for (const field of form.querySelectorAll("[name]:not(button, [type=file])")) restore(field);
  // A choice that outlasts its file must not act unseen.
  for (const [name] of given([...READING, ...FITTING, "more"])) form.elements[name].closest("details")?.toggleAttribute("open", true);
  part("drop").classList.toggle("chosen", Boolean(state.file));
  part("file-name").textContent = state.file ?? INVITATION;
}

function restore(field, otherwise = field.options?.[0]?.value ?? field.defaultValue) {
  const chosen = state.fields[field.name];
  const isOffered = field.options ? [...field.options].some(({ value }) => value === chosen) : chosen !== undefined;
  field.value = isOffered ? chosen : otherwise;
}

// False if the chosen sheet is gone. It is then forgotten.
export function offerSheets(names) {
  sheet.replaceChildren(new Option("Automatic", ""), ...names.map((name) => new Option(name, name)));
  part("sheet").hidden = !names.length;
  restore(sheet);
  const isThere = sheet.value === (state.fields.sheet ?? "");
  noteChoice(sheet);
  return isThere;
}

export function showTable(table) {
  ({ columns } = table);
  part("assumptions").replaceChildren(...table.notes.map((text) => element("li", { textContent: text })));
  part("assumptions").hidden = !table.notes.length;
  const roles = new Map(state.roles);
  part("columns").replaceChildren(...columns.map(({ name }) => columnRow(name, roles.get(name) ?? "")));
  offerTargets();
  offerOutcomes();
}

function columnRow(name, role) {
  const row = part("column").content.firstElementChild.cloneNode(true);
  row.dataset.column = row.querySelector("span").textContent = name;
  row.querySelector("select").value = role;
  return row;
}

const rows = () => [...part("columns").querySelectorAll(".column")];

const marked = () => rows().filter((row) => !row.hidden && row.querySelector("select").value);

export const rowOf = (name) => (name === target.value ? part("target") : rows().find((row) => row.dataset.column === name));

function offerTargets() {
  const groups = ["Columns with two values", "Other columns"].map((label) => element("optgroup", { label }));
  for (const { name, values } of columns) groups[values?.length === 2 ? 0 : 1].append(new Option(name, name));
  target.replaceChildren(new Option("Choose a column", ""), ...groups.filter((group) => group.firstChild));
  restore(target, groups[0].childElementCount === 1 ? groups[0].firstChild.value : "");
}

// The outcome of a column with too many values to list is typed in.
export function offerOutcomes() {
  const { values } = columns.find(({ name }) => name === target.value) ?? { values: [] };
  const options = () => (values ?? []).map((value) => new Option(value, value));
  const needsChoice = !values || values.length > 2;
  fewOutcomes.replaceChildren(new Option(needsChoice ? "Choose a value" : "Automatic", ""), ...options());
  negative.replaceChildren(new Option("all the others", "*"), ...options());
  fewOutcomes.hidden = !values;
  manyOutcomes.hidden = Boolean(values);
  part("outcome").hidden = values?.length < 2;
  part("negative").hidden = !needsChoice;
  for (const field of [fewOutcomes, manyOutcomes, negative]) restore(field);
  for (const row of rows()) row.hidden = row.dataset.column === target.value;
}

const outcome = () => (fewOutcomes.hidden ? manyOutcomes : fewOutcomes).value;

// The first field that still needs a choice, and what to say of it.
export function missingChoice() {
  if (!target.value) return [part("target"), "Choose the column to predict."];
  if (!part("negative").hidden && !outcome()) return [part("outcome"), "This column has more than two values. Choose the one to predict."];
  for (const role of OF_ONE_COLUMN) {
    const [first, second] = marked().filter((row) => row.querySelector("select").value === role);
    const label = second?.querySelector(":checked").text;
    if (second) return [second, `Only one column can be marked as “${label}”, and “${first.dataset.column}” is already.`];
  }
}

// The choices that differ from the form's defaults.
const given = (names) =>
  names.map((name) => [name, state.fields[name]]).filter(([name, value]) => ![undefined, form.elements[name].defaultValue ?? ""].includes(value));

// As the API does, the reader finds the header and the sheet by the target, if it is told one.
export const readingOptions = () => new URLSearchParams(given(READING).map(([name, value]) => [name === "known" ? "target" : name, value]));

export function trainingOptions() {
  const options = new URLSearchParams([...readingOptions(), ...given(FITTING)]);
  options.set("target", target.value);
  if (outcome()) options.set("positive", outcome());
  if (!part("negative").hidden) options.set("negative", negative.value);
  for (const row of marked()) {
    const [role, name] = [row.querySelector("select").value, row.dataset.column];
    options.append(role, OF_ONE_COLUMN.includes(role) ? name : `"${name.replaceAll('"', '""')}"`);
  }
  for (const line of form.elements.more.value.split("\n").filter((text) => text.trim())) {
    const [name, ...value] = line.split("=");
    options.append(name.trim(), value.join("=").trim());
  }
  if (!options.has("baselines")) options.set("baselines", true);
  return options;
}
