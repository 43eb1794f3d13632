// Renders, verifies and signs off: the whole study from its overview, or else the open recording.

import { get, post, recordingPath } from "../core/api.js";
import { showMessage, state, update } from "../core/state.js";
import { invalidateSound } from "../playback/sound.js";
import { refresh } from "./recordings.js";
import { save } from "./saving.js";

let lastRequestId = 0;

const scopePath = () => (state.mode === "overview" ? "/api" : recordingPath());

export async function pollJob() {
  const requestId = ++lastRequestId;
  const job = await get("/api/job");
  if (requestId !== lastRequestId) return;
  // Refresh first, so that the panel never shows the old status as the job's result.
  if (state.job.running && !job.running) {
    invalidateSound(); // a render silences the blackouts that an older release's did not
    await refresh();
    if (job.error) showMessage(job.error, "error");
  }
  if (requestId === lastRequestId && JSON.stringify(job) !== JSON.stringify(state.job)) update({ job });
}

/** @param {"render" | "verify"} name */
export async function startJob(name) {
  const recording = state.recording?.id ?? null;
  await post(`${scopePath()}/${name}`);
  lastRequestId++;
  update({ job: { running: true, name, recording, share: null }, panel: "finish", message: null });
}

/** @param {string} by @param {boolean} acceptOpen */
export async function signOff(by, acceptOpen) {
  const path = `${scopePath()}/release`;
  await save(() => post(path, { by, accept_open: acceptOpen }), "Signing off…");
  showMessage(`Signed off by ${by}.`);
}
