// Turns the reviewer's corrections of the covers into requests.

import { inSpan, toCameraTime, toSharedTime } from "../core/clock.js";
import { ask, byId, setText } from "../core/dom.js";
import { UserError, isFixedCover, state, update } from "../core/state.js";
import { isSpanWatched } from "../playback/watched.js";
import { saveEdit } from "./saving.js";

export const NO_SPAN = "Select a span first: press I and O, or drag along the timeline.";

/** The selected span in camera time, or {} if there is none. @param {number} camera @returns {Partial<Span>} */
export function selectedSpan(camera) {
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

/** Resolves to null if the reviewer cancels. @param {"zone" | "keep"} kind @returns {Promise<string | null>} */
async function askZoneLabel(kind) {
  const keeps = kind === "keep";
  setText(byId("label-title"), keeps ? "What does this zone keep in view?" : "What does this zone hide?");
  byId("label-keep").hidden = !keeps;
  const form = byId("label").querySelector("form");
  form.reset();
  form.querySelector("input").placeholder = keeps ? "Vital signs…" : "Monitor, whiteboard, date…";
  return (await ask(byId("label"))) ? form.querySelector("input").value.trim() : null;
}

/** @param {number} camera @param {Box} box @param {"zone" | "keep"} kind */
export async function addZone(camera, box, kind) {
  const label = await askZoneLabel(kind);
  if (label === null) return;
  await saveEdit({ do: kind, camera, box, ...(label && { label }), ...selectedSpan(camera) });
  if (kind === "keep") update({ tool: "box" }); // or the next drag over a head would cover nothing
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
