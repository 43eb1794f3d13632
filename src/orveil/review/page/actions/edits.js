// Turns the reviewer's corrections into requests, and sends them to the server in order.

import { post, recordingPath } from "../core/api.js";
import { inSpan, toCameraTime, toSharedTime } from "../core/clock.js";
import { byId } from "../core/dom.js";
import { UserError, currentMode, isFixedCover, showMessage, state, update } from "../core/state.js";
import { invalidateCovers } from "../playback/frames.js";
import { isSpanWatched } from "../playback/watched.js";
import { goToDoubt, goToDoubtAfter, goToFirstDoubt, isSameDoubt } from "./queue.js";
import { openRecording, refresh } from "./recordings.js";

const EDITS_THAT_KEEP_COVERS = ["accept", "dismiss", "zones-checked", "sample"];

/** The recording of each edit, in order, so that undo can go back across recordings. @type {number[]} */
export const editedRecordings = [];

let lastSend = Promise.resolve();

/** Posts once all earlier posts have finished, then refreshes.
 * @param {string} action @param {Partial<EditRequest>} body */
export function send(action, body, statusText = "Saving…") {
  const path = `${recordingPath()}/${action}`;
  const sent = lastSend.then(async () => {
    update({ saving: statusText });
    try {
      const response = await post(path, body).catch((error) => {
        update({ unsaved: true });
        throw error;
      });
      update({ unsaved: false });
      if (!EDITS_THAT_KEEP_COVERS.includes(body.do)) {
        invalidateCovers();
        update({ cover: null });
      }
      await refresh();
      return response;
    } finally {
      update({ saving: "" });
    }
  });
  lastSend = sent.catch(() => {}); // the caller reports it
  return sent;
}

/** Resolves to false if the edit was applied only in part. @param {EditRequest} request @param {string} [statusText] */
export async function saveEdit(request, statusText) {
  const { id } = state.recording;
  const { edit, partly } = await send("edits", request, statusText);
  editedRecordings.push(id);
  showMessage(edit.summary, partly ? "caution" : "done");
  return !partly;
}

export const NO_SPAN = "Select a span first: press I and O, or drag along the timeline.";

/** The selected span in camera time, or {} if there is none. @param {number} camera @returns {Partial<Span>} */
function selectedSpan(camera) {
  if (state.recording.stills) return { start: 0, end: 0 };
  if (!state.span) return {};
  return { start: toCameraTime(camera, state.span.start), end: toCameraTime(camera, state.span.end) };
}

/** @param {FrameRef} frame */
const isFrameInSpan = ({ camera, time }) =>
  inSpan(state.span, toSharedTime(camera, time)) || inSpan(state.span, state.time);

/** The selected span, widened to a frame that began just before it. @param {FrameRef} frame */
function selectedSpanWithFrame({ camera, time }) {
  if (!state.span) return selectedSpan(camera);
  if (!isFrameInSpan({ camera, time })) {
    throw new UserError("This frame is outside the selected span. Go into the span, or drop it with Esc.");
  }
  const { start, end } = selectedSpan(camera);
  return { start: Math.min(start, time), end: Math.max(end, time) };
}

/** @param {FrameRef} at @param {Box} box */
export function drawBox(at, box) {
  // Ignore a span selected elsewhere, rather than refuse the box.
  const span = state.span && isFrameInSpan(at) ? selectedSpanWithFrame(at) : {};
  return saveEdit({ do: "draw", ...at, box, ...span }, "Tracking the box…");
}

/** @param {SelectedCover} cover @param {Box} box */
export function adjustCover(cover, box) {
  const { camera, time } = cover;
  return saveEdit({ do: "adjust", camera, time, cover: cover.box, box, ...selectedSpanWithFrame(cover) });
}

export const revokeEdit = (edit) => saveEdit({ do: "revoke", edit });

/** @param {SelectedCover} cover */
export function deleteCover(cover) {
  if (isFixedCover(cover)) return revokeEdit(cover.edit);
  const { camera, time } = cover;
  return saveEdit({ do: "delete", camera, time, cover: cover.box, ...selectedSpanWithFrame(cover) });
}

/** Resolves to null if the reviewer cancels. @returns {Promise<string | null>} */
function askZoneLabel() {
  const dialog = byId("label");
  const form = dialog.querySelector("form");
  form.reset();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? form.querySelector("input").value.trim() : null);
  });
}

/** @param {number} camera @param {Box} box */
export async function addZone(camera, box) {
  const label = await askZoneLabel();
  if (label !== null) await saveEdit({ do: "zone", camera, box, ...(label && { label }), ...selectedSpan(camera) });
}

export async function finishZones() {
  await saveEdit({ do: "zones-checked" });
  update({ enlarged: true, cover: null, message: null });
  await (state.doubt ? goToDoubt(state.doubt) : goToFirstDoubt());
}

export function blackOut(everywhere) {
  return saveEdit({ do: "blackout", camera: state.focus, ...selectedSpan(state.focus), everywhere });
}

export const cutSpan = () => saveEdit({ do: "cut", camera: state.focus, ...selectedSpan(state.focus) });

/** @param {FrameRef & {point: Point}} at */
export async function coverBody(at) {
  const everywhere = await saveEdit({ do: "body", ...at, ...selectedSpanWithFrame(at) }, "Following the person…");
  if (everywhere) update({ tool: "box" });
}

/** @param {FrameRef & {point: Point}} at */
export async function leaveClear(at) {
  const { start, end } = selectedSpanWithFrame(at);
  if (start === undefined) throw new UserError(`A person is left clear only within a span. ${NO_SPAN}`);
  if (!isSpanWatched(at.camera, start, end)) {
    throw new UserError(
      "Identities can swap, so first watch every frame of the span in this camera, " +
        "with see-through covers and at no more than 1×. Press L to play it.",
    );
  }
  await saveEdit({ do: "clear", ...at, start, end });
  update({ tool: "box" });
}

/** Closes the current doubt and goes to the next. @param {"accept" | "dismiss"} action */
export async function closeDoubt(action) {
  const { doubt, queue } = state;
  update({ closingDoubt: true });
  try {
    if (doubt.open) await saveEdit({ do: action, doubt: doubt.id });
    if (isSameDoubt(doubt, state.doubt)) await goToDoubtAfter(doubt, queue.doubts);
  } finally {
    update({ closingDoubt: false });
  }
}

export async function undo() {
  if (!(await openRecording(editedRecordings.at(-1) ?? state.recording.id))) return;
  const closed = new Set(state.recording.doubts.filter((d) => !d.open).map((d) => d.id));
  const { undone } = await send("undo", {});
  editedRecordings.pop();
  const reopened = state.recording.doubts.find((doubt) => doubt.open && closed.has(doubt.id));
  if (reopened && currentMode() === "review" && !isSameDoubt(reopened, state.doubt)) {
    update({ panel: "doubts" });
    await goToDoubt(reopened);
  }
  showMessage(`Undone: ${undone}`);
}
