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
  const parts = [];
  let rest = record?.text ?? "";
  for (const word of record?.words ?? []) {
    // The text has what lies between words, which in some languages is nothing.
    const start = rest.indexOf(word.word);
    parts.push(start < 0 ? " " : rest.slice(0, start), wordElement(word));
    if (start >= 0) rest = rest.slice(start + word.word.length);
  }
  element.replaceChildren(...parts, rest);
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
export function altText({ text, warnings }) {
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
