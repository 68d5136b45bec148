// The list's source in `gatecap review`. A change waits here, and in the browser's storage, until the job has it.

import { $ } from "gatecap/display/card.js";
import { remember, steps } from "gatecap/display/editing.js";
import { actions, extend, notify, photos, show, start } from "gatecap/display/list.js";
import { count } from "gatecap/display/text.js";
import { sentenceOf } from "gatecap/display/words.js";

const [FIRST_PART, PART, RETRY_MS, TIMEOUT_MS, STEPS_KEPT] = [50, 2000, 2000, 60_000, 1000];
const STOPPED = "gatecap review does not answer. If it has stopped, start it again and open the address that it prints.";

const job = $("job").textContent;
const tab = `${job}\n${(sessionStorage.tab ??= Math.random())}`;
const unsaved = new Map(); // by id, as the server takes them
let standing = {}; // `behind` and `problem`, of the output
let obstacle, isSaving, pollTimer;

// The command has a new key each time it starts, and the tab that is opened with it tells the others.
localStorage[job] = location.pathname;
const address = (path) => (localStorage[job] ?? location.pathname) + path;

async function call(path, body) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address(path), { ...request, signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => null);
  const reply = await response?.json().catch(() => null);
  if (!response?.ok || !reply) throw new Error(reply?.error ?? STOPPED);
  return reply;
}

/** Try until it is answered, and meanwhile say what is in the way. */
async function insist(path, body) {
  for (;;) {
    const reply = await call(path, body).catch((error) => error);
    obstacle = reply instanceof Error && reply.message;
    if (!obstacle) standing = reply;
    showStanding();
    if (!obstacle) return reply;
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

function showStanding() {
  const waiting = unsaved.size ? `${count(unsaved.size, "change")} not saved` : "";
  const behind = standing.problem && `Your changes are saved, but are not in the output yet: ${standing.problem}`;
  const problem = obstacle ? `${waiting && `${waiting} yet. `}${obstacle} This page keeps trying.` : (behind ?? "");
  if ($("problem").textContent !== problem) $("problem").textContent = problem;
  const saved = standing.behind ? "Saved, writing the output…" : "Saved";
  $("progress").textContent = waiting ? (obstacle ? waiting : "Saving…") : saved;
  clearTimeout(pollTimer);
  if (standing.behind && !obstacle) pollTimer = setTimeout(() => insist("photos", { ids: [] }), RETRY_MS);
}

/** The server's account of a photo, with any change that it has yet to hear of. */
function merged(now) {
  const change = unsaved.get(now.id);
  return Object.assign(photos.get(now.id) ?? {}, now, { unsaved: Boolean(change) }, change && { review: change.review });
}

function save(photo, before) {
  const { id, name, review } = Object.assign(photo, { unsaved: true });
  unsaved.set(id, { id, name, models: sentenceOf(photo.record), seen: before, ...unsaved.get(id), review });
}

async function saveAll() {
  store();
  if (isSaving) return;
  isSaving = true;
  while (unsaved.size) {
    const sent = [...unsaved.values()].slice(0, PART);
    const reply = await insist("changes", sent);
    const refused = sent.filter(({ id }) => reply.refused[id]);
    for (const change of sent) {
      if (unsaved.get(change.id) === change || refused.includes(change)) unsaved.delete(change.id);
      else unsaved.get(change.id).seen = change.review;
    }
    const changed = reply.photos.map(merged);
    for (const { id, name, review } of refused) {
      photos.get(id)?.notes?.push(`your change was not saved: ${reply.refused[id]}`);
      photos.get(id)?.alternatives?.unshift({ text: review?.text, why: "yours, not saved" });
      notify(`Not saved: ${count(refused.length, "change")}. ${name}: ${reply.refused[id]}.`);
    }
    show(changed);
    store();
  }
  isSaving = false;
}

function store() {
  const state = { run: address(""), unsaved: [...unsaved.values()] };
  showStanding();
  for (const kept of [steps.filter(Array.isArray).slice(-STEPS_KEPT), []]) {
    try {
      return localStorage.setItem(tab, JSON.stringify({ ...state, steps: kept }));
    } catch {} // The storage is full, and leaving still warns.
  }
}

/** The whole job, doubtful first, with just enough of each photo to search it. */
async function load() {
  // What this tab left before its reload, and the tabs of an earlier run.
  const stored = Object.entries(localStorage).filter(([key]) => key.startsWith(`${job}\n`));
  const left = stored.map(([key, text]) => ({ key, ...JSON.parse(text) })).filter((x) => x.key === tab || x.run !== address(""));
  const { ids } = await insist("order", {});
  for (let size = FIRST_PART; ids.length; size = PART) {
    extend((await insist("photos", { ids: ids.splice(0, size), brief: size === PART })).photos);
    notify(ids.length ? `Loading ${count(ids.length, "more photo")}…` : "");
  }
  for (const { key } of left) localStorage.removeItem(key);
  for (const change of left.flatMap((x) => x.unsaved)) if (!unsaved.has(change.id)) unsaved.set(change.id, change);
  remember(...left.flatMap((x) => x.steps), ...steps.splice(0));
  $("open-replace").disabled = false;
  saveAll();
}

async function complete(drawn) {
  const ids = drawn.filter((photo) => photo.brief).map(({ id }) => id);
  if (ids.length) show((await insist("photos", { ids })).photos.filter(({ id }) => photos.get(id).brief).map(merged));
}

actions.suggest = async (photo) => {
  notify("Captioning it again…");
  const reply = await call(`alternatives/${photo.id}`, {}).catch((error) => ({ error }));
  photo.alternatives = [...(photo.alternatives ?? []), ...(reply.alternatives ?? [])];
  notify(reply.error ? `No suggestions: ${reply.error.message}` : reply.alternatives.length ? "" : "The model has no others.");
  show([photo]);
};

addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
$("status").value = "open";
$("open-replace").disabled = true;
start({
  atOnce: FIRST_PART,
  picture: ({ id }, isLarge) => address(`photos/${id}/${isLarge ? "large" : "card"}`),
  drawn: complete,
  save,
  counted: () => unsaved.size && saveAll(),
});
load();
