// The list's source on the gateway: photos that are dropped, and sent a few at a time.

import { $ } from "gatecap/display/card.js";
import { remember } from "gatecap/display/editing.js";
import { actions, go, notify, photos, refresh, show, start } from "gatecap/display/list.js";
import { statusOf } from "gatecap/display/photo.js";
import { count } from "gatecap/display/text.js";
import { fetchCaption } from "./gateway.js";
import { form, readOptions, showRefusal } from "./options.js";
import { forget, keep, keepFile, kept, otherTabs } from "./store.js";

const AT_ONCE = 4;
const requests = new Map(); // by photo, in the order of sending
const urls = new WeakMap();
let adding = Promise.resolve();

/** As `sureness` in a job: errors, then captions with a warning, then the rest. */
function sureness({ confidence, words, familiarity, warnings }) {
  const mean = words.length && words.reduce((product, x) => product * x.probability, 1) ** (1 / words.length);
  return (confidence ?? mean * (familiarity ?? 1)) - (warnings.length ? 2 : 0);
}

async function add(files) {
  const added = [];
  for (const file of files) {
    if (await isListed(file)) continue;
    const id = `${Date.now()} ${String(added.length).padStart(6, "0")} ${Math.random()}`; // They sort by age.
    added.push({ id, name: freeName(file.name), file, record: null, review: null, error: "not captioned yet" });
    photos.set(id, added.at(-1));
    keepFile(added.at(-1));
  }
  send(added);
  if (added.length < files.length) notify(`Already in the list: ${count(files.length - added.length, "photo")}.`);
  if (added.length) $("find").reset(), refresh();
}

async function isListed(file) {
  for (const other of [...photos.values()].filter((x) => x.file.name === file.name && x.file.size === file.size)) {
    const contents = await Promise.all([file, other.file].map((x) => x.arrayBuffer())).catch(() => [0, 1]);
    if (indexedDB.cmp(...contents) === 0) return true;
  }
}

function freeName(name, number = 1) {
  const free = number > 1 ? name.replace(/(\.[^.]*)?$/, ` (${number})$&`) : name;
  return [...photos.values()].some((x) => x.name.toLowerCase() === free.toLowerCase()) ? freeName(name, number + 1) : free;
}

/** The options are fixed here, so that nothing typed later reaches these photos. */
function send(chosen) {
  const options = readOptions();
  notify("");
  for (const photo of chosen) {
    const { error } = requests.get(photo) ?? photo;
    settle(photo, { error: "not captioned yet" });
    requests.set(Object.assign(photo, { waiting: true }), { options, error, alone: chosen.length === 1 });
  }
  show(chosen);
  advance();
}

function settle(photo, fields) {
  requests.get(photo)?.controller?.abort();
  requests.delete(photo);
  Object.assign(photo, { waiting: false }, fields);
  keep(Object.assign(photo, { sureness: photo.error ? -4 : sureness(photo.record) }));
}

/** End every request. Without a reason, each photo is as it was before. */
function stop(reason) {
  for (const [photo, { error }] of requests) settle(photo, { error: reason ?? error });
  show([...photos.values()]);
}

function advance() {
  for (const [photo, request] of [...requests].slice(0, AT_ONCE)) if (!request.controller) run(photo, request);
}

async function run(photo, request) {
  const { signal } = (request.controller = new AbortController());
  const record = await fetchCaption(photo, request.options, signal).catch((error) => error);
  if (signal.aborted) return;
  const { kind, message } = record;
  if (kind === "option") {
    stop();
    showRefusal(message);
  } else if (kind === "outage" || kind === "key") {
    notify(`${count(requests.size, "photo")} failed: ${message}.`);
    stop(message);
    if (kind === "key") askForKey($("api-key").value && "The gateway did not accept that key.");
  } else {
    settle(photo, record.words ? { record, error: null } : { error: message });
    show([photo]);
  }
  advance();
  // The order is known at last, but nothing moves under someone who has begun to work.
  if (requests.size || $("list").matches(":focus-within, :has(.editor)")) return;
  refresh();
  if (request.alone && !kind) go(photo);
}

function askForKey(message) {
  $("key-error").textContent = message;
  $("key-form").hidden = false;
  $("api-key").select();
}

function counted({ all, failed = [], waiting = [] }) {
  const done = `${all.length - failed.length - waiting.length} of ${all.length} captioned`;
  $("progress").textContent = all.length ? done + (failed.length ? `, ${failed.length} failed` : "") : "";
  [$("retry").hidden, $("cancel").hidden] = [!failed.length, !requests.size];
}

actions.retry = () => send([...photos.values()].filter((photo) => statusOf(photo) === "failed"));
actions.stop = () => stop("it was cancelled");
actions.choose = () => $("files").click();

actions.clear = () => {
  actions.stop();
  const cleared = [...photos.values()];
  cleared.forEach(forget);
  photos.clear();
  remember(() => {
    for (const photo of cleared) {
      photos.set(Object.assign(photo, { name: freeName(photo.name) }).id, photo);
      keep(photo);
      keepFile(photo);
    }
    refresh();
    notify("The list is back.");
  });
  refresh();
  notify(`Cleared ${count(cleared.length, "photo")}.`);
  $("choose").focus();
};

form.onsubmit = (event) => {
  event.preventDefault();
  const chosen = [...photos.values()].filter((photo) => !photo.review);
  const earlier = chosen.filter((x) => statusOf(x) === "open").map((photo) => [photo, photo.record]);
  send(chosen);
  if (earlier.length && requests.size) {
    remember(() => {
      for (const [photo, record] of earlier) if (photos.has(photo.id)) settle(photo, { record, error: null });
      refresh();
      notify("The earlier captions are back.");
    });
  }
  if (chosen.length < photos.size) notify(`Left as you had them: ${count(photos.size - chosen.length, "caption")}.`);
};

$("key-form").onsubmit = (event) => {
  event.preventDefault();
  $("key-form").hidden = true;
  actions.retry();
};

/** One batch after another, as each looks for its names among the earlier ones. */
const take = ([...files]) => files.length && (adding = adding.then(() => add(files)));

$("files").onchange = ({ target }) => {
  take(target.files);
  target.value = ""; // so that the same file can be chosen again
};
document.onpaste = (event) => void take(event.clipboardData.files);
document.ondragleave = document.ondragover = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") take(event.dataTransfer.files);
};

otherTabs.onmessage = ({ data }) => {
  const known = photos.get(data.id);
  if (data.isGone) requests.delete(known), photos.delete(data.id);
  else photos.set(data.id, Object.assign(known ?? {}, data));
  known && !data.isGone ? show([known]) : refresh();
};

const urlOf = (blob) => blob && (urls.get(blob) ?? urls.set(blob, URL.createObjectURL(blob)).get(blob));
const picture = ({ file, picture }, isLarge) => urlOf(isLarge && file.type === "image/jpeg" ? file : picture);
start({ atOnce: 200, picture, save: keep, counted });
adding = kept().then((all) => all.forEach((photo) => photos.set(photo.id, photo))).then(refresh, () => {});
