import { setUpReplace } from "./replace.js";
import { $, call, hasUnsaved, inTurn, make, plural, settled, showError } from "./server.js";
import { showCaption, showLegend, showObjects } from "./words.js";

const LABELS = { open: "To review", accepted: "Accepted", corrected: "Corrected", rejected: "Rejected", failed: "Failed" };
const MARKS = { open: "○", accepted: "✓", corrected: "✎", rejected: "✕", failed: "!" };
const KEPT_BEHIND = 200; // rows above the current one, so that a long sitting does not slow the page
const LOAD_AHEAD = 10;

// A caption stays in `items` once it is decided, so that the person can go back to it.
let items = [];
let current = null;
let listing = { query: "", more: false, after: null, loading: null };
let offered = [];
let suggests = false;
let fetching = false;

const isEditing = () => !$("editor").hidden;
const hasDraft = () => isEditing() && $("text").value !== (current.text || current.earlier[0]?.text || "");
const photoUrl = (item, size = "screen") => `photos/${item.id}/${size}`;

async function load() {
  const query = new URLSearchParams({ status: $("status").value, search: $("search").value });
  const mine = (listing = { query, more: false });
  await settled();
  const reply = await call(`captions?${query}`);
  if (mine !== listing) return;
  items = [];
  $("queue").replaceChildren();
  $("found").textContent = `${plural(reply.total, "photo")}, doubtful first`;
  add(reply);
  select(items[0]);
}

function loadMore() {
  const mine = listing;
  if (!mine.more) return null;
  return (mine.loading ??= call(`captions?${mine.query}&after=${mine.after}`)
    .then((reply) => mine === listing && add(reply))
    .catch(showError)
    .finally(() => (mine.loading = null)));
}

function add(reply) {
  listing.more = reply.more;
  listing.after = reply.items.at(-1)?.id;
  $("more").hidden = !reply.more;
  for (const item of reply.items) if (!items.some(({ id }) => id === item.id)) insert(item, items.length);
}

function insert(item, index) {
  item.row = make("li", "");
  $("queue").insertBefore(item.row, items[index]?.row ?? null);
  items.splice(index, 0, item);
  showRow(item);
  return item;
}

function showRow(item) {
  const mark = Object.assign(make("span", `mark ${item.status}`, MARKS[item.status]), { title: LABELS[item.status] });
  const text = make("span", "text", item.text || LABELS[item.status], make("small", "", item.name));
  const button = make("button", "", mark, text);
  button.onclick = () => mayLeave() && select(item);
  button.tabIndex = -1; // The arrows move through the list.
  item.row.replaceChildren(button);
}

function mayLeave() {
  return !hasDraft() || confirm("Discard what you typed?");
}

function select(item) {
  current?.row.removeAttribute("aria-current");
  current = item ?? null;
  setEditing(false);
  $("current").hidden = !current;
  $("empty").hidden = Boolean(current);
  show();
  if (!current) return;

  scrollTo(0, 0);
  const { row } = current;
  row.setAttribute("aria-current", "true");
  for (const gone of items.splice(0, Math.max(0, items.indexOf(current) - KEPT_BEHIND))) gone.row.remove();
  const queue = $("queue");
  queue.scrollTop = Math.min(row.offsetTop - row.offsetHeight, Math.max(queue.scrollTop, row.offsetTop + 3 * row.offsetHeight - queue.clientHeight));

  // The last photo must never be seen with this caption.
  $("enlarge").hidden = $("no-photo").hidden = true;
  $("photo").src = photoUrl(current);
  const ahead = items.slice(items.indexOf(current) + 1);
  for (const next of ahead.slice(0, 2)) new Image().src = photoUrl(next);
  if (ahead.length < LOAD_AHEAD) loadMore();
  suggest();
}

function show() {
  const index = items.indexOf(current);
  $("previous").disabled = !items.length || index === 0;
  $("next").disabled = !current;
  $("edit").disabled = !current;
  $("reject").disabled = !current || current.status === "failed";
  $("accept").disabled = !current?.text;
  if (!current) {
    offered = [];
    const finished = $("status").value === "open" && !$("search").value.trim() && !items.some((x) => x.status === "open");
    const heading = items.length ? "That is the end of this list" : "No photo matches";
    $("empty").firstElementChild.textContent = finished ? "Nothing is left to review" : heading;
    return;
  }
  const { status, record, text } = current;
  $("badge").textContent = `${MARKS[status]} ${LABELS[status]}`;
  $("badge").className = `badge ${status}`;
  $("name").textContent = current.name;
  const confidence = current.is_models ? record.confidence : null;
  $("confidence").textContent = confidence == null ? "" : `confidence ${confidence.toFixed(2)}`;
  if (current.is_models) showCaption($("caption"), record);
  else $("caption").textContent = text;
  $("notes").replaceChildren(...current.notes.map((note) => make("li", "", note)));
  showObjects($("objects"), record);
  showLegend($("legend"), current.is_models ? [record] : []);

  const all = [...current.earlier, ...(current.suggested ?? [])];
  offered = all.filter((x, at) => x.text !== text && all.findIndex((y) => y.text === x.text) === at);
  $("alternatives").replaceChildren(
    ...offered.map(({ text, why }, at) => {
      const button = make("button", "", make("kbd", "", at + 1), make("span", "", text), make("small", "", why));
      button.onclick = () => mayLeave() && decide(text);
      return make("li", "", button);
    }),
  );
}

/** One photo at a time, so that moving quickly leaves the model no backlog. */
async function suggest() {
  $("suggest").setAttribute("aria-pressed", suggests);
  const item = current;
  const wanted = suggests && item && item.status !== "failed";
  const none = item?.suggested?.length === 0 ? "The model has no others." : "";
  $("suggesting").textContent = wanted && !item.suggested ? "Captioning again…" : none;
  if (!wanted || item.suggested || fetching) return;
  fetching = true;
  const reply = await call(`alternatives/${item.id}`, {}).catch((error) => ({ error }));
  fetching = false;
  if (reply.error) suggests = false;
  item.suggested = reply.alternatives;
  if (item === current) show();
  suggest();
  if (reply.error) $("suggesting").textContent = `No suggestions: ${reply.error.message}`;
}

async function step(by) {
  const from = current;
  if (by > 0 && from === items.at(-1)) await loadMore();
  const index = from ? items.indexOf(from) + by : items.length - 1;
  if (from === current && index >= 0) select(items[index]);
}

function update(item, now) {
  Object.assign(item, now);
  showRow(item);
  if (item === current || !current) show();
}

function decide(text) {
  const item = current;
  const before = { ...item };
  const same = item.status === "corrected" ? "corrected" : "accepted";
  const status = !text ? "rejected" : text === item.text ? same : "corrected";
  update(item, { text, status, is_models: item.is_models && text === item.text });
  $("undo").disabled = false;
  setEditing(false);
  step(1);
  inTurn(async () => {
    try {
      update(item, (await call(`captions/${item.id}`, { text, seen: before.text })).items[0]);
    } catch (error) {
      showError(new Error(`Not saved: ${item.name}. ${error.message}`));
      const now = (await call(`captions/${item.id}`).catch(() => null))?.items[0] ?? before;
      // What the person wrote stays at hand.
      update(item, { ...now, earlier: text ? [{ text, why: "not saved" }, ...now.earlier] : now.earlier });
      if (items.includes(item) && !isEditing()) select(item);
    }
  });
}

async function undo() {
  const { count, items: [now] } = await inTurn(() => call("undo", {}));
  if (count > 1) return load();
  if (!count) throw new Error("That caption has been edited in the output since, so it was left as it is.");
  const item = items.find(({ id }) => id === now.id) ?? insert(now, Math.max(0, items.indexOf(current)));
  update(item, now);
  select(item);
}

function setEditing(editing) {
  if (!editing && $("editor").contains(document.activeElement)) document.activeElement.blur();
  $("editor").hidden = !editing;
  $("caption").hidden = editing;
  $("actions").inert = editing;
  if (!editing) return;
  $("text").value = current.text || current.earlier[0]?.text || "";
  $("text").focus();
}

function enlarge() {
  const image = $("zoom").querySelector("img");
  image.src = $("photo").src;
  const large = Object.assign(new Image(), { src: photoUrl(current, "large") });
  large.onload = () => image.src === large.src.replace(/large$/, "screen") && (image.src = large.src);
  $("zoom").classList.remove("close-up");
  $("zoom").showModal();
}

/** The second level, about the point that was clicked. */
function closeUp({ offsetX, offsetY }) {
  const image = $("zoom").querySelector("img");
  const frame = image.parentElement;
  const [x, y] = [offsetX / image.clientWidth || 0.5, offsetY / image.clientHeight || 0.5];
  $("zoom").classList.toggle("close-up");
  frame.scrollTo(x * frame.scrollWidth - frame.clientWidth / 2, y * frame.scrollHeight - frame.clientHeight / 2);
  frame.focus();
}

const KEYS = {
  a: "accept", e: "edit", r: "reject", u: "undo", s: "suggest", z: "enlarge",
  j: "next", arrowright: "next", k: "previous", arrowleft: "previous",
};

document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  if ($("zoom").open && key === "z") return closeUp({});
  if (document.querySelector("dialog[open]") || event.altKey) return;
  if (event.target.matches("input, textarea, select") || isEditing()) return;
  const command = event.ctrlKey || event.metaKey;
  const id = command ? key === "z" && !event.shiftKey && "undo" : KEYS[key];
  // A key that is held down may browse, but not decide.
  if (event.repeat && !["next", "previous"].includes(id)) return;
  if (id && (current || ["undo", "previous"].includes(id))) $(id).click();
  else if (!command && key === "/") $("search").select();
  else if (!command && offered[key - 1]) decide(offered[key - 1].text);
  else return;
  event.preventDefault();
};

$("text").onkeydown = (event) => {
  if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
  event.preventDefault();
  event.stopPropagation();
  if (event.key === "Enter") $("editor").requestSubmit();
  else setEditing(false);
};
$("editor").onsubmit = (event) => {
  event.preventDefault();
  decide($("text").value.trim().replace(/\s+/g, " "));
};
$("cancel").onclick = () => setEditing(false);
$("accept").onclick = () => decide(current.text);
$("reject").onclick = () => decide("");
$("edit").onclick = () => setEditing(true);
$("undo").onclick = () => undo().catch(showError);
$("next").onclick = () => step(1);
$("previous").onclick = () => step(-1);
$("more").onclick = loadMore;
$("enlarge").onclick = enlarge;
$("zoom").querySelector("img").onclick = closeUp;
$("dismiss").onclick = () => showError(null);
$("suggest").onclick = () => {
  suggests = !suggests;
  suggest();
};
$("photo").onload = ({ target }) => {
  target.style.setProperty("--ratio", target.naturalWidth / target.naturalHeight);
  $("enlarge").hidden = false;
};
$("photo").onerror = async () => {
  const item = current;
  const error = item && (await call(photoUrl(item)).then(() => null, (error) => error));
  if (item !== current) return;
  $("no-photo").textContent = `The photo cannot be shown. ${error?.message ?? ""}`;
  $("no-photo").hidden = false;
};

const reload = () => mayLeave() && load().catch(showError);
let typing;
$("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(reload, 250);
};
$("search").onkeydown = ({ key }) => key === "Enter" && $("search").blur();
$("status").onchange = () => {
  reload();
  $("status").blur(); // or "a" would pick an option, and not accept
};
addEventListener("beforeunload", (event) => (hasUnsaved() || hasDraft()) && event.preventDefault());
setUpReplace(reload);
show();
reload();
