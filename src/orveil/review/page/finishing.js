// Rendering, verifying, the random sample and signing off.

import { get, pathOf, post } from "./api.js";
import { shared } from "./clock.js";
import { refresh } from "./recordings.js";
import { save, send } from "./saving.js";
import { say, state, update } from "./state.js";
import { seek } from "./transport.js";

let asked = 0;

export async function pollJob() {
  const turn = ++asked;
  const job = await get("/api/job");
  if (turn !== asked) return;
  // First the outcome, so that the panel never shows the old status as the new one.
  if (state.job.running && !job.running) {
    await refresh();
    if (job.error) say(job.error, "error");
  }
  if (turn === asked && JSON.stringify(job) !== JSON.stringify(state.job)) update({ job });
}

export async function startJob(name) {
  const { id } = state.recording;
  await post(`${pathOf(id)}/${name}`);
  asked++;
  update({ job: { running: true, name, recording: id, share: null }, panel: "finish", message: null });
}

export async function nextSample() {
  const before = state.sample;
  const sample = await get(`${pathOf()}/sample`);
  if (state.sample !== before) return; // the reviewer has stopped meanwhile
  update({ sample, focus: sample.camera, magnified: false, cover: null, message: null });
  seek(shared(sample.camera, sample.time), { playing: false, loop: null, span: null });
}

export async function judgeSample(missed) {
  const { camera, frame } = state.sample;
  await save({ do: "sample", camera, frame, missed });
  if (!state.sample) return;
  update({ sample: { ...state.sample, judged: true } });
  if (!missed) return nextSample();
  update({ sample: null, doubt: null, tool: "box" });
  say("Counted as a miss. Now drag a box over the face.");
}

export async function signOff(by) {
  await send("release", { by }, "Signing off…");
  say(`Signed off by ${by}.`);
}
