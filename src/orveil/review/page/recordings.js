// Loads the queue and the open recording, and keeps them fresh.

import { get, pathOf } from "./api.js";
import { state, update } from "./state.js";

// Answers can overtake each other, so only the newest question's counts.
let [opening, refreshing] = [0, 0];
let latest;

/** When the last camera has started, so that each has a picture to show. */
const firstTogether = ({ cameras }) => cameras.reduce((last, c) => Math.max(last, c.offset), -Infinity);

/** The server leaves out the doubts that `before` has, and says which of them are closed. */
async function fetched(id, before) {
  const recording = await get(`${pathOf(id)}?known=${before.doubts_key}`);
  if (recording.doubts) return recording;
  const closed = new Set(recording.closed);
  const doubts = before.doubts.map((doubt, n) => (doubt.open === closed.has(n) ? { ...doubt, open: !doubt.open } : doubt));
  return { ...recording, doubts, doubts_key: before.doubts_key };
}

export const doubtsAreLeftOut = () => state.recording.doubts_key === "later";

/** Says whether it is now the open one. If `hurried`, its doubts come with the next refresh. */
export async function openRecording(id, hurried = false) {
  const turn = ++opening;
  if (state.recording?.id === id) return true;
  const recording = await fetched(id, { doubts: [], doubts_key: hurried ? "later" : "" });
  if (turn !== opening) return false;
  update({ recording, focus: 0, doubt: null, sample: null, span: null, loop: null, cover: null });
  update({ time: firstTogether(recording), playing: false, enlarged: recording.zones_checked, tool: "box" });
  return true;
}

export const refresh = () => (latest = reload(++refreshing));

async function reload(turn) {
  const before = doubtsAreLeftOut() ? { doubts_key: "" } : state.recording;
  const [queue, recording] = await Promise.all([get("/api/queue"), fetched(state.recording.id, before)]);
  if (turn !== refreshing) return latest;
  update({ queue });
  if (recording.id !== state.recording.id) return;
  // A doubt can vanish, when an edit has taken away its cause.
  const same = recording.doubts.find(({ id }) => id === state.doubt?.id);
  update({ recording, doubt: state.doubt && (same ?? { ...state.doubt, open: false }) });
}
