// Requests to the gateway, and its errors in the page's own words.

const TRIES = 4;

/** No photo can be captioned until this is put right. `kind` is "outage", "key" or "option". */
export class Stop extends Error {
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

/** This photo failed. Others are unaffected. */
export class PhotoError extends Error {}

let apiKey = ""; // never stored

export function useKey(key) {
  apiKey = key;
}

export async function fetchCaption(file, options) {
  const body = await post(`v1/caption?${options}`, file);
  const record = parse(await body.text());
  if (!record.words) throw new Stop("outage", "Something other than the gateway answered.");
  return record;
}

export function fetchPreview(file) {
  return post("v1/preview", file);
}

async function post(url, file) {
  for (let tries = 1; ; tries++) {
    const key = apiKey;
    const { status, body } = await exchange(url, file, key);
    if (status === 200) return body;
    if (status === 401 && key !== apiKey) continue; // the key came while this was on its way
    if (![429, 503].includes(status) || tries >= TRIES) {
      throw failure(status, parse(await body.text()), key);
    }
    await new Promise((resolve) => setTimeout(resolve, 1000 * tries));
  }
}

async function exchange(url, file, key) {
  const headers = { "Content-Type": "application/octet-stream" };
  if (key) headers.Authorization = `Bearer ${key}`;
  try {
    const response = await fetch(url, { method: "POST", headers, body: file });
    return { status: response.status, body: await response.blob() };
  } catch {
    // A file that cannot be read fails just as a gateway that is down does.
    await file.slice(0, 1).arrayBuffer().catch(() => {
      throw new PhotoError("the file cannot be read: it is a folder, or it has moved or changed");
    });
    throw new Stop("outage", "The gateway cannot be reached.");
  }
}

function failure(status, { code, error = "" }, key) {
  if (code === "bad_option") return new Stop("option", error);
  if (code === "bad_image") return new PhotoError(withoutAdvice(error));
  if (code === "too_large") return new PhotoError(`too large for this gateway: ${withoutAdvice(error)}`);
  switch (status) {
    case 401: return new Stop("key", key ? "The gateway did not accept that key." : "");
    case 408: return new PhotoError("the photo took too long to upload");
    case 413: return new PhotoError("too large for this gateway");
    case 414: return new Stop("option", "banned is too long");
    case 429: return new Stop("outage", "The gateway is too busy.");
    case 500: return new PhotoError("the gateway failed on this photo");
    case 503: return new Stop("outage", "The gateway cannot caption just now.");
    default: return new Stop("outage", `The gateway is not answering as it should (error ${status}).`);
  }
}

/** After the cause comes advice for whoever runs the gateway, with its flags. */
function withoutAdvice(message) {
  return message.split(/\. (?=[A-Z])/)[0];
}

/** A proxy's own error page is not JSON. */
function parse(text) {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}
