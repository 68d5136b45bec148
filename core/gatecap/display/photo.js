// A photo of the list is plain data, whatever its source:
//
//   id, name, sureness   the lower, the more doubtful
//   record               the model's caption
//   review               a person's word on it, or null: {state, text, keywords, source}, as a job has it
//   error, waiting       why it has no caption
//   notes, alternatives, unsaved

import { finder, tokens } from "./text.js";
import { sentenceOf } from "./words.js";

const NO_RECORD = { text: "", sentence: null, words: [], objects: [], warnings: [], model: "" };

export const textOf = (photo) => photo.review?.text ?? (photo.error || photo.waiting ? "" : sentenceOf(photo.record));
export const keywordsOf = (photo) => reviewed(photo)?.objects.map(({ label }) => label) ?? [];
export const isNamed = (label, text) => finder(label)(tokens(text)).length > 0;

export function statusOf({ review, error, waiting }) {
  if (review) return review.state === "kept" ? "open" : review.state;
  return waiting ? "waiting" : error ? "failed" : "open";
}

/** The caption, for a place that has no room for its warnings. */
export function altText(photo) {
  return textOf(photo) && reviewed(photo).warnings.length ? `${WARNED_MARK} ${textOf(photo)}` : textOf(photo);
}

/** The record after its review, or null, as `Review.apply` has it. Its words are only the model's. */
export function reviewed({ record, review, error, waiting }) {
  const own = { ...NO_RECORD, ...record };
  if (!review) return error || waiting ? null : own;
  const { text, state, keywords } = review;
  const isOpen = state === "kept";
  const found = (label) => ({ label, score: 1, box: null, ...own.objects.find((x) => x.label === label) });
  const takesBack = state === "corrected" && tokens(own.text).some((x) => !tokens(text).includes(x));
  const left = own.objects.filter(({ label }) => text && (!takesBack || isNamed(label, text)));
  const objects = keywords?.map((x) => (isOpen ? found(x) : { ...found(x), score: 1 })) ?? left;
  const same = { ...own, objects, warnings: isOpen ? own.warnings : [] };
  if (text === sentenceOf(own)) return same;
  return { ...same, text, sentence: own.sentence && text, ...(!isOpen && { words: [], confidence: null }) };
}
