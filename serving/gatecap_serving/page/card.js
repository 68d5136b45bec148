// One photo's place in the list. Names and captions only ever go in as text.

import { fetchPreview, PhotoError } from "./gateway.js";
import { showCaption, showObjects } from "./words.js";

const PICTURE_SIDE = 640;
const template = document.querySelector("#card").content.firstElementChild;

export class Card {
  /** The caption's record. Only another caption replaces it. */
  record = null;
  /** The options that gave the record. */
  options = null;
  /** Why the last try failed. */
  error = null;
  /** What the queue has yet to answer. */
  request = null;

  constructor(file, { copy, retry }) {
    this.file = file;
    this.element = template.cloneNode(true);
    this.#part(".name").textContent = file.name;
    this.#part("button").onclick = () => (this.record ? copy(this) : retry(this));
    this.show();
  }

  get failed() {
    return !this.record && !this.request && this.error !== null;
  }

  finish(record, options) {
    Object.assign(this, { record, options, error: null, request: null });
    showCaption(this.#part(".caption"), record);
    showObjects(this.#part(".objects"), record);
    this.#part(".figures").textContent =
      record.confidence == null ? "" : `confidence ${record.confidence.toFixed(2)}`;
    this.show();
  }

  fail(error) {
    Object.assign(this, { error, request: null });
    this.show();
  }

  cancel() {
    this.request = null;
    this.show();
  }

  show() {
    const button = this.#part("button");
    button.hidden = !(this.record?.text || this.failed);
    button.textContent = this.record ? "Copy" : "Retry";
    button.ariaLabel = `${button.textContent}: ${this.file.name}`;
    this.element.classList.toggle("failed", this.failed);
    this.element.classList.toggle("warned", this.record?.warnings.length > 0);
    this.element.ariaBusy = String(this.request !== null);
    this.#part(".note").textContent = this.#notes().join("; ");
  }

  /** Whether there is now a picture. It is a small copy, as the photo would stay decoded whole. */
  async drawInBrowser() {
    if (this.#part("img")) return true;
    const bitmap = await createImageBitmap(this.file).catch(() => null);
    if (!bitmap) return false;
    const scale = Math.min(1, PICTURE_SIDE / Math.max(bitmap.width, bitmap.height));
    const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
    const canvas = Object.assign(document.createElement("canvas"), { width, height });
    const context = canvas.getContext("2d");
    context.fillStyle = "#fff"; // what the model sees through transparency
    context.fillRect(0, 0, width, height);
    context.imageSmoothingQuality = "high";
    context.drawImage(bitmap, 0, 0, width, height);
    bitmap.close();
    this.#draw(await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.9)));
    return true;
  }

  /** The gateway reads formats that a browser may not, such as HEIC and TIFF. */
  async drawByGateway() {
    try {
      this.#draw(await fetchPreview(this.file));
    } catch (error) {
      if (!(error instanceof PhotoError)) throw error;
    }
  }

  remove() {
    URL.revokeObjectURL(this.#part("img")?.src);
    this.element.remove();
  }

  #notes() {
    if (!this.record) return [this.request ? "Waiting…" : (this.error ?? "Not captioned yet")];
    const kept = this.error && !this.request ? [`this is the earlier caption, as ${this.error}`] : [];
    return [...this.record.warnings, ...kept];
  }

  #draw(blob) {
    // The caption beside it says what it shows, with any warning.
    const image = Object.assign(new Image(), { src: URL.createObjectURL(blob), alt: "" });
    this.#part(".photo").replaceChildren(image);
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }
}
