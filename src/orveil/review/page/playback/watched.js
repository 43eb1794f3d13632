// Records which frames of each camera have been on screen, as runs of consecutive frames.

import { EPSILON } from "../core/clock.js";
import { state } from "../core/state.js";

/** @type {Map<string, WatchedRun[]>} */
const watched = new Map();

/** The runs of one camera of the open recording, in no order. @param {number} camera */
export function watchedRuns(camera) {
  return watched.get(`${state.recording.id}/${camera}`) ?? [];
}

/** @param {number} camera @param {ViewContent} content */
export function markWatched(camera, { frame, time, until }) {
  const merged = { first: frame, last: frame, start: frame ? time : -Infinity, until };
  const others = [];
  for (const run of watchedRuns(camera)) {
    if (run.last < frame - 1 || run.first > frame + 1) others.push(run);
    else {
      merged.first = Math.min(merged.first, run.first);
      merged.last = Math.max(merged.last, run.last);
      merged.start = Math.min(merged.start, run.start);
      merged.until = Math.max(merged.until, run.until);
    }
  }
  watched.set(`${state.recording.id}/${camera}`, [...others, merged]);
}

/** @param {number} camera @param {number} start @param {number} end */
export function isSpanWatched(camera, start, end) {
  return watchedRuns(camera).some((run) => run.start <= start + EPSILON && run.until > end + EPSILON);
}
