// Shared setup. Import this before any module that calls the server, which reads `location` and `history` on import.

import assert from "node:assert/strict";
import { state } from "../../../src/orveil/review/page/core/state.js";

globalThis.location = { search: "?token=secret" };
globalThis.history = { state: { name: "Zoë", session: "another tab" }, replaceState() {} };
const initialState = structuredClone(state);
let nextId = 0;

/** Resets the state and opens a new recording. A camera is 10 s at 10 fps unless given otherwise. */
export function openRecording(cameras = [{}], fields = {}) {
  const defaults = { name: "cam", width: 640, height: 480, seconds: 10, frames: 101, offset: 0, slips: [] };
  const recording = { id: nextId++, zones_checked: true, cameras: cameras.map((c) => ({ ...defaults, ...c })), ...fields };
  Object.assign(state, structuredClone(initialState), { recording, mode: "review" });
  return state;
}

export function assertClose(actual, expected) {
  assert.ok(Math.abs(actual - expected) < 1e-9, `${actual} is not ${expected}`);
}

/** An open doubt with a part in each of these cameras. */
export function createDoubt(id, recording = 0, cameras = [0]) {
  const parts = cameras.map((camera) => ({ camera, start: id, end: id, time: id, box: [0, 0, 9, 9], kind: "lost" }));
  return { ...parts[0], id: `${id}`, recording, open: true, parts };
}

/** Replaces `fetch`, and returns the calls to it. Each waits until its `reply` is called. */
export function stubFetch() {
  const calls = [];
  globalThis.fetch = (path, options) =>
    new Promise((resolve) => {
      const reply = (body, status = 200) => {
        const headers = new Headers({ "Content-Type": "application/json" });
        resolve({ status, ok: status < 400, headers, text: async () => JSON.stringify(body) });
        return new Promise(setImmediate);
      };
      calls.push({ path, options, reply });
    });
  return calls;
}
