// Runs the steps of a release: render, verify, random sample and sign-off.

import { get, post, recordingPath } from "../core/api.js";
import { toSharedTime } from "../core/clock.js";
import { showMessage, state, update } from "../core/state.js";
import { seek } from "../playback/transport.js";
import { saveEdit, send } from "./edits.js";
import { refresh } from "./recordings.js";

let lastRequestId = 0;

export async function pollJob() {
  const requestId = ++lastRequestId;
  const job = await get("/api/job");
  if (requestId !== lastRequestId) return;
  // Refresh first, so that the panel never shows the old status as the job's result.
  if (state.job.running && !job.running) {
    await refresh();
    if (job.error) showMessage(job.error, "error");
  }
  if (requestId === lastRequestId && JSON.stringify(job) !== JSON.stringify(state.job)) update({ job });
}

/** @param {"render" | "verify"} name */
export async function startJob(name) {
  const { id } = state.recording;
  await post(`${recordingPath(id)}/${name}`);
  lastRequestId++;
  update({ job: { running: true, name, recording: id, share: null }, panel: "finish", message: null });
}

export async function loadNextSample() {
  const before = state.sample;
  const sample = await get(`${recordingPath()}/sample`);
  if (state.sample !== before) return; // the reviewer has stopped meanwhile
  update({ sample, focus: sample.camera, magnified: false, cover: null, message: null });
  seek(toSharedTime(sample.camera, sample.time), { playing: false, loop: null, span: null });
}

export async function answerSample(missed) {
  const { camera, frame } = state.sample;
  await saveEdit({ do: "sample", camera, frame, missed });
  if (!state.sample) return;
  update({ sample: { ...state.sample, answered: true } });
  if (!missed) return loadNextSample();
  update({ sample: null, doubt: null, tool: "box" });
  showMessage("Counted as a miss. Now drag a box over the face.");
}

export async function signOff(by) {
  await send("release", { by }, "Signing off…");
  showMessage(`Signed off by ${by}.`);
}
