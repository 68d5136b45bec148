// One photo's place in the list. Names and captions only ever go in as text.

import { reviewed, statusOf, textOf } from "./photo.js";
import { make, sentenceOf, showCaption, showObjects } from "./words.js";

export const $ = (id) => document.getElementById(id);

const BADGES = { accepted: "✓ Accepted", corrected: "✎ Corrected", rejected: "✕ Rejected", failed: "Failed" };

export function makeCard(photo) {
  const card = Object.assign(document.importNode($("card").content.firstElementChild, true), { photo });
  const image = card.querySelector("img");
  image.onload = image.onerror = ({ type }) => card.classList.toggle("missing", type === "error");
  return card;
}

export function fillCard(card, picture) {
  const { photo } = card;
  const [status, text, record] = [statusOf(photo), textOf(photo), reviewed(photo)];
  const part = (name) => card.querySelector(`.${name}`);
  const hadFocus = card.contains(document.activeElement);

  Object.assign(card, { ariaLabel: `${photo.name}: ${text || status}`, ariaBusy: status === "waiting" });
  card.dataset.status = status;
  card.classList.toggle("unsaved", Boolean(photo.unsaved));
  card.classList.toggle("blank", !text);
  const image = card.querySelector("img");
  if (picture && image.getAttribute("src") !== picture) image.src = picture;
  part("name").textContent = photo.name;
  part("badge").textContent = BADGES[status] ?? "";
  part("figure").textContent = record?.confidence == null ? "" : `confidence ${record.confidence.toFixed(2)}`;
  showCaption(part("caption"), record);
  showObjects(part("objects"), record);
  const notes = [status === "failed" && photo.error, ...(record?.warnings ?? []), ...(photo.notes ?? [])];
  part("notes").replaceChildren(...notes.filter(Boolean).map((note) => make("li", "", note)));

  const others = [{ text: record ? sentenceOf(photo.record) : "", why: "model's" }, ...(photo.alternatives ?? [])];
  const offered = new Map(others.filter((x) => x.text && x.text !== text).map((x) => [x.text, x.why]));
  part("alternatives").replaceChildren(...[...offered].slice(0, 9).map(alternative));

  // A photo is one stop of the Tab key. All that is in it has a key of its own.
  for (const inner of card.querySelectorAll("[data-box], [data-do]")) inner.tabIndex = -1;
  if (hadFocus && !card.contains(document.activeElement)) card.focus({ preventScroll: true });
}

function alternative([text, why], at) {
  const button = make("button", "", make("span", "", text), make("small", "", why));
  button.dataset.do = "pick";
  return Object.assign(button, { value: text, ariaKeyShortcuts: at + 1 });
}
