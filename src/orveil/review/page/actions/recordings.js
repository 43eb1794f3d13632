// Loads and refreshes the queue and the open recording.

import { get, recordingPath } from "../core/api.js";
import { isTrack } from "../core/doubts.js";
import { state, update } from "../core/state.js";

// Responses can arrive out of order, so only the newest request's is used.
let [lastOpenId, lastRefreshId] = [0, 0];
let latestRefresh;

/** The first time at which every camera has a picture. @param {Recording} recording */
const lastCameraStart = ({ cameras }) => cameras.reduce((last, c) => Math.max(last, c.offset), -Infinity);

/** The server omits the doubts if `cached` has them, and lists only which are closed.
 * @param {number} id @param {Partial<Recording>} cached @returns {Promise<Recording>} */
async function fetchRecording(id, cached) {
  const recording = await get(`${recordingPath(id)}?known=${cached.doubts_key}`);
  if (recording.doubts) return recording;
  const closed = new Set(recording.closed);
  const doubts = cached.doubts.map((doubt, n) => (doubt.open === closed.has(n) ? { ...doubt, open: !doubt.open } : doubt));
  return { ...recording, doubts, doubts_key: cached.doubts_key };
}

export const areDoubtsDeferred = () => state.recording?.doubts_key === "later";

/** Resolves to false if a later call overtook it. Deferred doubts load on refresh. @param {number} id */
export async function openRecording(id, deferDoubts = false) {
  const requestId = ++lastOpenId;
  if (state.recording?.id === id) return true;
  const recording = await fetchRecording(id, { doubts: [], doubts_key: deferDoubts ? "later" : "" });
  if (requestId !== lastOpenId) return false;
  update({ recording, focus: 0, doubt: null, part: null, span: null, loop: null, cover: null, zonesShown: [] });
  update({ offer: null, seenOffer: null, listening: null });
  update({ time: lastCameraStart(recording), playing: false, enlarged: state.mode !== "zones", tool: "box" });
  return true;
}

/** In a study this also closes the recording, so that it is not kept fresh for nothing. @param {Mode} mode */
export function leavePlayer(mode) {
  lastOpenId++;
  update({ mode, returnTo: null, playing: false, loop: null, doubt: null, part: null, cover: null, sample: null });
  if (state.queue.study) update({ recording: null });
}

export const refresh = () => (latestRefresh = reload(++lastRefreshId));

async function reload(requestId) {
  const cached = areDoubtsDeferred() ? { doubts_key: "" } : state.recording;
  const [queue, recording] = await Promise.all([get("/api/queue"), cached && fetchRecording(state.recording.id, cached)]);
  if (requestId !== lastRefreshId) return latestRefresh;
  update({ queue });
  if (!recording || recording.id !== state.recording?.id) return;
  update({ recording });
  if (!state.doubt || isTrack(state.doubt)) return;
  // A doubt disappears when an edit removes its cause.
  update({ doubt: recording.doubts.find(({ id }) => id === state.doubt.id) ?? { ...state.doubt, open: false } });
}
