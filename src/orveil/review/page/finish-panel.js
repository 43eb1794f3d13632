// The steps from the last doubt to the signature.

import { reportAddress } from "./api.js";
import { byId, element, onChange, write } from "./dom.js";
import { signOff } from "./finishing.js";
import { complain, state } from "./state.js";
import { count, number } from "./words.js";

const form = byId("release");

function showStep(name, [standing, text]) {
  const { job, recording } = state;
  const step = byId(`step-${name}`);
  const progress = step.querySelector("progress");
  const mine = job.name === name && job.recording === recording.id;
  const runs = mine && job.running;
  if (runs) [standing, text] = ["", job.task || "Starting…"];
  else if (mine && job.error) [standing, text] = ["failed", job.error];
  step.dataset.state = standing;
  write(step.querySelector("p"), text);
  if (!progress) return;
  progress.hidden = !runs;
  if (runs && job.share !== null) progress.value = job.share;
  else progress.removeAttribute("value");
}

function sampleText({ checked, missed, bound }) {
  if (!checked) return "Optional. Check frames drawn at random, and the report gives a bound on the miss rate.";
  const seen = `${count(checked, "frame")} checked, ${missed ? number(missed) : "none"} with a face.`;
  if (bound === null) return seen;
  // Rounded up, as it is an upper bound.
  return `${seen} With 95% confidence, at most ${Math.ceil(bound * 1000) / 10}% of frames show a face.`;
}

const list = (id) => onChange((texts) => byId(id).replaceChildren(...texts.map((t) => element("li", {}, t))));
const [listFaults, listNotices] = [list("faults"), list("notices")];

export function showFinish() {
  const { id, status, sample, notices } = state.recording;
  const { open } = state.queue.recordings[id];
  const lacking = [
    open && "close the doubts",
    status.render !== "current" && "render",
    status.verify !== "passed" && "verify",
  ].filter(Boolean);

  if (open) showStep("doubts", ["", `${count(open, "doubt")} still open in this recording.`]);
  else showStep("doubts", state.queue.pending ? ["", "Still looking for doubts…"] : ["done", "None is open."]);
  showStep("render", {
    none: ["", "Nothing is rendered yet."],
    stale: ["", "The files are older than your edits."],
    current: ["done", `Up to date in ${status.output}`],
  }[status.render]);
  showStep("verify", {
    none: ["", "Checks every frame and cover in the files, and searches them afresh for heads."],
    failed: ["failed", "The files did not pass."],
    passed: ["done", "The files passed."],
  }[status.verify]);
  showStep("sample", [sample.checked ? "done" : "", sampleText(sample)]);
  if (status.signed_by) showStep("release", ["done", `Signed off by ${status.signed_by}.`]);
  else if (lacking.length) showStep("release", ["", `First ${new Intl.ListFormat("en-GB").format(lacking)}.`]);
  else showStep("release", ["", "Your name goes in the report."]);

  form.hidden = Boolean(status.signed_by);
  form.querySelector("button").disabled = lacking.length > 0 || state.job.running;
  write(byId("sample-result"), sample.checked ? sampleText(sample) : "No frame checked yet.");
  byId("report").href = reportAddress();
  listFaults(status.faults);
  listNotices(notices);
}

export function startFinishPanel() {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    signOff(form.elements.by.value.trim()).catch(complain);
  });
}
