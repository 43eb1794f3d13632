// The Finish panel: the status of each step up to the open recording's sign-off.

import { recordingPath, reportUrl } from "../core/api.js";
import { byId, createElement, onChange, setText } from "../core/dom.js";
import { formatCount, formatNumber } from "../core/format.js";
import { cameraNoun, state } from "../core/state.js";
import { describeSigned } from "../core/study.js";
import { renderSignOffForm, renderStep, sampleStatus } from "./steps.js";

const listRenderer = (id) => onChange((texts) => byId(id).replaceChildren(...texts.map((t) => createElement("li", {}, t))));
const [renderFaults, renderNotices] = [listRenderer("faults"), listRenderer("notices")];

function zonesStatus() {
  const { cameras, offers, zones_unchecked: { length } } = state.recording;
  if (offers.length) return ["caution", `Verify found uncovered text in ${formatCount(offers.length, "place")}.`];
  if (!length) return ["done", `Every ${cameraNoun()} was checked.`];
  return ["", `${formatNumber(length)} of ${formatCount(cameras.length, cameraNoun())} not checked.`];
}

/** @param {RecordingSummary} summary */
function renderSignOff({ open }) {
  const { status } = state.recording;
  const remaining = [status.render !== "current" && "render", status.verify !== "passed" && "verify"].filter(Boolean);
  const step = byId("step-release");
  const obstacle = renderSignOffForm(step, { open, blocking: status.blocking, remaining, signed: Boolean(status.signed_by) });
  const left = status.open_when_signed ? `, with ${formatCount(status.open_when_signed, "doubt")} open` : "";
  if (status.signed_by) renderStep(step, ["done", `Signed off by ${status.signed_by}${left}.`]);
  else renderStep(step, [status.blocking ? "failed" : "", obstacle || "Your name goes in the report."]);
}

export function renderFinishPanel() {
  const { job, queue, recording: { id, status, notices } } = state;
  const summary = queue.recordings[id];
  const jobOf = (name) => job.name === name && (job.recording === id || (job.recording === null && job.running)) && job;

  renderStep(byId("step-zones"), zonesStatus());
  if (summary.open) renderStep(byId("step-doubts"), ["", `${formatCount(summary.open, "doubt")} still open in this recording.`]);
  else if (summary.pending) renderStep(byId("step-doubts"), ["", "Still looking for doubts…"]);
  else renderStep(byId("step-doubts"), ["done", "None is open in this recording."]);
  renderStep(byId("step-render"), {
    none: ["", "Nothing is rendered yet."],
    stale: ["", "The files are older than your edits."],
    missing: ["failed", `The files are missing: ${status.output} is gone, or holds something else.`],
    current: ["done", `Up to date in ${status.output}`],
  }[status.render], jobOf("render"));
  renderStep(byId("step-verify"), {
    none: ["", "Checks every frame and cover in the files, and searches them afresh for what should be hidden."],
    failed: ["failed", "The files did not pass."],
    passed: ["done", "The files passed."],
  }[status.verify], jobOf("verify"));
  const [sampleState, sampleText] = sampleStatus(queue.sample);
  renderStep(byId("step-sample"), [sampleState, queue.study && queue.sample.checked ? `The study: ${sampleText}` : sampleText]);
  renderSignOff(summary);

  setText(byId("study-rest"), `These steps are for this recording. The study has ${describeSigned(queue.recordings)}`);
  byId("report").href = reportUrl(recordingPath());
  renderFaults(status.faults);
  renderNotices(notices);
}
