// Moving the playhead, and choosing the span.

import { extent, own, runOf, shared, sharedSpan, within } from "./clock.js";
import { bestPictureAt } from "./footage.js";
import { clamp } from "./geometry.js";
import { state, update } from "./state.js";

const SPEEDS = [0.25, 0.5, 1, 2, 4, 8];
const RUN_UP = 0.5;

/** For the player: the frame that stepping is heading for, and how long to linger on this one. */
export const cue = { frame: null, holdMs: 0 };

export function seek(wanted, changes = {}) {
  const { start, end } = extent();
  const time = clamp(wanted, start, end);
  Object.assign(cue, { frame: null, holdMs: 0 });
  update({ time, loop: state.loop && within(state.loop, time) ? state.loop : null, ...changes });
}

const pictureInFocus = () => bestPictureAt(state.focus, own(state.focus, state.time));

export function step(frames) {
  const [{ start, end }, picture] = [runOf(state.focus), pictureInFocus()];
  const last = state.recording.cameras[state.focus].frames - 1;
  if (picture === null) return seek(clamp(state.time, start, end), { playing: false });
  if (picture) cue.frame = clamp((cue.frame ?? picture.frame) + frames, 0, last);
  update({ playing: false });
}

export function togglePlay() {
  const { start, end } = extent();
  const again = !state.playing && !state.loop && state.time >= end;
  seek(again ? start : state.time, { playing: !state.playing, cover: null });
}

export function changeSpeed(by) {
  update({ speed: SPEEDS[clamp(SPEEDS.indexOf(state.speed) + by, 0, SPEEDS.length - 1)] });
}

/** A doubt's span, with a moment before and after to show who comes and goes. */
export function loopAround(doubt) {
  const [span, whole] = [sharedSpan(doubt), extent()];
  return {
    start: Math.max(span.start - RUN_UP, whole.start),
    end: Math.min(span.end + RUN_UP, whole.end),
  };
}

export function toggleLoop() {
  if (state.loop) return update({ loop: null });
  const loop = state.span ?? loopAround(state.doubt);
  seek(loop.start, { loop, playing: true });
}

export function selectSpan(span) {
  update({ span, loop: null, message: null });
}

/** Sets one end of the span at the frame in focus. */
export function mark(side) {
  const picture = pictureInFocus();
  const time = picture ? shared(state.focus, picture.time) : state.time;
  const { start, end } = { start: time, end: time, ...state.span, [side]: time };
  selectSpan(start <= end ? { start, end } : { start: time, end: time });
}

export function focusOn(focus) {
  if (focus === state.focus || !state.recording.cameras[focus]) return;
  update({ focus, cover: null });
  if (state.recording.stills) seek(shared(focus, 0), { span: null });
}
