// A caption's words and objects, as every page shows them. Records only ever go in as text. A photo is a
// `.scene` that holds `.caption`, `.objects`, and a `.photo` as large as its `img`, on which boxes are drawn.
// `gatecap.display.script` defines DOUBTFUL_BELOW and WARNED_MARK.

import { finder, fold, TOKEN, tokens } from "./text.js";

export const sentenceOf = (record) => record?.sentence || record?.text || "";

/** Fill `element` with a record's words, or empty it if there is no record. */
export function showCaption(element, record) {
  const text = sentenceOf(record);
  const spans = [];
  for (const { start, end, word } of located(text, record?.words ?? []).filter(({ word }) => word)) {
    const last = spans.at(-1);
    // In a script without spaces, a span has a word's characters.
    const goesOn = last?.words.at(-1) === word || (last?.end === start && !isWordStart(text, start));
    if (goesOn) Object.assign(last, { end }).words.push(word);
    else spans.push({ start, end, words: [word] });
  }
  const parts = spans.flatMap(({ start, end, words }, at) => [
    text.slice(spans[at - 1]?.end, start),
    wordElement({ ...together(words), word: text.slice(start, end) }),
  ]);
  element.replaceChildren(...parts, text.slice(spans.at(-1)?.end));
}

/** Each token of the text, with the model's word if it is still one: their longest common subsequence. */
export function located(text, words) {
  const found = [...text.matchAll(TOKEN)];
  const own = words.flatMap((word) => tokens(word.word).map((token) => ({ token, word })));
  let best = Array(own.length + 1).fill([]); // for each start of `own`, the pairs that match so far
  for (const match of found) {
    const [row, token] = [[[]], fold(match[0])];
    for (const [at, x] of own.entries()) {
      const longer = row[at].length > best[at + 1].length ? row[at] : best[at + 1];
      row.push(token === x.token && best[at].length >= longer.length ? [...best[at], [match, x.word]] : longer);
    }
    best = row;
  }
  const pairs = new Map(best.at(-1));
  return found.map((x) => ({ start: x.index, end: x.index + x[0].length, word: pairs.get(x) }));
}

const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });
const isWordStart = (text, at) => segmenter.segment(text).containing(at).index === at;

/** Several characters as one word, which is as doubtful as the most doubtful of them. */
function together(words) {
  const all = (field) => words.map((word) => word[field]).filter((x) => x != null);
  const least = (field) => (all(field).length ? Math.min(...all(field)) : null);
  const gate = all("gate").length ? Math.max(...all("gate")) : null;
  const is_object = words.some((word) => word.is_object);
  return { gate, is_object, probability: least("probability"), confidence: least("confidence"), box: all("box")[0] };
}

/** A keyword that the caption has too is given no number, as its word has the confidence. */
export function showObjects(list, record) {
  const said = tokens(sentenceOf(record));
  const items = (record?.objects ?? []).map(({ label, score, box }) => {
    const figure = score && score < 1 && !finder(label)(said).length ? ` ${score.toFixed(2)}` : "";
    return placed(make("li", "", label, make("small", "", figure)), box, label + figure);
  });
  list.replaceChildren(...items);
}

function wordElement({ word, gate, probability, is_object, confidence, box }) {
  const element = make("span", "word", word);
  const figures = Object.entries({ confidence, gate, probability }).filter(([, x]) => x != null);
  element.title = figures.map(([name, value]) => `${name} ${value.toFixed(2)}`).join(", ");
  element.classList.toggle("object", is_object);
  element.classList.toggle("doubtful", confidence != null && confidence < DOUBTFUL_BELOW);
  if (confidence != null) element.dataset.confidence = confidence.toFixed(2);
  if (gate != null) {
    element.classList.add("gated");
    element.dataset.gate = gate.toFixed(2);
    element.style.setProperty("--gate", gate);
  }
  return placed(element, box, confidence == null ? word : `${word} ${confidence.toFixed(2)}`);
}

function placed(element, box, label) {
  if (box) Object.assign(element.dataset, { box: box.join(" "), label });
  return box ? Object.assign(element, { tabIndex: 0 }) : element;
}

export function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

const outline = make("div", "outline");

/** Outline the box of the first of `targets` that has one. */
function showBox(...targets) {
  const source = targets.map((target) => target?.closest?.("[data-box]")).find(Boolean);
  const photo = source?.closest(".scene")?.querySelector(".photo");
  if (!photo) return outline.remove();
  const [left, top, right, bottom] = source.dataset.box.split(" ").map(Number);
  outline.style.inset = [top, 1 - right, 1 - bottom, left].map((edge) => `${edge * 100}%`).join(" ");
  outline.dataset.label = source.dataset.label;
  outline.classList.toggle("doubtful", source.matches(".doubtful"));
  outline.classList.toggle("at-right", left > 1 - right);
  if (outline.parentNode !== photo) photo.append(outline);
}

// A tap focuses the word, so its box stays when the finger lifts.
document.addEventListener("pointerover", ({ target }) => showBox(target, document.activeElement));
document.addEventListener("pointerout", (event) => showBox(event.relatedTarget, document.activeElement));
document.addEventListener("focusin", ({ target }) => showBox(target));
document.addEventListener("focusout", () => showBox());
