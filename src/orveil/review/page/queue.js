// Going from doubt to doubt.

import { shared } from "./clock.js";
import { openRecording } from "./recordings.js";
import { mode, state, update } from "./state.js";
import { cue, loopAround, seek } from "./transport.js";

const FIRST_LOOK_MS = 700;

export const isSame = (a, b) => a.id === b?.id && a.recording === b?.recording;

export function neighbour(by) {
  const { doubts } = state.queue;
  const place = doubts.findIndex((doubt) => isSame(doubt, state.doubt));
  return doubts.at(place < 0 ? 0 : (place + by) % doubts.length);
}

/** Opens on its most telling frame, and after a moment loops its span. */
export async function goTo(doubt) {
  if (!(await openRecording(doubt.recording))) return;
  update({ doubt, seen: false });
  if (mode() === "zones") return;
  update({ focus: doubt.camera, span: null, cover: null, tool: "box" });
  const loop = loopAround(doubt);
  const moves = !state.recording.stills && loop.end > loop.start;
  seek(shared(doubt.camera, doubt.time), { loop: moves ? loop : null, playing: moves });
  cue.holdMs = FIRST_LOOK_MS;
}

export async function goToFirstHere() {
  const here = (doubt) => doubt.open && doubt.recording === state.recording.id;
  const doubt = state.queue.doubts.find(here) ?? state.recording.doubts.find(here);
  if (doubt) await goTo(doubt);
}

/** After closing `doubt`: on to what followed it in `before`, the queue as it then stood. */
export async function goPast(doubt, before) {
  const { doubts } = state.queue;
  const later = before.slice(before.findIndex((other) => isSame(other, doubt)) + 1);
  const next = later.find((old) => doubts.some((open) => isSame(open, old))) ?? doubts[0];
  if (next) await goTo(next);
  else update({ doubt: null, loop: null, playing: false, panel: "finish" });
}
