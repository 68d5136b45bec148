// Calls to `gatecap review`, and the header's account of them.

export const $ = (id) => document.getElementById(id);
export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

export async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : {};
  const response = await fetch(path, options).catch(() => {
    throw new Error("gatecap review has stopped. Start it again, and open the address that it prints.");
  });
  const reply = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(reply.error ?? `gatecap review could not do that (${response.status}).`);
  if (reply.counts) showProgress(reply);
  return reply;
}

let last = Promise.resolve();
let unsaved = 0;
let behind = false;
let poll;

/** Changes reach the server in the order they were made, and the page does not wait for them. */
export function inTurn(work) {
  unsaved += 1;
  showSaved();
  const result = last.then(work).finally(() => {
    unsaved -= 1;
    showSaved();
  });
  last = result.catch(() => {});
  return result;
}

export const settled = () => last;
export const hasUnsaved = () => unsaved > 0;

export function showError(error) {
  $("error").firstElementChild.textContent = error?.message ?? "";
  $("error").hidden = !error;
  showSaved();
}

function showSaved() {
  const done = behind ? "Saved, writing the output…" : "Saved";
  $("saved").textContent = unsaved ? "Saving…" : $("error").hidden ? done : "";
}

function showProgress(reply) {
  const { counts, problem } = reply;
  const all = Object.values(counts).reduce((sum, count) => sum + count, 0);
  for (const option of $("status").options) {
    option.dataset.name ??= option.textContent;
    const count = option.value === "all" ? all : (counts[option.value] ?? 0);
    option.textContent = `${option.dataset.name} (${count.toLocaleString("en")})`;
  }
  $("done").max = all - (counts.failed ?? 0) || 1;
  $("done").value = all - (counts.failed ?? 0) - (counts.open ?? 0);
  $("job").textContent = $("job").title = reply.job;
  $("undo").disabled = !reply.can_undo;
  $("problem").textContent = `Your changes are saved, but are not in the output yet: ${problem}`;
  $("problem").hidden = !problem;
  behind = reply.behind;
  showSaved();
  clearTimeout(poll);
  if (behind) poll = setTimeout(() => call("progress").catch(() => {}), 1500);
}
