// The Finish panel: the status of each step up to the sign-off.

import { signOff } from "../actions/release.js";
import { reportUrl } from "../core/api.js";
import { byId, createElement, onChange, setText } from "../core/dom.js";
import { formatCount, formatNumber } from "../core/format.js";
import { showError, state } from "../core/state.js";

const form = byId("release");

/** @param {string} name @param {string[]} status The step's state and its text. */
function renderStep(name, [stepState, text]) {
  const { job, recording } = state;
  const step = byId(`step-${name}`);
  const progress = step.querySelector("progress");
  const isThisJob = job.name === name && job.recording === recording.id;
  const running = isThisJob && job.running;
  if (running) [stepState, text] = ["", job.task || "Starting…"];
  else if (isThisJob && job.error) [stepState, text] = ["failed", job.error];
  step.dataset.state = stepState;
  setText(step.querySelector("p"), text);
  if (!progress) return;
  progress.hidden = !running;
  if (running && job.share !== null) progress.value = job.share;
  else progress.removeAttribute("value");
}

/** @param {Recording["sample"]} recording */
function describeSample({ checked, missed, bound }) {
  if (!checked) return "Optional. Check frames drawn at random, and the report gives a bound on the miss rate.";
  const summary = `${formatCount(checked, "frame")} checked, ${missed ? formatNumber(missed) : "none"} with a face.`;
  if (bound === null) return summary;
  // Rounded up, as it is an upper bound.
  return `${summary} With 95% confidence, at most ${Math.ceil(bound * 1000) / 10}% of frames show a face.`;
}

const listRenderer = (id) => onChange((texts) => byId(id).replaceChildren(...texts.map((t) => createElement("li", {}, t))));
const [renderFaults, renderNotices] = [listRenderer("faults"), listRenderer("notices")];

export function renderFinishPanel() {
  const { id, status, sample, notices } = state.recording;
  const { open } = state.queue.recordings[id];
  const remaining = [
    open && "close the doubts",
    status.render !== "current" && "render",
    status.verify !== "passed" && "verify",
  ].filter(Boolean);

  if (open) renderStep("doubts", ["", `${formatCount(open, "doubt")} still open in this recording.`]);
  else renderStep("doubts", state.queue.pending ? ["", "Still looking for doubts…"] : ["done", "None is open."]);
  renderStep("render", {
    none: ["", "Nothing is rendered yet."],
    stale: ["", "The files are older than your edits."],
    current: ["done", `Up to date in ${status.output}`],
  }[status.render]);
  renderStep("verify", {
    none: ["", "Checks every frame and cover in the files, and searches them afresh for heads."],
    failed: ["failed", "The files did not pass."],
    passed: ["done", "The files passed."],
  }[status.verify]);
  renderStep("sample", [sample.checked ? "done" : "", describeSample(sample)]);
  if (status.signed_by) renderStep("release", ["done", `Signed off by ${status.signed_by}.`]);
  else if (remaining.length) renderStep("release", ["", `First ${new Intl.ListFormat("en-GB").format(remaining)}.`]);
  else renderStep("release", ["", "Your name goes in the report."]);

  form.hidden = Boolean(status.signed_by);
  form.querySelector("button").disabled = remaining.length > 0 || state.job.running;
  setText(byId("sample-result"), sample.checked ? describeSample(sample) : "No frame checked yet.");
  byId("report").href = reportUrl();
  renderFaults(status.faults);
  renderNotices(notices);
}

export function startFinishPanel() {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    signOff(form.querySelector("input").value.trim()).catch(showError);
  });
}
