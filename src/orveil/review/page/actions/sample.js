// The random sample: draws frames across the study until the wanted bound is reached.

import { get } from "../core/api.js";
import { inSpan, toSharedTime } from "../core/clock.js";
import { formatPercent } from "../core/format.js";
import { showMessage, state, update } from "../core/state.js";
import { seek } from "../playback/transport.js";
import { claim } from "./claims.js";
import { goToDoubt } from "./queue.js";
import { openRecording } from "./recordings.js";
import { saveEdit } from "./saving.js";
import { showOverview } from "./screens.js";

/** The next frame, and how many more clean ones `bound` needs. @returns {Promise<SampledFrame & {done?: boolean}>} */
export const drawSample = (bound) => get(`/api/sample?bound=${bound}`);

export async function stopSample() {
  if (state.queue.study) await showOverview();
  else update({ mode: "review", sample: null, panel: "finish" });
}

async function loadNextSample() {
  const { mode, sampleBound } = state;
  const sample = await drawSample(sampleBound);
  if (state.mode !== mode) return; // the reviewer has stopped meanwhile
  if (sample.done || sample.more === 0) {
    await stopSample();
    return showMessage(sample.done ? "All have been checked." : `The bound of ${formatPercent(sampleBound)} is reached.`);
  }
  if (!(await openRecording(sample.recording, true)) || state.mode !== mode) return;
  update({ mode: "sample", sample, focus: sample.camera, magnified: false, cover: null, message: null, returnTo: null });
  seek(toSharedTime(sample.camera, sample.time), { playing: false, loop: null, span: null, doubt: null, part: null });
}

/** @param {number} sampleBound The share of frames with a face that the sample should rule out. */
export async function startSample(sampleBound) {
  update({ sampleBound });
  await claim([]);
  await loadNextSample();
}

/** @param {boolean} missed */
export async function answerSample(missed) {
  const { recording, camera, frame, time } = state.sample;
  try {
    await saveEdit({ do: "sample", camera, frame, missed }, undefined, recording);
  } catch (error) {
    // Another reviewer may have answered for this frame first.
    if (state.sample && !state.unsaved) await loadNextSample();
    throw error;
  }
  if (!state.sample) return;
  update({ sample: { ...state.sample, answered: true } });
  if (!missed) return loadNextSample();
  update({ mode: "review", sample: null, tool: "box", panel: "doubts", enlarged: true });
  const reported = state.recording.doubts.find((d) => d.open && d.blocking && d.camera === camera && inSpan(d, time));
  if (reported) await goToDoubt(reported);
  showMessage("Counted as a miss. Now drag a box over the face, and then accept the doubt.", "caution");
}
