// The Options form: its values as a query, how it reads a ban, and errors beside their field.

export const form = document.querySelector("#options");
const error = document.querySelector("#option-error");
const { banned } = form.elements;
const label = (field) => `“${field.labels[0].firstChild.textContent.trim()}”`;

/** The options as a query, or null once the form has said what is wrong with them. */
export function readOptions() {
  clearError();
  const invalid = [...form.elements].find((field) => !field.validity.valid);
  if (invalid) {
    showError(invalid, `${label(invalid)} must be a whole number, 1 or more.`);
    return null;
  }
  const query = new URLSearchParams();
  for (const [name, text] of new FormData(form)) {
    const field = form.elements[name];
    if (field === banned) for (const entry of bans()) query.append(name, entry);
    else if (text.trim()) query.append(name, field.type === "number" ? field.valueAsNumber : text.trim());
  }
  return query.toString();
}

/** Show the gateway's message at the field that it names first, with labels for the API's terms. */
export function showRefusal(message) {
  const named = [];
  // What is in quotes is the user's own text.
  const terms = /"[^"]*"|also banned|(?:the )?\b(max_words|beam_width|prefix|banned|unique)\b/g;
  const text = message.replace(terms, (match, name) => {
    if (match === "also banned") return `also in ${label(banned)}`;
    if (!name) return match;
    named.push(form.elements[name]);
    return label(form.elements[name]);
  });
  showError(named[0] ?? form.elements[0], `${text[0].toUpperCase()}${text.slice(1)}.`);
}

function bans() {
  return banned.value.split(/[,;|/\t，；、]/).map((entry) => entry.trim()).filter(Boolean);
}

function showBans() {
  const isPhrase = (entry) => /\s/.test(entry);
  const entries = bans().map((entry) => `${isPhrase(entry) ? "the phrase " : ""}“${entry}”`);
  const advice = bans().some(isPhrase) ? " To ban each word of a phrase, put commas between them." : "";
  document.querySelector("#bans").textContent = entries.length ? `Bans ${entries.join(" and ")}.${advice}` : "";
}

function showError(field, text) {
  clearError();
  form.closest("details").open = true;
  field.closest("div").append(error);
  Object.assign(error, { textContent: text, hidden: false });
  field.ariaInvalid = "true";
  field.setAttribute("aria-errormessage", error.id);
  field.focus();
}

function clearError() {
  error.hidden = true;
  for (const field of form.elements) field.ariaInvalid = null;
}

banned.addEventListener("input", showBans);
form.addEventListener("input", clearError);
showBans(); // a browser may fill the form in again after a reload
