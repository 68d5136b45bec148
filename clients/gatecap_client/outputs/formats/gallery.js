// The gallery's search and order. It follows words.js, in one module.

const { search, scope, order, numbers, count, legend } = Object.fromEntries(
  [...document.querySelectorAll("[id]")].map((element) => [element.id, element]),
);
const main = document.querySelector("main");

const fold = (text) => text.normalize("NFD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const wordsOf = (text) => fold(text).replace(/['’]s\b/g, "").match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{sc=Tibetan}]/u;
const SINGULARS = [
  [/(?<=..)s$/, ""], [/(?<=s|x|z|ch|sh|.o)es$/, ""], [/ies$/, "y"], [/ves$/, "f"], [/ves$/, "fe"],
  [/men$/, "man"], [/children$/, "child"], [/people$/, "person"], [/^mice$/, "mouse"],
  [/^geese$/, "goose"], [/^teeth$/, "tooth"], [/^feet$/, "foot"], [/^oxen$/, "ox"],
  [/^cacti$/, "cactus"],
];

/** The word, and whatever it could be the plural of. */
function forms(word) {
  const fitting = SINGULARS.filter(([ending]) => ending.test(word));
  return [word, ...fitting.map(([ending, singular]) => word.replace(ending, singular))];
}

function wholeWords(text) {
  let words; // made at the first search, so that a large gallery opens sooner
  return (term) => {
    if (UNSPACED.test(term)) return fold(text).includes(term);
    words ??= new Set(wordsOf(text).flatMap(forms));
    return forms(term).some((form) => words.has(form));
  };
}

function readCard(card) {
  const [name, caption, objects] = [".name", ".caption", ".objects"].map((x) => card.querySelector(x));
  const record = JSON.parse(caption?.dataset.record ?? "null");
  const labels = record?.objects.map(({ label }) => label).join(" ") ?? objects?.textContent;
  if (record) {
    showCaption(caption, record);
    showObjects(objects, record);
  } else {
    // A job that the first release began has cards with their words already spelt out.
    for (const word of caption?.children ?? []) word.className = "word gated";
  }
  const has = {
    captions: wholeWords(caption?.textContent ?? ""),
    objects: wholeWords(labels ?? ""),
    "file names": (term) => fold(name.textContent).includes(term),
  };
  return { card, name: name.textContent, record, has };
}

const photos = [...main.children].map(readCard);

function matching(where) {
  const terms = where === "file names" ? fold(search.value).split(/\s+/) : wordsOf(search.value);
  return new Set(photos.filter(({ has }) => terms.every(has[where])));
}

function filter() {
  const shown = matching(scope.value);
  for (const photo of photos) photo.card.hidden = !shown.has(photo);
  const total = `${photos.length} ${photos.length === 1 ? "photo" : "photos"}`;
  const elsewhere = [...(shown.size ? [] : scope.options)]
    .map(({ value }) => [matching(value).size, value])
    .flatMap(([size, where]) => (size ? `; ${size} in ${where}` : []));
  count.textContent = shown.size === photos.length ? total : `${shown.size} of ${total}${elsewhere.join("")}`;
}

function sort() {
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  const sorted = order.value === "name" ? [...photos].sort((a, b) => compare(a.name, b.name)) : photos;
  for (const { card } of sorted) main.append(card);
}

search.addEventListener("input", filter);
scope.addEventListener("change", filter);
order.addEventListener("change", sort);
numbers.addEventListener("change", () => document.body.classList.toggle("numbers", numbers.checked));
showLegend(legend, photos.flatMap(({ record }) => record ?? []));
filter();
