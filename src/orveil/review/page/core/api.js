// Authenticated JSON requests to the server.

import { UserError, state, update } from "./state.js";

const token = new URLSearchParams(location.search).get("token") ?? "";
const SERVER_STOPPED =
  "The server is gone. Everything that was saved is in the work folder. " +
  "Run “orveil review” again and open the address that it prints.";
const TOKEN_REJECTED = "This address is not valid any more. Open the one that “orveil review” printed.";

export class DisconnectedError extends UserError {}

function markDisconnected(reason) {
  update({ connectionError: reason, playing: false });
  return new DisconnectedError(reason);
}

/** @param {string} path @param {RequestInit} options */
async function request(path, options) {
  let response, text;
  try {
    const headers = { Authorization: `Bearer ${token}`, ...options.headers };
    response = await fetch(path, { ...options, headers, cache: "no-store" });
    text = await response.text();
  } catch (error) {
    throw options.signal?.aborted ? error : markDisconnected(SERVER_STOPPED);
  }
  if ([401, 403].includes(response.status)) throw markDisconnected(TOKEN_REJECTED);
  if (state.connectionError) update({ connectionError: "" });
  if (response.ok) return JSON.parse(text);
  const reason = response.headers.get("Content-Type")?.includes("json") && JSON.parse(text).error;
  throw new UserError(reason || `The server failed (${response.status}). Its terminal may say why.`);
}

export const get = (path, signal) => request(path, { signal });

export function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return request(path, { method: "POST", headers, body: JSON.stringify(body) });
}

export const recordingPath = (id = state.recording.id) => `/api/recordings/${encodeURIComponent(id)}`;
export const reportUrl = () => `${recordingPath()}/report?token=${encodeURIComponent(token)}`;
