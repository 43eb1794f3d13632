// Navigates the queue of doubts.

import { toSharedTime } from "../core/clock.js";
import { currentMode, state, update } from "../core/state.js";
import { cue, loopAround, seek } from "../playback/transport.js";
import { openRecording } from "./recordings.js";

const INITIAL_HOLD_MS = 700;

/** @param {Doubt} a @param {Doubt | null} b */
export const isSameDoubt = (a, b) => a.id === b?.id && a.recording === b?.recording;

export function adjacentDoubt(by) {
  const { doubts } = state.queue;
  const index = doubts.findIndex((doubt) => isSameDoubt(doubt, state.doubt));
  return doubts.at(index < 0 ? 0 : (index + by) % doubts.length);
}

/** Shows the doubt's most informative frame, then loops its span. @param {Doubt} doubt */
export async function goToDoubt(doubt) {
  if (!(await openRecording(doubt.recording))) return;
  update({ doubt, doubtSeen: false });
  if (currentMode() === "zones") return;
  update({ focus: doubt.camera, span: null, cover: null, tool: "box" });
  const loop = loopAround(doubt);
  const moves = !state.recording.stills && loop.end > loop.start;
  seek(toSharedTime(doubt.camera, doubt.time), { loop: moves ? loop : null, playing: moves });
  cue.holdMs = INITIAL_HOLD_MS;
}

/** Goes to the first open doubt of the open recording. */
export async function goToFirstDoubt() {
  const isOpenHere = (doubt) => doubt.open && doubt.recording === state.recording.id;
  const doubt = state.queue.doubts.find(isOpenHere) ?? state.recording.doubts.find(isOpenHere);
  if (doubt) await goToDoubt(doubt);
}

/** Goes to the open doubt that followed `doubt` in `before`, the queue before it was closed.
 * @param {Doubt} doubt @param {Doubt[]} before */
export async function goToDoubtAfter(doubt, before) {
  const { doubts } = state.queue;
  const later = before.slice(before.findIndex((other) => isSameDoubt(other, doubt)) + 1);
  const next = later.find((old) => doubts.some((open) => isSameDoubt(open, old))) ?? doubts[0];
  if (next) await goToDoubt(next);
  else update({ doubt: null, loop: null, playing: false, panel: "finish" });
}
