// The shared clock, and each camera's own.

import { state } from "./state.js";

/** Less than any frame, and more than the rounding in adding an offset. */
export const INSTANT = 1e-4;

export const shared = (camera, time) => time + state.recording.cameras[camera].offset;
export const own = (camera, time) => time - state.recording.cameras[camera].offset;
export const secondOf = (time) => Math.floor(time + INSTANT);
export const within = (span, time) => span.start - INSTANT <= time && time <= span.end + INSTANT;

export const sharedSpan = ({ camera, start, end }) => ({
  start: shared(camera, start),
  end: shared(camera, end),
});

export function extent() {
  const { cameras, stills } = state.recording;
  const counted = stills ? [cameras[state.focus]] : cameras;
  return {
    start: counted.reduce((first, c) => Math.min(first, c.offset), Infinity),
    end: counted.reduce((last, c) => Math.max(last, c.offset + c.seconds), -Infinity),
  };
}
