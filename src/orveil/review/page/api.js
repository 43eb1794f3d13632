// Calls to the server.

import { Refusal, state, update } from "./state.js";

const token = new URLSearchParams(location.search).get("token") ?? "";
const STOPPED =
  "The server is gone. Everything that was saved is in the work folder. " +
  "Run “orveil review” again and open the address that it prints.";
const SHUT_OUT = "This address is not valid any more. Open the one that “orveil review” printed.";

export class Gone extends Refusal {}

function lost(why) {
  update({ gone: why, playing: false });
  return new Gone(why);
}

async function call(path, options) {
  let response, text;
  try {
    const headers = { Authorization: `Bearer ${token}`, ...options.headers };
    response = await fetch(path, { ...options, headers, cache: "no-store" });
    text = await response.text();
  } catch (error) {
    throw options.signal?.aborted ? error : lost(STOPPED);
  }
  if ([401, 403].includes(response.status)) throw lost(SHUT_OUT);
  if (state.gone) update({ gone: "" });
  if (response.ok) return JSON.parse(text);
  const explained = response.headers.get("Content-Type")?.includes("json") && JSON.parse(text).error;
  throw new Refusal(explained || `The server failed (${response.status}). Its terminal may say why.`);
}

export const get = (path, signal) => call(path, { signal });

export function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return call(path, { method: "POST", headers, body: JSON.stringify(body) });
}

export const pathOf = (id = state.recording.id) => `/api/recordings/${encodeURIComponent(id)}`;
export const reportAddress = () => `${pathOf()}/report?token=${encodeURIComponent(token)}`;
