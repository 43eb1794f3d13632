// The panel beside the overview: the steps up to the whole study's sign-off.

import { reportUrl } from "../core/api.js";
import { byId, setText } from "../core/dom.js";
import { formatCount, formatList, formatNumber, formatRoughly } from "../core/format.js";
import { state } from "../core/state.js";
import { describeSigned, isReviewable } from "../core/study.js";
import { renderSignOffForm, renderStep, sampleStatus } from "./steps.js";

/** @param {Queue} queue */
function doubtsStatus({ open, pending, seconds_left: seconds, pace_measured: isMeasured }) {
  if (!open) return pending ? ["", "Still looking for doubts…"] : ["done", "None is open."];
  const pace = `About ${formatRoughly(seconds)} ${isMeasured ? "at the reviewers' pace so far" : "at an assumed pace"}.`;
  return ["", `${formatCount(open, "doubt")} open${pending ? " so far" : ""}. ${pace}`];
}

export function renderStudyPanel() {
  const { queue, job, reviewer } = state;
  const reviewable = queue.recordings.filter(isReviewable);
  const count = (test) => reviewable.filter(test).length;
  const [rendered, passed, failed] = [
    count(({ render }) => render === "current"),
    count(({ verify }) => verify === "passed"),
    count(({ verify }) => verify === "failed"),
  ];
  const isLoading = queue.recordings.some((recording) => recording.state === "loading");
  const doneIfAll = (n) => (n && n === reviewable.length && !isLoading ? "done" : "");
  const share = (n) => `${formatNumber(n)} of ${formatCount(queue.recordings.length, "recording")}`;
  const jobOf = (name) => job.name === name && (job.recording === null || job.running) && job;

  const others = queue.reviewers.filter((name) => name !== (reviewer || queue.reviewer));
  const company = others.length ? `Also reviewing now: ${formatList(others)}.` : "Nobody else is reviewing now.";
  setText(byId("reviewers"), reviewer || others.length ? company : "Your name is stored with each edit.");
  byId("who").dataset.missing = String(!reviewer);
  renderStep(byId("study-doubts"), doubtsStatus(queue));
  renderStep(byId("study-render"), [doneIfAll(rendered), `${share(rendered)} up to date.`], jobOf("render"));
  const verified = failed ? ["failed", `${share(failed)} did not pass.`] : [doneIfAll(passed), `${share(passed)} passed.`];
  renderStep(byId("study-verify"), verified, jobOf("verify"));
  renderStep(byId("study-sample"), sampleStatus(queue.sample));

  const remaining = [
    queue.pending && "wait for the doubts",
    rendered < reviewable.length && "render",
    passed < reviewable.length && "verify",
  ].filter(Boolean);
  const signed = reviewable.every((recording) => recording.signed_by);
  const step = byId("study-release");
  const obstacle = renderSignOffForm(step, { open: queue.open, blocking: queue.blocking, remaining, signed });
  const isWhole = queue.recordings.every((recording) => recording.signed_by);
  if (signed) renderStep(step, [isWhole ? "done" : isLoading ? "" : "caution", describeSigned(queue.recordings)]);
  else renderStep(step, [queue.blocking ? "failed" : "", obstacle || `This signs ${share(reviewable.length)}.`]);
  byId("study-report").href = reportUrl("/api");
}
