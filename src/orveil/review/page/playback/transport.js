// Transport controls: seek, step, play, loop and select a span.

import { cameraExtent, inSpan, recordingExtent, toCameraTime, toSharedSpan, toSharedTime } from "../core/clock.js";
import { clamp } from "../core/geometry.js";
import { state, update } from "../core/state.js";
import { fetchFrameTime, pictureOrPreviewAt } from "./frames.js";

const SPEEDS = [0.25, 0.5, 1, 2, 4, 8];
const LOOP_MARGIN = 0.5;

/** For the player: the frame to step to, and how long to wait before playing on.
 * @type {{targetFrame: number | null, holdMs: number}} */
export const cue = { targetFrame: null, holdMs: 0 };

/** @param {number} wanted @param {Partial<State>} changes */
export function seek(wanted, changes = {}) {
  const { start, end } = recordingExtent();
  const time = clamp(wanted, start, end);
  Object.assign(cue, { targetFrame: null, holdMs: 0 });
  update({ time, loop: state.loop && inSpan(state.loop, time) ? state.loop : null, ...changes });
}

const pictureInFocus = () => pictureOrPreviewAt(state.focus, toCameraTime(state.focus, state.time));

export function stepFrames(frames) {
  const [{ start, end }, picture] = [cameraExtent(state.focus), pictureInFocus()];
  const last = state.recording.cameras[state.focus].frames - 1;
  if (picture === null) return seek(clamp(state.time, start, end), { playing: false });
  if (picture) cue.targetFrame = clamp((cue.targetFrame ?? picture.frame) + frames, 0, last);
  update({ playing: false });
}

export function togglePlay() {
  const { start, end } = recordingExtent();
  const restart = !state.playing && !state.loop && state.time >= end;
  seek(restart ? start : state.time, { playing: !state.playing, cover: null });
}

export function changeSpeed(by) {
  update({ speed: SPEEDS[clamp(SPEEDS.indexOf(state.speed) + by, 0, SPEEDS.length - 1)] });
}

/** The span of a doubt's part with a margin, to show who enters and leaves. @param {CameraSpan} part */
export function loopAround(part) {
  const [span, whole] = [toSharedSpan(part), recordingExtent()];
  return {
    start: Math.max(span.start - LOOP_MARGIN, whole.start),
    end: Math.min(span.end + LOOP_MARGIN, whole.end),
  };
}

export function toggleLoop() {
  if (state.loop) return update({ loop: null });
  const loop = state.span ?? loopAround(state.part);
  seek(loop.start, { loop, playing: true });
}

/** @param {Span | null} span */
export function selectSpan(span) {
  update({ span, loop: null, message: null });
}

/** Moves the ends of a dragged span to the frames that the focused camera shows there. */
export async function snapSpan() {
  const { span, focus } = state;
  const times = await Promise.all([span.start, span.end].map((time) => fetchFrameTime(focus, toCameraTime(focus, time))));
  if (state.span !== span) return;
  const [start, end] = times.map((time, n) => Math.min(toSharedTime(focus, time), n ? span.end : span.start));
  update({ span: { start, end } });
  if (state.time === span.start) seek(start);
}

/** Sets one end of the span to the focused camera's frame. @param {"start" | "end"} side */
export function setSpanEnd(side) {
  const picture = pictureInFocus();
  const time = picture ? toSharedTime(state.focus, picture.time) : state.time;
  const span = { start: time, end: time, ...state.span, [side]: time };
  selectSpan(span.start <= span.end ? span : { start: time, end: time });
}

export function focusCamera(focus) {
  if (focus === state.focus || !state.recording.cameras[focus]) return;
  update({ focus, cover: null });
  if (state.recording.stills) seek(toSharedTime(focus, 0), { span: null });
}
