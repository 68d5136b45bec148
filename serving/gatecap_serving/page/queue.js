// Sends cards to the gateway a few at a time. A card waits for as long as it has a `request`.

import { fetchCaption, PhotoError, Stop } from "./gateway.js";

const AT_ONCE = 4;

export class Queue {
  /** The Stop that holds the queue up, if any. */
  stop = null;
  #waiting = new Set();
  #sending = new Set();
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** `options` are fixed here, so that nothing typed later reaches these cards. */
  add(cards, options) {
    const request = { options };
    for (const card of cards) {
      card.request = request;
      card.show();
      this.#waiting.add(card);
    }
    this.resume();
  }

  resume() {
    this.stop = null;
    this.#advance();
  }

  clear() {
    for (const card of [...this.#waiting, ...this.#sending]) card.request = null;
    this.#waiting.clear();
    this.resume();
  }

  #advance() {
    for (const card of this.#waiting) {
      if (this.stop || this.#sending.size >= AT_ONCE) break;
      if (this.#sending.has(card)) continue;
      this.#waiting.delete(card);
      if (card.request) this.#send(card, card.request);
    }
    this.#onChange();
  }

  async #send(card, request) {
    this.#sending.add(card);
    const drawn = card.drawInBrowser();
    let outcome;
    try {
      outcome = await fetchCaption(card.file, request.options);
      if (!(await drawn)) await card.drawByGateway();
    } catch (error) {
      if (!(error instanceof Stop || error instanceof PhotoError)) throw error;
      outcome = error;
    }
    this.#sending.delete(card);
    // Otherwise it was cleared, or asked for again with new options.
    if (card.request === request) this.#settle(card, request, outcome);
    this.#advance();
  }

  #settle(card, request, outcome) {
    if (outcome instanceof PhotoError) return card.fail(outcome.message);
    if (!(outcome instanceof Stop)) return card.finish(outcome, request.options);
    if (outcome.kind === "option") {
      // The whole batch would fail alike. Other batches have their own options, and go on.
      for (const other of [...this.#waiting, ...this.#sending, card]) {
        if (other.request === request) other.cancel();
      }
      return this.#onChange(outcome);
    }
    this.#waiting.add(card); // at the back, so that one photo cannot hold up the rest for good
    if (!this.stop) {
      this.stop = outcome;
      this.#onChange(outcome);
    }
  }
}
