// Converts between the shared clock and each camera's own time, both in seconds.

import { state } from "./state.js";

/** Seconds: shorter than any frame, and longer than the rounding error of adding an offset. */
export const EPSILON = 1e-4;

/** Interpolates the offset knots linearly, holding the first and last. `timeOf` picks the time axis.
 * @param {Knot[]} slips @param {number} time @param {(knot: Knot) => number} timeOf */
function interpolateOffset(slips, time, timeOf) {
  const next = slips.findIndex((knot) => timeOf(knot) > time);
  if (next <= 0) return slips.at(next)?.[1] ?? 0;
  const [before, after] = [slips[next - 1], slips[next]];
  const fraction = (time - timeOf(before)) / (timeOf(after) - timeOf(before));
  return before[1] + fraction * (after[1] - before[1]);
}

/** @param {number} camera @param {number} time */
export function toSharedTime(camera, time) {
  const { offset, slips } = state.recording.cameras[camera];
  return time + offset + interpolateOffset(slips, time, ([at]) => at);
}

/** A time inside a gap maps to the gap's start. @param {number} camera @param {number} time */
export function toCameraTime(camera, time) {
  const { offset, slips } = state.recording.cameras[camera];
  return time - offset - interpolateOffset(slips, time - offset, ([at, knot]) => at + knot);
}

/** Whether a shared time falls where the camera dropped frames and its offset jumps.
 * @param {number} camera @param {number} time */
export function isInGap(camera, time) {
  const at = toCameraTime(camera, time);
  return toSharedTime(camera, at - EPSILON) + 3 * EPSILON < time && time < toSharedTime(camera, at + EPSILON) - 3 * EPSILON;
}

export const secondOf = (time) => Math.floor(time + EPSILON);
/** @param {Span} span @param {number} time */
export const inSpan = (span, time) => span.start - EPSILON <= time && time <= span.end + EPSILON;

/** @param {CameraSpan} span */
export const toSharedSpan = ({ camera, start, end }) => ({
  start: toSharedTime(camera, start),
  end: toSharedTime(camera, end),
});

/** The shared times of a camera's first and last frames. @param {number} camera */
export const cameraExtent = (camera) => toSharedSpan({ camera, start: 0, end: state.recording.cameras[camera].seconds });

export function recordingExtent() {
  const { cameras, stills } = state.recording;
  const extents = (stills ? [state.focus] : [...cameras.keys()]).map(cameraExtent);
  return { start: Math.min(...extents.map((extent) => extent.start)), end: Math.max(...extents.map((extent) => extent.end)) };
}
