// Takes photos in, joins the page's controls to the queue, and says how things stand.

import { Card } from "./card.js";
import { copyAll, copyOne, count, download } from "./export.js";
import { useKey } from "./gateway.js";
import { form, readOptions, showRefusal } from "./options.js";
import { Queue } from "./queue.js";
import { showLegend } from "./words.js";

const NOTICE_MS = 10_000;
const find = (selector) => document.querySelector(selector);

const known = new Map(); // each card, under its file's name, size and time
const cards = () => [...known.values()];
const isIdle = (card) => !card.record && !card.request && !card.failed;
const queue = new Queue(update);
let noticeTimer;

function add(files) {
  const chosen = new Set();
  const before = known.size;
  for (const file of files) {
    const identity = JSON.stringify([file.name, file.size, file.lastModified]);
    if (!known.has(identity)) {
      const actions = { copy: (card) => copyOne(card).then(notify), retry: (card) => send([card]) };
      known.set(identity, new Card(file, actions));
      find("#results").append(known.get(identity).element);
    }
    chosen.add(known.get(identity));
  }
  if (!chosen.size) return;
  const repeated = chosen.size - (known.size - before);
  notify(repeated ? `Already in the list: ${count(repeated, "photo")}.` : "");
  send([...chosen], { again: false });
}

function send(chosen, { again = true } = {}) {
  const options = readOptions();
  if (options === null) return update();
  queue.add(chosen.filter((card) => again || card.options !== options), options);
}

/** `stop` is one that has just come up. */
function update(stop) {
  const all = cards();
  const total = (test) => all.filter(test).length;
  const [failed, redoing] = [total((x) => x.failed), total((x) => x.record && x.request)];
  find("#progress").textContent = all.length
    ? `${total((card) => card.record)} of ${all.length} captioned` +
      (failed ? `, ${failed} failed` : "") +
      (redoing ? `, ${redoing} to caption again` : "")
    : "";
  find("#actions").hidden = !all.length;
  showLegend(find("#legend"), all.flatMap((card) => card.record ?? []));

  const outage = queue.stop?.kind === "outage";
  const left = total((card) => isIdle(card) || (outage && card.request));
  const reason = outage ? `${queue.stop.message} Finished captions are kept. ` : "";
  const text = `${reason}${count(left, "photo")} still to caption.`;
  if (find("#stopped p").textContent !== text) find("#stopped p").textContent = text;
  find("#stopped").hidden = !left;

  find("#key-form").hidden = queue.stop?.kind !== "key";
  if (stop?.kind === "option") showRefusal(stop.message);
  if (stop?.kind === "key") askForKey(stop.message);
}

function askForKey(message) {
  find("#key-error").textContent = message;
  find("#key").focus();
  find("#key").select();
}

function notify(text) {
  find("#notice").textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => find("#notice").replaceChildren(), NOTICE_MS);
}

find("#choose").onclick = () => find("#files").click();

find("#files").onchange = ({ target }) => {
  add(target.files);
  target.value = ""; // so that the same file can be chosen again
};

document.addEventListener("paste", (event) => add(event.clipboardData.files));
document.addEventListener("dragleave", () => document.body.classList.remove("dragging"));

document.addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});

document.addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  add(event.dataTransfer.files);
});

// The page stores nothing, so the browser has to ask before it is left.
window.addEventListener("beforeunload", (event) => {
  if (cards().some((card) => !card.failed)) event.preventDefault();
});

form.onsubmit = (event) => {
  event.preventDefault();
  send(cards());
};

find("#resume").onclick = () => {
  const idle = cards().filter(isIdle);
  find("#choose").focus({ preventScroll: true });
  if (idle.length) send(idle);
  queue.resume();
};

find("#key-form").onsubmit = (event) => {
  event.preventDefault();
  const key = find("#key").value.trim();
  if (!/^[ -~]+$/.test(key)) return askForKey("A key has only plain letters, digits and punctuation.");
  useKey(key);
  find("#choose").focus({ preventScroll: true });
  queue.resume();
};

find("#numbers").onchange = ({ target }) => document.body.classList.toggle("numbers", target.checked);
find("#copy-all").onclick = () => copyAll(cards()).then(notify);
find("#download").onclick = () => notify(download(cards()));

find("#clear").onclick = () => {
  for (const card of cards()) card.remove();
  known.clear();
  find("#choose").focus();
  notify("");
  queue.clear();
};
