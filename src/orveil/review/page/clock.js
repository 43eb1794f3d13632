// The shared clock, and each camera's own.

import { state } from "./state.js";

/** Less than any frame, and more than the rounding in adding an offset. */
export const INSTANT = 1e-4;

/** `slips` are [own time, seconds to add], as in core/shared_clock.py. `placeOf` gives their axis. */
function slipAt(slips, time, placeOf) {
  const next = slips.findIndex((slip) => placeOf(slip) > time);
  if (next <= 0) return slips.at(next)?.[1] ?? 0;
  const [before, after] = [slips[next - 1], slips[next]];
  const share = (time - placeOf(before)) / (placeOf(after) - placeOf(before));
  return before[1] + share * (after[1] - before[1]);
}

export function shared(camera, time) {
  const { offset, slips } = state.recording.cameras[camera];
  return time + offset + slipAt(slips, time, ([at]) => at);
}

/** A moment that the camera missed gives the time of that jump. */
export function own(camera, time) {
  const { offset, slips } = state.recording.cameras[camera];
  return time - offset - slipAt(slips, time - offset, ([at, slip]) => at + slip);
}

/** Whether the camera recorded nothing then, and has no gap in its own times to show for it. */
export function missed(camera, time) {
  const at = own(camera, time);
  return shared(camera, at - INSTANT) + 3 * INSTANT < time && time < shared(camera, at + INSTANT) - 3 * INSTANT;
}

export const secondOf = (time) => Math.floor(time + INSTANT);
export const within = (span, time) => span.start - INSTANT <= time && time <= span.end + INSTANT;

export const sharedSpan = ({ camera, start, end }) => ({
  start: shared(camera, start),
  end: shared(camera, end),
});

/** From a camera's first frame to its last. */
export const runOf = (camera) => sharedSpan({ camera, start: 0, end: state.recording.cameras[camera].seconds });

export function extent() {
  const { cameras, stills } = state.recording;
  const runs = (stills ? [state.focus] : [...cameras.keys()]).map(runOf);
  return { start: Math.min(...runs.map((run) => run.start)), end: Math.max(...runs.map((run) => run.end)) };
}
