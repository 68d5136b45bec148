// Accepting, rejecting and correcting, and taking any of it back.

import { $ } from "./card.js";
import { actions, current, go, notify, photos, settleOn, show, source } from "./list.js";
import { isNamed, keywordsOf, statusOf, textOf } from "./photo.js";
import { count, tidy } from "./text.js";
import { sentenceOf } from "./words.js";

const LEAST_IN_SIGHT = 100; // pixels of a card

/** What this tab can undo. A step is a list of {id, before, after} reviews, or a function. */
export const steps = [];

const editor = document.importNode($("editor").content.firstElementChild, true);
const asJson = (review) => JSON.stringify([review?.state, review?.text, review?.keywords]);
const isSame = (a, b) => asJson(a) === asJson(b);
const startingText = (photo) => textOf(photo) || (photo.review ? sentenceOf(photo.record) : "");
let opening; // the editor's photo, and what its fields held at first

export function remember(...more) {
  steps.push(...more);
  $("undo").disabled = !steps.length;
}

/** Give each photo its review, as one step to undo. */
export function change(pairs) {
  const news = pairs.filter(([photo, review]) => !isSame(photo.review, review));
  if (news.length) remember(news.map(([{ id, review }, after]) => ({ id, before: review, after })));
  setReviews(news);
}

function setReviews(pairs) {
  for (const [photo, review] of pairs) {
    const before = photo.review;
    source.save(Object.assign(photo, { review }), before);
  }
  show(pairs.map(([photo]) => photo));
}

actions.undo = () => {
  const step = steps.pop();
  remember();
  if (!Array.isArray(step)) return step();
  const own = step.filter(({ id, after }) => photos.has(id) && isSame(photos.get(id).review, after));
  setReviews(own.map(({ id, before }) => [photos.get(id), before]));
  if (own.length === 1) go(photos.get(own[0].id));
  const left = step.length - own.length;
  notify(`Undone in ${count(own.length, "caption")}.${left ? ` Left alone, as changed elsewhere since: ${left}.` : ""}`);
};

function decide(photo, text, typed) {
  // Nobody has checked the keywords that Replace left, so only those that the text names are vouched for.
  const keywords = typed ?? photo.review?.keywords?.filter((x) => statusOf(photo) !== "open" || isNamed(x, text)) ?? null;
  const isFoundText = !photo.record && text === textOf(photo) && statusOf(photo) !== "corrected";
  const state = !text ? "rejected" : text === sentenceOf(photo.record) || isFoundText ? "accepted" : "corrected";
  change([[photo, { state, text, keywords: text ? keywords : null, source: "page" }]]);
  go(current.nextSibling?.photo ?? photo);
  settleOn(current);
}

/** One key or tap decides only a photo that is loaded, is in sight, and has been for a moment. */
function ifSeen(textFor) {
  return (photo, button) => {
    const { top, bottom } = current.getBoundingClientRect();
    const [above, below] = [$("find").getBoundingClientRect().bottom, $("bar").getBoundingClientRect().top];
    if (Math.min(bottom, below) - Math.max(top, above, 0) < LEAST_IN_SIGHT && !button.matches(":hover")) {
      go(photo);
      settleOn(current);
    }
    if (!$("list").matches(".settling") && current.querySelector("img").complete) decide(photo, textFor(photo, button));
  };
}

actions.accept = ifSeen(textOf);
actions.reject = ifSeen(() => "");
actions.pick = ifSeen((_, button) => button.value);
actions.edit = (photo) => openEditor(photo);
actions.cancel = () => closeEditor();

const draft = () => ({ text: editor.text.value, keywords: editor.keywords.value });
const hasDraft = () => opening && JSON.stringify(draft()) !== JSON.stringify(opening.fields);

function openEditor(photo, typed) {
  closeEditor();
  opening = { photo, fields: { text: startingText(photo), keywords: keywordsOf(photo).join(", ") } };
  go(photo);
  current.querySelector(".caption").after(editor);
  for (const [name, value] of Object.entries(typed ?? opening.fields)) editor[name].value = value;
  editor.text.focus();
  editor.text.selectionStart = editor.text.value.length;
  editor.scrollIntoView({ block: "nearest" });
}

function closeEditor() {
  if (hasDraft()) {
    const [{ photo }, typed] = [opening, draft()];
    remember(() => photos.has(photo.id) && openEditor(photo, typed));
    notify("Your draft was closed. Undo brings it back.");
  }
  if (editor.contains(document.activeElement)) editor.closest(".card").focus();
  editor.remove();
  opening = null;
}

editor.onsubmit = (event) => {
  event.preventDefault();
  const [{ photo, fields }, { text, keywords }] = [opening, draft()];
  const labels = [...new Set(keywords.split(/[,;，；、]/).map(tidy).filter(Boolean))];
  opening = null;
  closeEditor();
  go(photo);
  decide(photo, tidy(text), keywords === fields.keywords ? undefined : labels);
};

editor.onkeydown = (event) => {
  if (event.isComposing) return;
  if (event.key === "Escape") closeEditor();
  if (event.key === "Enter" && event.target === editor.text) {
    event.preventDefault();
    editor.requestSubmit();
  }
};

addEventListener("beforeunload", (event) => hasDraft() && event.preventDefault());
