// One photo's place in the list. Names and captions only ever go in as text.

const template = document.querySelector("#card").content.firstElementChild;

export class Card {
  record = null;

  constructor(file, { copy, retry }) {
    this.file = file;
    this.element = template.cloneNode(true);
    this.#part(".name").textContent = file.name;
    this.#part("button").onclick = () => (this.failed ? retry(this) : copy(this.record.text));
  }

  get failed() {
    return this.record?.error !== undefined;
  }

  /** Show a record from the gateway, or null while one is awaited. */
  show(record) {
    this.record = record && { file_name: this.file.name, ...record };
    const notes = record ? (record.warnings ?? [record.error]) : ["Captioning…"];
    const words = (record?.words ?? []).flatMap((word) => [" ", wordElement(word)]);
    this.element.classList.toggle("failed", this.failed);
    this.element.ariaBusy = String(!record);
    this.#part(".note").textContent = notes.join("; ");
    this.#part(".caption").replaceChildren(...words.slice(1));
    this.#part(".objects").replaceChildren(...(record?.objects ?? []).map(objectElement));
    if (record) {
      const button = this.#part("button");
      button.hidden = false;
      button.textContent = this.failed ? "Retry" : "Copy";
      button.ariaLabel = `${button.textContent}: ${this.file.name}`;
    }
  }

  /** A canvas holds a few kilobytes, where an img would keep the whole photo decoded. */
  async drawThumbnail() {
    const canvas = this.#part("canvas");
    const bitmap = await createImageBitmap(this.file).catch(() => null);
    if (!bitmap) return; // the gateway reads formats that a browser may not, such as HEIC
    const scale = Math.min(canvas.width / bitmap.width, canvas.height / bitmap.height);
    const [width, height] = [bitmap.width * scale, bitmap.height * scale];
    const context = canvas.getContext("2d");
    context.imageSmoothingQuality = "high";
    context.drawImage(bitmap, (canvas.width - width) / 2, (canvas.height - height) / 2, width, height);
    bitmap.close();
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }
}

function wordElement({ word, gate, probability, is_object }) {
  const element = document.createElement("span");
  element.textContent = word;
  element.className = is_object ? "word object" : "word";
  element.title = `probability ${probability.toFixed(2)}`;
  if (gate !== null) {
    element.style.setProperty("--gate", gate);
    element.dataset.gate = gate.toFixed(2);
    element.title = `gate ${gate.toFixed(2)}, ${element.title}`;
  }
  return element;
}

function objectElement({ label, score }) {
  const element = document.createElement("li");
  element.textContent = `${label} ${score.toFixed(2)}`;
  return element;
}
