// Replacing words in many captions. Only what was previewed can be applied.

import { $, call, inTurn, make, plural, settled } from "./server.js";

export function setUpReplace(afterwards) {
  let previewed = null;

  function show(note, preview = null, changes = []) {
    previewed = preview;
    $("replace-note").textContent = note;
    $("changes").replaceChildren(...changes.map(changeElement));
    $("apply").disabled = !preview?.seen_count;
    $("apply").textContent = preview?.seen_count ? `Replace in ${plural(preview.seen_count, "caption")}` : "Replace";
  }
  const typed = () => ({ find: $("find").value, replacement: $("replacement").value });

  $("open-replace").onclick = () => {
    $("find").value ||= $("search").value;
    show("");
    $("replace").showModal();
  };
  $("replace-form").oninput = () => show("");
  $("replace-form").onsubmit = async (event) => {
    event.preventDefault();
    const asked = typed();
    try {
      await settled();
      const { count, changes } = await call("preview", asked);
      if (JSON.stringify(asked) !== JSON.stringify(typed())) return;
      const some = count > changes.length ? ` These are the first ${changes.length}.` : "";
      const note = `${plural(count, "caption")} would change.${some} Those still to review stay so.`;
      show(count ? note : "No caption has these words.", { ...asked, seen_count: count }, changes);
    } catch (error) {
      show(error.message);
    }
  };
  $("apply").onclick = async () => {
    const asked = previewed;
    show("Replacing…");
    try {
      await inTurn(() => call("replace", asked));
      $("replace").close();
      afterwards();
    } catch (error) {
      show(error.message);
    }
  };
}

/** One line, with the words that differ struck out and put in. */
function changeElement({ name, before, after }) {
  const [old, now] = [before, after].map(pieces);
  const [start, end] = [[], []];
  while (old.length && old[0] === now[0]) start.push(old.shift()), now.shift();
  while (old.length && old.at(-1) === now.at(-1)) end.unshift(old.pop()), now.pop();
  const change = [make("del", "", old.join("")), " ", make("ins", "", now.join(""))];
  return make("li", "", make("small", "", name), start.join(""), ...change, end.join(""));
}

/** Its words and what lies between them, also in a script without spaces. */
function pieces(text) {
  if (!Intl.Segmenter) return text.split(/( )/);
  return [...new Intl.Segmenter(undefined, { granularity: "word" }).segment(text)].map((x) => x.segment);
}
