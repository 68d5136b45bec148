// Replacing words in every caption. The preview follows what is typed.

import { $ } from "./card.js";
import { change } from "./editing.js";
import { actions, notify, photos } from "./list.js";
import { isNamed, keywordsOf, statusOf, textOf } from "./photo.js";
import { count, plurals, replacer, singulars, tidy, tokens } from "./text.js";
import { make } from "./words.js";

const PREVIEW_SIZE = 100;
const fields = $("replace-form").elements;
const joined = (pairs) => tidy(pairs.map(([before, after]) => after ?? before).join(""));
let previewed = [];

/** How the captions spell the phrase in its other number, if they have it. */
function otherForm(phrase) {
  const cut = replacer(phrase, null, "");
  for (const photo of photos.values()) {
    const pair = cut(textOf(photo)).find(([, after]) => after !== null);
    if (pair) return pair[0];
  }
}

function preview({ target }) {
  const [phrase, replacement] = [fields.phrase.value, tidy(fields.replacement.value)];
  if ([fields.phrase, fields.replacement].includes(target)) {
    const other = otherForm(phrase);
    const isPlural = other && plurals(tokens(phrase).at(-1)).includes(tokens(other).at(-1));
    fields.other.value = (isPlural ? plurals : singulars)(replacement)[0] ?? replacement;
    $("other-form").textContent = other;
    $("other").hidden = !other;
  }
  const cut = replacer(phrase, replacement, fields.also.checked ? tidy(fields.other.value) : null);
  const all = [...photos.values()].map((photo) => ({ photo, pairs: cut(textOf(photo)), cut }));
  previewed = all.filter(({ photo, pairs }) => pairs.length > 1 && joined(pairs) !== textOf(photo));
  $("changes").replaceChildren(...previewed.slice(0, PREVIEW_SIZE).map(changeElement));
  const some = previewed.length > PREVIEW_SIZE ? ` These are the first ${PREVIEW_SIZE}.` : "";
  $("replace-note").textContent = phrase.trim() && `${count(previewed.length, "caption")} would change.${some}`;
  $("apply").disabled = !previewed.length;
}

function changeElement({ photo, pairs }) {
  const parts = pairs.flatMap(([x, after]) => (after === null ? x : [make("del", "", x), make("ins", "", after)]));
  return make("li", "", make("small", "", photo.name), ...parts);
}

/** Changing a word does not vouch for the rest, so a caption that was to review stays so. */
function replaced({ photo, cut }) {
  const text = joined(cut(textOf(photo)));
  const state = !text ? "rejected" : statusOf(photo) === "open" ? "kept" : "corrected";
  const labels = keywordsOf(photo).map((label) => joined(cut(label)));
  const isTouched = labels.join() !== keywordsOf(photo).join();
  const stays = (label) => label && (state === "kept" || photo.review?.keywords || isNamed(label, text));
  const keywords = isTouched ? [...new Set(labels)].filter(stays) : (photo.review?.keywords ?? null);
  return [photo, { state, text, keywords, source: "page" }];
}

actions.replace = () => {
  fields.phrase.value = $("search").value || fields.phrase.value;
  preview({ target: fields.phrase });
  $("replace").showModal();
  fields.phrase.select();
};
actions.close = () => $("replace").close();

$("replace-form").oninput = preview;
$("replace-form").onsubmit = (event) => {
  // Enter in the first field must not delete the word everywhere.
  if (document.activeElement === fields.phrase) return event.preventDefault(), fields.replacement.focus();
  change(previewed.map(replaced));
  notify(`Changed ${count(previewed.length, "caption")}.`);
};
