// The list's source in a gallery: the figures in its own file.

import { $ } from "gatecap/display/card.js";
import { photos, start } from "gatecap/display/list.js";

for (const [id, figure] of [...$("list").children].entries()) {
  photos.set(id, { id, picture: figure.querySelector("img")?.src, ...JSON.parse(figure.dataset.photo) });
}
$("grid").checked = true;
// Many at once, as the browser's find and printing see only the cards that are drawn.
start({ atOnce: 300, picture: (photo) => photo.picture });
