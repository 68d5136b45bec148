// Copying and downloading. Each gives a sentence that says what it gave, and what it left out.

import { altText } from "./words.js";

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export async function copyOne({ record }) {
  return copy(altText(record), record.warnings.length ? "Copied, marked as uncertain." : "Copied.");
}

export async function copyAll(cards) {
  const given = cards.filter((card) => card.record?.text);
  if (!given.length) return "There is no caption to copy.";
  const lines = given.map(({ file, record }) => `${cell(file.name)}\t${altText(record)}`);
  const warned = given.filter((card) => card.record.warnings.length).length;
  const marked = warned ? `, ${warned} marked as uncertain` : "";
  return copy(lines.join("\n"), `Copied ${count(given.length, "caption")}${marked}.${remarks(cards, given)}`);
}

/** The records as `gatecap caption` writes them. */
export function download(cards) {
  const given = cards.filter((card) => card.record || card.failed);
  const errors = given.filter((card) => card.failed).length;
  if (given.length === errors) return "There is no caption to download.";
  const lines = given.map(
    ({ file, record, error }) => `${JSON.stringify({ file_name: file.name, ...(record ?? { error }) })}\n`,
  );
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  link.download = "captions.jsonl";
  link.click();
  URL.revokeObjectURL(link.href);
  const failures = errors ? ` and ${count(errors, "error")}` : "";
  return `Downloaded ${count(given.length - errors, "caption")}${failures}.${remarks(cards, given)}`;
}

function remarks(cards, given) {
  const included = new Set(given);
  const left = { failed: 0, blank: 0, unfinished: 0 };
  for (const card of cards.filter((card) => !included.has(card))) {
    left[card.failed ? "failed" : card.record ? "blank" : "unfinished"]++;
  }
  const parts = Object.entries(left).flatMap(([kind, number]) => (number ? `${number} ${kind}` : []));
  const stale = given.filter((card) => card.request).length;
  return (
    (parts.length ? ` Left out: ${parts.join(", ")}.` : "") +
    (stale ? ` Still with the earlier options: ${stale}.` : "")
  );
}

/** A name that stays one cell, and no formula, when it is pasted into a spreadsheet. */
function cell(name) {
  return name.replace(/[\t\r\n]/g, " ").replace(/^(?=\s*[=+\-@"])/, "./");
}

async function copy(text, success) {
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
  return copied ? success : "The browser did not allow copying.";
}
