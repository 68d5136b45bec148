// The list, kept in the browser's database and shared between its tabs.

import { $ } from "gatecap/display/card.js";
import { notify } from "gatecap/display/list.js";

const NOT_KEPT = "This browser could not store the list, so download it before you leave.";
const promised = (request) => new Promise((onsuccess, onerror) => Object.assign(request, { onsuccess, onerror }));

export const otherTabs = new BroadcastChannel(location.pathname);
// Files have their own store, so that a correction does not write its photo again.
const STORES = ["photos", "files"];
const opened = indexedDB.open(`gatecap ${location.pathname}`);
opened.onupgradeneeded = () => STORES.forEach((name) => opened.result.createObjectStore(name));
const ready = promised(opened);
const changes = [];
let [pending, hasFailed] = [0, false];

const countPending = (more) => ($("progress").ariaBusy = (pending += more) > 0);

/** The changes of one action share a transaction, so that a closed tab keeps all of them or none. */
async function write(name, change) {
  if (changes.push([name, change]) > 1) return;
  countPending(1);
  await ready.catch(() => {});
  const batch = changes.splice(0);
  let transaction;
  try {
    transaction = opened.result.transaction(STORES, "readwrite");
    for (const [name, change] of batch) change(transaction.objectStore(name));
    transaction.commit();
    await new Promise((oncomplete, onabort) => Object.assign(transaction, { oncomplete, onabort }));
  } catch (error) {
    if (error.type !== "abort") transaction?.abort();
    hasFailed = true;
    notify(NOT_KEPT);
  }
  countPending(-1);
}

export function keep(photo) {
  const { file, ...rest } = photo;
  write("photos", (store) => store.put(rest, photo.id));
  otherTabs.postMessage(photo);
}

export const keepFile = ({ id, file }) => write("files", (store) => store.put(file, id));

export function forget({ id }) {
  for (const name of STORES) write(name, (store) => store.delete(id));
  otherTabs.postMessage({ id, isGone: true });
}

export async function kept() {
  await ready;
  const read = async (name, ask) => (await promised(ask(opened.result.transaction(name).objectStore(name)))).target.result;
  const withFile = async (photo) => ({ ...photo, file: (await read("files", (x) => x.get(photo.id))) ?? new Blob() });
  return Promise.all((await read("photos", (store) => store.getAll())).map(withFile));
}

addEventListener("beforeunload", (event) => (pending || hasFailed) && event.preventDefault());
