const [search, order, count] = ["search", "order", "count"].map((id) => document.getElementById(id));
const main = document.querySelector("main");
const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

const photos = [...main.children].map((card) => ({
  card,
  name: card.querySelector(".name").textContent,
  text: fold([...card.querySelectorAll("p:not(.figures)")].map((p) => p.textContent).join(" ")),
}));

function filter() {
  const terms = fold(search.value).split(/\s+/);
  let shown = 0;
  for (const { card, text } of photos) {
    card.hidden = !terms.every((term) => text.includes(term));
    shown += !card.hidden;
  }
  const total = `${photos.length} ${photos.length === 1 ? "photo" : "photos"}`;
  count.textContent = shown === photos.length ? total : `${shown} of ${total}`;
}

function sort() {
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  const sorted = order.value === "name" ? [...photos].sort((a, b) => compare(a.name, b.name)) : photos;
  for (const { card } of sorted) main.append(card);
}

search.addEventListener("input", filter);
order.addEventListener("change", sort);
filter();
