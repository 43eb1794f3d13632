// The steps up to a sign-off, as one recording's Finish panel and the study's overview both show them.

import { runOnce } from "../actions/once.js";
import { signOff } from "../actions/release.js";
import { setText } from "../core/dom.js";
import { formatCount, formatList } from "../core/format.js";
import { showError, state } from "../core/state.js";

/** @param {HTMLElement} step @param {string[]} status The step's state and its text. @param {Job | false} [job] */
export function renderStep(step, [stepState, text], job = false) {
  const progress = step.querySelector("progress");
  const running = job && job.running;
  if (running) [stepState, text] = ["", job.task || "Starting…"];
  else if (job && job.error && stepState !== "done") [stepState, text] = ["failed", job.error];
  step.dataset.state = stepState;
  setText(step.querySelector("p"), text);
  if (!progress) return;
  progress.hidden = !running;
  if (running && job.share !== null) progress.value = job.share;
  else progress.removeAttribute("value");
}

/** @param {Sample} sample */
export function sampleStatus({ checked, missed, bound, complete, text }) {
  if (!checked) return ["", "Optional. Check frames drawn at random, and the report gives a bound on the miss rate."];
  const isEnough = complete || (bound !== null && bound <= state.sampleBound);
  return [missed ? "caution" : isEnough ? "done" : "", text];
}

/** @param {HTMLElement} step */
function fieldsOf(step) {
  const form = step.querySelector("form");
  const [acceptOpen, by] = form.querySelectorAll("input");
  return { form, acceptOpen, by, button: form.querySelector("button") };
}

/** Shows the form, and returns what stands in the way of signing, or "".
 * @param {HTMLElement} step @param {{open: number, blocking: number, remaining: string[], signed: boolean}} progress */
export function renderSignOffForm(step, { open, blocking, remaining, signed }) {
  const { form, acceptOpen, by, button } = fieldsOf(step);
  const label = acceptOpen.closest("label");
  const text = `Sign with ${formatCount(open, "doubt")} still open`;
  // The tick was for the number that stood beside it.
  if (label.querySelector("span").textContent !== text || signed) acceptOpen.checked = false;
  setText(label.querySelector("span"), text);
  label.hidden = !open || blocking > 0;
  form.hidden = signed;
  if (by.defaultValue !== state.reviewer) by.defaultValue = state.reviewer;
  const isUnticked = open > 0 && !acceptOpen.checked;
  button.disabled = blocking > 0 || isUnticked || remaining.length > 0 || state.job.running;
  if (blocking) return `Blocked by ${formatCount(blocking, "finding")} of a reviewer or of verify. Go to the doubts first.`;
  if (remaining.length) return `First ${formatList(remaining)}.`;
  return isUnticked ? "Close the doubts, or sign with them open. The report then says how many." : "";
}

/** @param {HTMLElement} step @param {() => void} onTick */
export function startSignOffForm(step, onTick) {
  const { form, acceptOpen, by } = fieldsOf(step);
  acceptOpen.addEventListener("change", onTick);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    runOnce(signOff, () => signOff(by.value.trim(), acceptOpen.checked)).catch(showError);
  });
}
