// The overview of a study: a row for every recording.

import { showRecording } from "../actions/screens.js";
import { showSheet } from "../actions/sheet.js";
import { showZonesOf } from "../actions/zones.js";
import { byId, createElement, onChange, setText } from "../core/dom.js";
import { capitalize, formatCount, formatNumber, formatRoughly } from "../core/format.js";
import { needsName, showError, showMessage, state } from "../core/state.js";
import { isReviewable } from "../core/study.js";

const STATE_LABELS = { open: "In review", ready: "No open doubts", lapsed: "Sign-off lapsed", loading: "Loading…" };
const FILES = { none: ["Not rendered", "quiet"], stale: ["Out of date", "caution"], missing: ["Missing", "error"] };
const CURRENT_FILES = { none: ["Not verified", "quiet"], failed: ["Did not pass", "error"], passed: ["Verified", ""] };

const body = byId("recordings");
/** What each row was built from. A study has hundreds, and a refresh changes few. @type {string[]} */
const builtFrom = [];

const stateLabel = (name) => STATE_LABELS[name] ?? capitalize(name);
const cell = (className, ...children) => createElement("td", { class: className }, ...children);

/** @param {string} text @param {string} label @param {() => Promise<unknown>} action */
function createButton(text, label, action, className = "") {
  const click = () => (needsName() ? showMessage(String(needsName()), "caution") : action().catch(showError));
  return createElement("button", { class: className, "aria-label": label, click }, text);
}

/** @param {RecordingSummary} recording */
function reviewCells(recording) {
  const { id, name, open, total, pending, blocking, stills, cameras, seconds, render, verify } = recording;
  const { zones_checked: isChecked, text_found: hasText } = recording;
  const length = stills ? formatCount(cameras, "photograph") : `${formatRoughly(seconds)} · ${formatCount(cameras, "camera")}`;
  const doubts = [total ? `${formatNumber(open)} of ${formatNumber(total)}` : pending ? "" : "None", pending ? "…" : ""];
  if (blocking) doubts.push(`, ${formatNumber(blocking)} blocking`);
  const [files, tone] = FILES[render] ?? CURRENT_FILES[verify];
  const due = hasText ? "Text found" : "Check";
  const check = createButton(due, `Check ${name} for screens and text`, () => showZonesOf(id), "due");
  return [
    cell("quiet", length),
    cell(blocking ? "error" : open ? "caution" : "quiet", ...doubts),
    cell("", isChecked && !hasText ? "Checked" : check),
    cell(tone, files),
    cell("end", createButton("Tracks", `Tracks of ${name}`, () => showSheet(id))),
  ];
}

/** @param {RecordingSummary} recording */
function createRow(recording) {
  const { id, name, fault, lapsed, note, signed_by: signer } = recording;
  const canOpen = isReviewable(recording);
  const title = canOpen ? createButton(name, `Open ${name}`, () => showRecording(id), "link") : name;
  const notes = [lapsed, signer && `Signed off by ${signer}`, note].filter(Boolean);
  const chip = createElement("span", { class: "state", "data-state": recording.state }, stateLabel(recording.state));
  return createElement(
    "tr",
    { "data-state": recording.state },
    createElement("th", { scope: "row" }, title, ...notes.map((text) => createElement("small", {}, text))),
    cell("", chip),
    ...(canOpen ? reviewCells(recording) : [createElement("td", { class: "fault", colspan: 5 }, fault ?? "")]),
  );
}

const renderRows = onChange((/** @type {RecordingSummary[]} */ recordings) => {
  recordings.forEach((recording, n) => {
    const source = JSON.stringify(recording);
    if (source === builtFrom[n]) return;
    builtFrom[n] = source;
    if (body.children[n]) body.children[n].replaceWith(createRow(recording));
    else body.append(createRow(recording));
  });
  const chips = [...Map.groupBy(recordings, (recording) => recording.state)].map(([name, { length }]) =>
    createElement("li", { class: "state", "data-state": name }, `${stateLabel(name)}: ${formatNumber(length)}`),
  );
  byId("states").replaceChildren(...chips);
  setText(byId("study-size"), formatCount(recordings.length, "recording"));
});

export const renderOverview = () => renderRows(state.queue.recordings);
