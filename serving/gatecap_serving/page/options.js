// The Options form: its values as a query, how it reads a ban, and errors at their field.

import { $ } from "gatecap/display/card.js";

export const form = $("options");
const labelOf = (name) => `“${form.elements[name].labels[0].firstChild.textContent.trim()}”`;
const bans = () => form.banned.value.split(/[,;|/\t，；、]/).map((entry) => entry.trim()).filter(Boolean);

/** The gateway checks the values. */
export function readOptions() {
  showError(null, "");
  const given = [...new FormData(form)].filter(([name, text]) => name !== "banned" && text.trim());
  return String(new URLSearchParams([...given, ...bans().map((entry) => ["banned", entry])]));
}

/** Show the gateway's message at the field that it names first, with labels for the API's terms. */
export function showRefusal(message) {
  const named = [];
  // What is in quotes is the user's own text.
  const terms = /"[^"]*"|also banned|(?:the )?\b(max_words|beam_width|prefix|banned|unique|detail)\b/g;
  const text = message.replace(terms, (match, name) => {
    if (name) named.push(name);
    return name ? labelOf(name) : match === "also banned" ? `also in ${labelOf("banned")}` : match;
  });
  form.closest("details").open = true;
  showError(form.elements[named[0] ?? "detail"], `${text[0].toUpperCase()}${text.slice(1)}.`);
}

function showError(field, text) {
  for (const other of form.elements) other.ariaInvalid = other === field ? "true" : null;
  $("option-error").textContent = text;
  field?.closest("div").append($("option-error"));
  field?.focus();
}

function showBans() {
  const isPhrase = (entry) => /\s/.test(entry);
  const entries = bans().map((entry) => `${isPhrase(entry) ? "the phrase " : ""}“${entry}”`);
  const advice = bans().some(isPhrase) ? " To ban each word of a phrase, put commas between them." : "";
  $("bans").textContent = entries.length ? `Bans ${entries.join(" and ")}.${advice}` : "";
}

form.oninput = () => {
  sessionStorage.options = new URLSearchParams(new FormData(form));
  showError(null, "");
  showBans();
};

// After a reload, Retry must still have the bans.
for (const [name, value] of new URLSearchParams(sessionStorage.options)) {
  form.elements[name].value = value;
  form.closest("details").open ||= Boolean(value);
}
showBans();
