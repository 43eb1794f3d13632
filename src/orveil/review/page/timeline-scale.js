// Which stretch of time the timeline shows, and where its parts lie, in CSS pixels.

import { extent } from "./clock.js";
import { clamp } from "./geometry.js";
import { oneAtATime, state, update } from "./state.js";

export const [GUTTER, OVERVIEW, RULER] = [92, 8, 22];
export const LANES_TOP = OVERVIEW + RULER;
const SHORTEST = 1;

export const scale = {
  start: 0,
  end: 1,
  width: 1,
  x: (time) => GUTTER + ((time - scale.start) / (scale.end - scale.start)) * (scale.width - GUTTER),
  time: (x) => scale.start + ((x - GUTTER) / (scale.width - GUTTER)) * (scale.end - scale.start),
};

export const lanes = () => (oneAtATime() ? [state.focus] : [...state.recording.cameras.keys()]);

export function laneHeight() {
  return clamp(Math.floor((innerHeight * 0.105) / lanes().length), 13, 30);
}

export function whole() {
  const { start, end } = extent();
  return { start, end: Math.max(end, start + SHORTEST) };
}

/** Shows `seconds`, with `time` at `share` of the way across. */
export function frame(time, seconds, share = 0.5) {
  const { start, end } = whole();
  const length = clamp(seconds, SHORTEST, end - start);
  scale.start = clamp(time - length * share, start, end - length);
  scale.end = scale.start + length;
}

export function zoom(factor, time = state.time) {
  const length = scale.end - scale.start;
  frame(time, length / factor, clamp((time - scale.start) / length, 0, 1));
  update();
}
