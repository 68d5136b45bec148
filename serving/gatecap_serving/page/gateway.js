// Requests to the gateway, and its errors in the page's own words.

import { $ } from "gatecap/display/card.js";

const TRIES = 4;
const TIMEOUT_MS = 30_000; // and a second for each 100 kB to upload

/** `kind` is "photo", or one that would fail every photo: "outage", "key" or "option". */
const failure = (kind, message) => Object.assign(new Error(message), { kind });

/** `picture` is what the model saw. A browser cannot read every format, and would put a white logo on white. */
export async function fetchCaption(photo, options, signal) {
  const route = photo.picture ? "v1/caption" : "v1/caption-with-picture";
  const { picture, ...record } = await parse(await post(`${route}?${options}`, photo.file, signal));
  if (!record.words) throw failure("outage", "something other than the gateway answered");
  if (picture) photo.picture = new Blob([Uint8Array.from(atob(picture), (x) => x.charCodeAt(0))], { type: "image/jpeg" });
  return record;
}

async function post(url, file, cancel) {
  const key = $("api-key").value.trim(); // never stored
  const headers = { "Content-Type": "application/octet-stream", ...(key && { Authorization: `Bearer ${key}` }) };
  for (let tries = 1; ; tries++) {
    const late = new AbortController();
    setTimeout(() => late.abort(), TIMEOUT_MS + file.size / 100);
    let status, body;
    try {
      const response = await fetch(url, { method: "POST", headers, body: file, signal: AbortSignal.any([cancel, late.signal]) });
      [status, body] = [response.status, await response.blob()];
    } catch {
      // A file that cannot be read fails just as a gateway that is down does.
      const isReadable = await file.slice(0, 1).arrayBuffer().catch(() => false);
      if (!isReadable) throw failure("photo", "the file cannot be read: it is a folder, or it has moved or changed");
      throw failure("outage", late.signal.aborted ? "the gateway did not answer in time" : "the gateway could not be reached");
    }
    if (status === 200) return body;
    if (![429, 503].includes(status) || tries >= TRIES) throw refusal(status, await parse(body));
    await new Promise((resolve) => setTimeout(resolve, 1000 * tries));
  }
}

function refusal(status, { code, error = "" }) {
  const [cause] = error.split(/\. (?=[A-Z])/); // What follows is advice for whoever runs the gateway.
  if (code === "bad_option" || status === 414) return failure("option", error || "banned is too long");
  if (status === 401) return failure("key", "the gateway needed its API key");
  if (status === 413) return failure("photo", `too large for this gateway${cause && `: ${cause}`}`);
  return failure([400, 408, 500].includes(status) ? "photo" : "outage", cause || `the gateway gave error ${status}`);
}

/** A proxy's own error page is not JSON. */
const parse = async (body) => (await new Response(body).json().catch(() => null)) ?? {};
