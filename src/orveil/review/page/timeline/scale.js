// The timeline's visible time range and its layout, in CSS pixels.

import { recordingExtent } from "../core/clock.js";
import { clamp } from "../core/geometry.js";
import { showsOneCamera, state, update } from "../core/state.js";

export const [LABEL_WIDTH, OVERVIEW_HEIGHT, RULER_HEIGHT] = [92, 8, 22];
export const LANES_TOP = OVERVIEW_HEIGHT + RULER_HEIGHT;
const MIN_SECONDS = 1;

export const scale = {
  start: 0,
  end: 1,
  width: 1,
  x: (time) => LABEL_WIDTH + ((time - scale.start) / (scale.end - scale.start)) * (scale.width - LABEL_WIDTH),
  time: (x) => scale.start + ((x - LABEL_WIDTH) / (scale.width - LABEL_WIDTH)) * (scale.end - scale.start),
};

export const laneCameras = () => (showsOneCamera() ? [state.focus] : [...state.recording.cameras.keys()]);

export function laneHeight() {
  return clamp(Math.floor((innerHeight * 0.105) / laneCameras().length), 13, 30);
}

export function fullRange() {
  const { start, end } = recordingExtent();
  return { start, end: Math.max(end, start + MIN_SECONDS) };
}

/** Shows `seconds`, with `time` at `fraction` of the width. @param {number} time @param {number} seconds */
export function setVisibleRange(time, seconds, fraction = 0.5) {
  const { start, end } = fullRange();
  const length = clamp(seconds, MIN_SECONDS, end - start);
  scale.start = clamp(time - length * fraction, start, end - length);
  scale.end = scale.start + length;
}

export function zoomTimeline(factor, time = state.time) {
  const length = scale.end - scale.start;
  setVisibleRange(time, length / factor, clamp((time - scale.start) / length, 0, 1));
  update();
}
