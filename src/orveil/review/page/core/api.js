// Authenticated JSON requests to the server.

import { identity } from "./identity.js";
import { UserError, state, update } from "./state.js";

const token = new URLSearchParams(location.search).get("token") ?? "";
const SERVER_STOPPED =
  "The server is gone. Everything that was saved is in the work folder. " +
  "Run “orveil review” again and open the address that it prints.";
const TOKEN_REJECTED = "This address is not valid any more. Open the one that “orveil review” printed.";

export class DisconnectedError extends UserError {}
/** The server understood the request and turned it down, so nothing is left unsaved. */
export class RefusedError extends UserError {}

function markDisconnected(reason) {
  update({ connectionError: reason, playing: false });
  return new DisconnectedError(reason);
}

/** @param {string} path @param {RequestInit} options */
async function request(path, options, isBinary = false) {
  let response, body;
  try {
    const who = { "X-Reviewer": encodeURIComponent(identity.name), "X-Session": identity.session };
    const headers = { Authorization: `Bearer ${token}`, ...who, ...options.headers };
    response = await fetch(path, { ...options, headers, cache: "no-store" });
    body = await (isBinary && response.ok ? response.arrayBuffer() : response.text());
  } catch (error) {
    throw options.signal?.aborted ? error : markDisconnected(SERVER_STOPPED);
  }
  if ([401, 403].includes(response.status)) throw markDisconnected(TOKEN_REJECTED);
  if (state.connectionError) update({ connectionError: "" });
  if (response.ok) return isBinary ? body : JSON.parse(String(body));
  const reason = response.headers.get("Content-Type")?.includes("json") && JSON.parse(String(body)).error;
  if (reason && response.status < 500) throw new RefusedError(reason);
  throw new UserError(reason || `The server failed (${response.status}). Its terminal may say why.`);
}

export const get = (path, signal) => request(path, { signal });
/** @returns {Promise<ArrayBuffer>} */
export const getBytes = (path, signal) => request(path, { signal }, true);

export function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return request(path, { method: "POST", headers, body: JSON.stringify(body) });
}

export const recordingPath = (id = state.recording.id) => `/api/recordings/${encodeURIComponent(id)}`;
export const reportUrl = (scopePath) => `${scopePath}/report?token=${encodeURIComponent(token)}`;

/** @param {number} recording @param {Place} place @param {"fill" | "outline"} covers */
export function cropUrl(recording, { camera, time, box: [x1, y1, x2, y2] }, covers) {
  const query = Object.entries({ time, x1, y1, x2, y2, covers, token }).map(([name, value]) => [name, String(value)]);
  return `${recordingPath(recording)}/cameras/${camera}/crop?${new URLSearchParams(query)}`;
}
