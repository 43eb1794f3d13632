// Loads the queue and the open recording, and keeps them fresh.

import { get, pathOf } from "./api.js";
import { state, update } from "./state.js";

// Answers can overtake each other, so only the newest question's counts.
let [opening, refreshing] = [0, 0];
let latest;

/** When the last camera has started, so that each has a picture to show. */
const firstTogether = ({ cameras }) => cameras.reduce((last, c) => Math.max(last, c.offset), -Infinity);

/** Says whether it is now the open one. */
export async function openRecording(id) {
  const turn = ++opening;
  if (state.recording?.id === id) return true;
  const recording = await get(pathOf(id));
  if (turn !== opening) return false;
  update({ recording, focus: 0, doubt: null, sample: null, span: null, loop: null, cover: null });
  update({ time: firstTogether(recording), playing: false, enlarged: recording.zones_checked, tool: "box" });
  return true;
}

export const refresh = () => (latest = reload(++refreshing));

async function reload(turn) {
  const [queue, recording] = await Promise.all([get("/api/queue"), get(pathOf())]);
  if (turn !== refreshing) return latest;
  update({ queue });
  if (recording.id !== state.recording.id) return;
  // A doubt can vanish, when an edit has taken away its cause.
  const same = recording.doubts.find(({ id }) => id === state.doubt?.id);
  update({ recording, doubt: state.doubt && (same ?? { ...state.doubt, open: false }) });
}
