// Copying and downloading the whole list. Each says what it gave, and what it left out.

import { actions, copy, notify, photos } from "gatecap/display/list.js";
import { altText, reviewed, statusOf, textOf } from "gatecap/display/photo.js";
import { count, WITH_PUNCTUATION } from "gatecap/display/text.js";
import { located, make, sentenceOf } from "gatecap/display/words.js";

actions.copyAll = () => {
  const given = [...photos.values()].filter(textOf);
  if (!given.length) return notify("There is no caption to copy.");
  const warned = given.filter((photo) => altText(photo) !== textOf(photo)).length;
  const lines = given.map((photo) => `${cell(photo.name, "./")}\t${cell(altText(photo), "'")}`);
  const marked = warned ? `, ${warned} marked as uncertain` : "";
  copy(lines.join("\n"), `Copied ${count(given.length, "caption")}${marked}.${leftOut(given)}`);
};

actions.download = () => {
  const given = [...photos.values()].filter((photo) => statusOf(photo) !== "waiting");
  const errors = given.filter((photo) => !reviewed(photo)).length;
  if (given.length === errors) return notify("There is no caption to download.");
  const href = URL.createObjectURL(new Blob(given.map((photo) => `${JSON.stringify(row(photo))}\n`)));
  Object.assign(make("a", ""), { href, download: "captions.jsonl" }).click();
  URL.revokeObjectURL(href);
  const failures = errors ? ` and ${count(errors, "error")}` : "";
  notify(`Downloaded ${count(given.length - errors, "caption")}${failures}.${leftOut(given)}`);
};

/** As `gatecap caption` writes it. A person's words have probability 1, and no confidence. */
function row(photo) {
  const record = reviewed(photo) ?? { error: photo.error };
  if (photo.review && photo.review.text !== sentenceOf(photo.record)) {
    // The page edits the sentence, and a caption that is still the model's keeps a plain `text`.
    if (photo.review.state === "kept" && record.sentence) record.text = plain(record.text);
    const own = new Map(located(record.text, record.words).map(({ start, word }) => [start, word]));
    const typed = { gate: record.words[0]?.gate == null ? null : 0, probability: 1, is_object: false };
    const toWord = ({ 0: word, index }) => (own.get(index)?.word === word ? own.get(index) : { word, ...typed });
    record.words = [...record.text.matchAll(WITH_PUNCTUATION)].map(toWord);
  }
  return { file_name: photo.name, ...record, review_state: photo.review?.state };
}

const plain = (sentence) => sentence.toLowerCase().replaceAll("’", "'").replace(/(?!['-])\p{P}/gu, "");

function leftOut(given) {
  const left = Object.groupBy(new Set(photos.values()).difference(new Set(given)), statusOf);
  const parts = Object.entries(left).map(([status, { length }]) => `${length} ${status.replace("open", "blank")}`);
  return parts.length ? ` Left out: ${parts.join(", ")}.` : "";
}

/** Text that stays one cell, and no formula, when it is pasted into a spreadsheet. */
const cell = (text, guard) => text.replace(/[\t\r\n]/g, " ").replace(/^(?=\s*[=+\-@"])/, guard);
