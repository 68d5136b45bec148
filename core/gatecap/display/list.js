// The list of captions: its search, filter, order and keys. A page calls `start` with its source:
//
//   picture(photo, isLarge)   the address of its picture, if it has one
//   atOnce                    how many cards to draw at a time
//   drawn(photos), counted()  optional: these cards are new; the photos or their states have changed
//   save(photo, before)       for editing.js: keep its new review

import { $, fillCard, makeCard } from "./card.js";
import { altText, keywordsOf, statusOf, textOf } from "./photo.js";
import { count, finder, fold, tokens } from "./text.js";
import { make } from "./words.js";

const NOTICE_MS = 10_000;
const DOUBLE_TAP_MS = 500;
const ORDERS = {
  doubt: (a, b) => a.sureness - b.sureness,
  name: (a, b) => collator.compare(a.name, b.name),
};
const collator = new Intl.Collator(undefined, { numeric: true });

export const photos = new Map();
/** What a button with `data-do` does. Each is given the current photo, and the button. */
export const actions = {};
export let source;
export let current = null; // a card

const cards = new WeakMap();
const tokenCache = new Map();
let undrawn = [];
let matched = 0;
let noticeTimer, settleTimer;

export function start(given) {
  source = given;
  new IntersectionObserver(([end]) => end.isIntersecting && drawMore(), { rootMargin: "1500px" }).observe($("end"));
  refresh();
}

function found(among, scope) {
  const read = { captions: textOf, keywords: (x) => keywordsOf(x).join(), "file names": () => "" }[scope];
  const wordsOf = (text) => tokenCache.get(text) ?? tokenCache.set(text, tokens(text)).get(text);
  const tests = fold($("search").value).split(/\s+/).filter(Boolean).map((term) => {
    const [find, isName] = [finder(term), scope === "file names" || /[./_\d]/.test(term)];
    return (photo) => find(wordsOf(read(photo))).length || (isName && fold(photo.name).includes(term));
  });
  return among.filter((photo) => tests.every((test) => test(photo)));
}

const passes = (photo) => ["all", statusOf(photo)].includes($("status").value);

/** Search, filter and sort afresh. Until then a card keeps its place, whatever becomes of it. */
export function refresh() {
  $("list").replaceChildren();
  [undrawn, matched] = [[], 0];
  select(null);
  extend([...photos.values()]);
}

/** Add photos at the end of the list. */
export function extend(more) {
  for (const photo of more) photos.set(photo.id, photo);
  const shown = found(more, $("scope").value).filter(passes).sort(ORDERS[$("order").value]);
  [undrawn, matched] = [undrawn.concat(shown), matched + shown.length];
  if ($("list").childElementCount < source.atOnce) drawMore();
  if (!current) settleOn($("list").firstChild);
  showHidden();
  show([]);
}

function drawMore() {
  const next = undrawn.splice(0, source.atOnce).filter((photo) => !cards.get(photo)?.isConnected);
  $("list").append(...next.map(cardOf));
  source.drawn?.(next);
}

function cardOf(photo) {
  if (!cards.has(photo)) cards.set(photo, makeCard(photo));
  fillCard(cards.get(photo), source.picture(photo));
  return cards.get(photo);
}

/** Show these photos as they are now, and the counts. */
export function show(changed) {
  for (const photo of changed) if (cards.get(photo)?.isConnected) cardOf(photo);
  const all = [...photos.values()];
  const groups = { all, ...Object.groupBy(all, statusOf) };
  for (const option of $("status").options) {
    option.label = `${option.text} (${(groups[option.value]?.length ?? 0).toLocaleString("en")})`;
  }
  const total = count(all.length, "photo");
  $("count").textContent = matched === all.length ? total : `${matched.toLocaleString("en")} of ${total}`;
  $("count").classList.toggle("some", matched !== all.length);
  document.body.classList.toggle("empty", !all.length);
  source.counted?.(groups);
}

/** Say what the filter hides, and where else the words are, each with a button that goes there. */
function showHidden() {
  const all = [...photos.values()];
  const offer = (number, text, field, value) => {
    const onclick = () => Object.assign($(field), { value }).dispatchEvent(new Event("input", { bubbles: true }));
    return number ? Object.assign(make("button", "", `Show ${number.toLocaleString("en")} ${text}`), { onclick }) : [];
  };
  const isSearch = Boolean($("search").value.trim());
  const hidden = isSearch || !matched ? found(all, $("scope").value).filter((x) => !passes(x)) : [];
  const kinds = [...new Set(hidden.map(statusOf))].join(", ").replace("open", "to review");
  const scopes = [...$("scope").options].filter((x) => isSearch && !matched && !x.selected);
  const none = isSearch && !hidden.length ? `No match in ${$("scope").value}.` : "None under this filter.";
  $("hidden").replaceChildren(
    matched || !all.length ? "" : none,
    ...[offer(hidden.length, `hidden by the filter: ${kinds}`, "status", "all")].flat(),
    ...scopes.flatMap(({ value }) => offer(found(all, value).length, `in ${value}`, "scope", value)),
  );
}

function select(card) {
  current?.removeAttribute("aria-current");
  current = card;
  card?.setAttribute("aria-current", "true");
  if (card && !card.nextSibling) drawMore();
}

/** For a card that the person did not choose. It takes no decision until it can have been seen. */
export function settleOn(card) {
  select(card);
  $("list").classList.add("settling");
  clearTimeout(settleTimer);
  settleTimer = setTimeout(() => $("list").classList.remove("settling"), DOUBLE_TAP_MS);
}

/** Move to a photo, even one that the filter hides. */
export function go(photo) {
  if (!photo) return;
  if (!cards.get(photo)?.isConnected) {
    $("list").insertBefore(cardOf(photo), current);
    source.drawn?.([photo]);
  }
  select(cards.get(photo));
  current.focus({ preventScroll: true });
  current.scrollIntoView({ block: "nearest" });
}

export function notify(text) {
  $("notice").textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => $("notice").replaceChildren(), NOTICE_MS);
}

/** `execCommand` is the one way that also works over plain HTTP. */
export function copy(text, success) {
  document.oncopy = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  notify(document.execCommand("copy") ? success : "The browser did not allow copying.");
  document.oncopy = null;
}

actions.copy = (x) => copy(altText(x), altText(x) === textOf(x) ? "Copied." : "Copied, marked as uncertain.");

actions.enlarge = (photo) => {
  $("enlarged").src = source.picture(photo, true);
  $("zoom").classList.remove("close-up");
  $("zoom").showModal();
};

$("enlarged").onclick = ({ target }) => {
  $("zoom").classList.toggle("close-up");
  target.scrollIntoView({ block: "center", inline: "center" });
};

function nextBox() {
  const boxed = [...current.querySelectorAll("[data-box]")];
  (boxed[boxed.indexOf(document.activeElement) + 1] ?? current).focus();
}

const [next, previous] = ["nextSibling", "previousSibling"].map((side) => () => go(current?.[side]?.photo));
const MOVES = { J: next, ARROWRIGHT: next, K: previous, ARROWLEFT: previous, B: nextBox, "/": () => $("search").select() };

// Any other key presses the button that names it in `aria-keyshortcuts`.
document.addEventListener("keydown", (event) => {
  const command = event.ctrlKey || event.metaKey ? `Control+${event.shiftKey ? "Shift+" : ""}` : "";
  const key = `${event.altKey ? "Alt+" : ""}${command}${event.key?.toUpperCase()}`;
  // After choosing a filter, A must accept, and not choose "Accepted".
  const keeps = key.startsWith("ARROW") ? "select" : "select:not(#find *)";
  if (event.target.matches(`input:not([type=checkbox]), textarea, ${keeps}`)) return;
  const selector = `[aria-keyshortcuts~="${CSS.escape(key)}"]`;
  const dialog = document.querySelector("dialog[open]");
  const button = (dialog ? [dialog] : [current, $("bar")]).map((x) => x?.querySelector(selector)).find(Boolean);
  if (!dialog && MOVES[key] && (current || key === "/")) MOVES[key]();
  else if (button?.checkVisibility() && !event.repeat) button.click(); // A held key may browse, but not decide.
  else return;
  event.preventDefault();
});

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-do]");
  if (button?.closest(".card")) select(button.closest(".card"));
  if (button) actions[button.dataset.do](current?.photo, button);
});

$("list").addEventListener("focusin", ({ target }) => select(target.closest(".card")));

$("find").oninput = () => {
  refresh();
  if ($("hidden").getBoundingClientRect().top < $("find").offsetHeight) $("top").scrollIntoView();
};

$("find").onsubmit = (event) => {
  event.preventDefault();
  go(current?.photo);
};
