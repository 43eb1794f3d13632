// What the open recording silences and blacks out, by camera and camera time.

import { EPSILON, inSpan } from "./clock.js";
import { state } from "./state.js";

export const hasSound = () => Boolean(state.recording?.cameras.some((camera) => camera.sound));
export const hasEndoscope = () => Boolean(state.recording?.cameras.some(({ role }) => role === "endoscope"));
/** @param {Camera} camera */
export const hidesObjects = ({ hides }) => hides.includes("text") || hides.includes("screens");

/** The parts of a span that are blacked out, as the endoscope is outside the body.
 * @param {CameraSpan} span @returns {CameraSpan[]} */
export function outsideWithin({ camera, start, end }) {
  return state.recording.cameras[camera].outside
    .filter(([since, until]) => since <= end + EPSILON && start <= until + EPSILON)
    .map(([since, until]) => ({ camera, start: Math.max(since, start), end: Math.min(until, end) }));
}

/** @param {FrameRef} frame @returns {CameraSpan | undefined} */
export function outsideAt({ camera, time }) {
  return outsideWithin({ camera, start: -Infinity, end: Infinity }).find((span) => inSpan(span, time));
}

/** The latest edit that silences this moment. @param {FrameRef} frame */
export function silenceEditAt({ camera, time }) {
  const isHere = (span) => span.mark === "silence" && span.camera === camera && inSpan(span, time);
  return state.recording.edits.findLast(({ spans }) => spans.some(isHere));
}

/** Whether the sound was played through a part's strongest moment, or as near to it as there are frames.
 * @param {Part} part @param {CameraSpan | null} heard */
export function isHeard(part, heard) {
  if (heard?.camera !== part.camera) return false;
  const reach = 0.1; // seconds
  const time = Math.min(part.time, state.recording.cameras[part.camera].seconds - 2 * reach);
  return heard.start <= Math.max(time, 0) + EPSILON && heard.end >= time + reach;
}
