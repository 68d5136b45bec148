// Takes photos in, sends them to the gateway a few at a time, and hands the results out.

import { Card } from "./card.js";

const AT_ONCE = 4;
const TRIES = 4;
const find = (selector) => document.querySelector(selector);

let cards = [];
const waiting = new Set();
const sending = new Set();
let apiKey = ""; // never stored

function add(files) {
  const added = [...files].map((file) => new Card(file, { copy, retry: (card) => send([card]) }));
  cards.push(...added);
  find("#results").append(...added.map((card) => card.element));
  send(added);
}

function send(chosen) {
  for (const card of chosen) {
    card.show(null);
    waiting.add(card);
  }
  for (const card of waiting) {
    if (sending.size >= AT_ONCE) break;
    if (!sending.has(card)) process(card);
  }
  showProgress();
}

async function process(card) {
  waiting.delete(card);
  sending.add(card);
  const [record] = await Promise.all([request(card.file), card.drawThumbnail()]);
  sending.delete(card);
  if (!waiting.has(card)) card.show(record); // else it was asked for again, with new options
  if (record.code === "unauthenticated" && find("#key-form").hidden) {
    find("#key-form").hidden = false;
    find("#key").focus();
  }
  send([]);
}

async function request(file) {
  const headers = { "Content-Type": "application/octet-stream" };
  if (apiKey) headers.Authorization = `Bearer ${apiKey}`;
  for (let tries = 1; ; tries++) {
    let response;
    try {
      response = await fetch(`v1/caption?${query()}`, { method: "POST", headers, body: file });
    } catch {
      return { error: "the file cannot be read, or the gateway cannot be reached" };
    }
    if (![429, 503].includes(response.status) || tries === TRIES) {
      // A proxy's own error page is not JSON.
      return response.json().catch(() => ({ error: `the server answered ${response.status}` }));
    }
    await new Promise((resolve) => setTimeout(resolve, 1000 * tries));
  }
}

function query() {
  const options = new URLSearchParams();
  for (const [name, text] of new FormData(find("#options"))) {
    for (const value of name === "banned" ? text.split(",") : [text]) {
      if (value.trim()) options.append(name, value.trim());
    }
  }
  return options;
}

function showProgress() {
  const failed = cards.filter((card) => card.failed).length;
  const done = cards.filter((card) => card.record).length - failed;
  const progress = `${done} of ${cards.length} captioned${failed ? `, ${failed} failed` : ""}`;
  find("#toolbar").hidden = !cards.length;
  find("#status").textContent = cards.length ? progress : "";
}

function records() {
  return cards.map((card) => card.record).filter(Boolean);
}

async function copy(text) {
  let copied;
  if (navigator.clipboard) {
    copied = await navigator.clipboard.writeText(text).then(() => true, () => false);
  } else {
    // Over plain HTTP to another machine, only the older way exists.
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    copied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
  }
  find("#status").textContent = copied ? "Copied" : "The browser did not allow copying";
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

find("#options").onsubmit = (event) => {
  event.preventDefault();
  send(cards);
};

find("#key-form").onsubmit = (event) => {
  event.preventDefault();
  apiKey = find("#key").value;
  find("#key-form").hidden = true;
  find("#choose").focus();
  send(cards.filter((card) => card.failed || !card.record));
};

find("#copy-all").onclick = () => {
  const captioned = records().filter((record) => record.error === undefined);
  copy(captioned.map((record) => `${record.file_name}\t${record.text}`).join("\n"));
};

find("#download").onclick = () => {
  // `code` belongs to the HTTP reply, not to the record that `gatecap caption` writes.
  const lines = records().map(({ code, ...record }) => `${JSON.stringify(record)}\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  link.download = "captions.jsonl";
  link.click();
  URL.revokeObjectURL(link.href);
};

find("#clear").onclick = () => {
  cards = [];
  waiting.clear();
  find("#results").replaceChildren();
  find("#choose").focus();
  showProgress();
};
