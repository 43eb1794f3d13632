// Which frames of each camera have really been on screen, as runs with no frame left out.

import { INSTANT } from "./clock.js";
import { state } from "./state.js";

const watched = new Map();

/** [{first, last, start, until}]: frame numbers, and the camera's own seconds. */
export function watchedRuns(camera) {
  return watched.get(`${state.recording.id}/${camera}`) ?? [];
}

export function noteWatched(camera, { frame, time, until }) {
  const joined = { first: frame, last: frame, start: frame ? time : -Infinity, until };
  const apart = [];
  for (const run of watchedRuns(camera)) {
    if (run.last < frame - 1 || run.first > frame + 1) apart.push(run);
    else {
      joined.first = Math.min(joined.first, run.first);
      joined.last = Math.max(joined.last, run.last);
      joined.start = Math.min(joined.start, run.start);
      joined.until = Math.max(joined.until, run.until);
    }
  }
  watched.set(`${state.recording.id}/${camera}`, [...apart, joined]);
}

export function allWatched(camera, start, end) {
  return watchedRuns(camera).some((run) => run.start <= start + INSTANT && run.until > end + INSTANT);
}
