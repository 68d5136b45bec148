// A caption's words and objects, as every page shows them. `gatecap.display.script` puts the
// constants before this text. Records only ever go in as text. The markup of one photo is:
//
//   <figure class="scene">
//     <div class="photo"><img></div>   as large as the picture, since boxes are drawn on it
//     <p class="caption"></p>          for showCaption
//     <ul class="objects"></ul>        for showObjects
//   </figure>

/** Fill `element` with a record's words, or empty it if there is no record. */
export function showCaption(element, record) {
  const text = record?.sentence || record?.text || "";
  const parts = [];
  let at = 0;
  for (const { start, end, words } of spans(text, record?.words ?? [])) {
    parts.push(text.slice(at, start), wordElement({ ...together(words), word: text.slice(start, end) }));
    at = end;
  }
  element.replaceChildren(...parts, text.slice(at));
}

/** Where the words are in the text. In a script without spaces, a span has a word's characters. */
function spans(text, words) {
  // The same length as the text, which has capitals that the words lack.
  const fold = (x) => x.replaceAll("İ", "i").toLowerCase().replaceAll("’", "'");
  const folded = fold(text);
  const found = [];
  for (const word of words) {
    const last = found.at(-1);
    const hits = [word.word, word.word.replaceAll("i\u0307", "i")]
      .map((x) => [folded.indexOf(fold(x), last?.end), x.length])
      .filter(([start]) => start >= 0);
    if (!hits.length) continue;
    const [start, length] = hits.sort(([a], [b]) => a - b)[0];
    if (start === last?.end && !isWordStart(text, start)) last.words.push(word), (last.end += length);
    else found.push({ start, end: start + length, words: [word] });
  }
  return found;
}

const segmenter = Intl.Segmenter && new Intl.Segmenter(undefined, { granularity: "word" });
const isWordStart = (text, at) => (segmenter?.segment(text).containing(at).index ?? at) === at;

/** Several characters as one word, which is as doubtful as the most doubtful of them. */
function together(words) {
  const all = (field) => words.map((word) => word[field]).filter((x) => x != null);
  const least = (field) => (all(field).length ? Math.min(...all(field)) : null);
  const gate = all("gate").length ? Math.max(...all("gate")) : null;
  const is_object = words.some((word) => word.is_object);
  return { gate, is_object, probability: least("probability"), confidence: least("confidence"), box: all("box")[0] };
}

export function showObjects(list, record) {
  const items = (record?.objects ?? []).map(({ label, score, box }) =>
    placed(make("li", "", `${label} ${score.toFixed(2)}`), box, label),
  );
  list.replaceChildren(...items);
}

/** Say what the marks mean. Of confidence and the gate, only what `records` have is explained. */
export function showLegend(element, records) {
  const has = (field) => records.some(({ words }) => words?.some((word) => word[field] != null));
  const lines = [];
  if (has("confidence")) {
    const text = ` Its confidence, the chance that it is true of the photo, is under ${DOUBTFUL_BELOW}.`;
    lines.push([make("span", "word doubtful", "doubtful"), text]);
  }
  if (has("gate")) {
    const sample = make("span", "word gated", "gate");
    sample.style.setProperty("--gate", 0.7);
    const text = " The bar shows how far the model drew on the image, right or not.";
    lines.push([sample, text, has("confidence") ? "" : " This model gives no confidence."]);
  }
  if (has("box")) lines.push(["Point at a bold word, tap it or tab to it, to see where it is."]);
  element.replaceChildren(...lines.map((line) => make("p", "", ...line)));
}

/** The caption, for a place that has no room for its warnings. */
export function altText({ text: plain, sentence, warnings }) {
  const text = sentence || plain;
  return text && warnings?.length ? `${WARNED_MARK} ${text}` : text;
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
  if (box) {
    Object.assign(element.dataset, { box: box.join(" "), label });
    element.tabIndex = 0;
  }
  return element;
}

function make(tag, className, ...children) {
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
