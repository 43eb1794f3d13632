// Plays all cameras in step: the clock moves on only when every picture has been shown.

import { INSTANT, extent, missed, own, shared, sharedSpan, within } from "./clock.js";
import { byId, write } from "./dom.js";
import * as footage from "./footage.js";
import { paintLoupe } from "./loupe.js";
import { wishes } from "./prefetch.js";
import { views } from "./stage.js";
import { opaque, state, subscribe, update } from "./state.js";
import { paintTimeline } from "./timeline.js";
import { cue } from "./transport.js";
import { noteWatched } from "./watched.js";
import { clock } from "./words.js";

const LONGEST_TICK_MS = 100;

let due = false;
let shownTime = null;
let lastAdvance = 0;

export const isLoading = () => shownTime === null;

function wake() {
  if (!due) requestAnimationFrame(tick);
  due = true;
}

/** The latest time to which the clock can go with no camera skipping a frame. */
function withoutSkipping() {
  const limits = [...views.keys()].map((camera) => {
    const now = own(camera, state.time);
    if (missed(camera, state.time)) return shared(camera, now + INSTANT);
    const next = footage.nextChange(camera, now);
    return shared(camera, Math.max(next, footage.nextChange(camera, next) - 3 * INSTANT));
  });
  return Math.min(...limits);
}

function advance(now) {
  const elapsed = Math.min(now - lastAdvance, LONGEST_TICK_MS);
  const { start, end } = state.loop ?? extent();
  lastAdvance = now;
  if (cue.holdMs > 0) cue.holdMs -= elapsed;
  else if (state.time < end) {
    const limit = state.speed > 1 ? end : Math.min(end, withoutSkipping());
    state.time = Math.min(state.time + (elapsed / 1000) * state.speed, limit);
  } else if (state.loop) state.time = start;
  else update({ playing: false });
}

/** Frames need not be evenly spaced, so this walks through those that have arrived. */
function walkToFrame() {
  const camera = state.focus;
  while (cue.frame !== null) {
    const time = own(camera, state.time);
    const picture = footage.pictureAt(camera, time);
    if (picture === undefined) return;
    let next = picture?.time ?? time;
    if (picture?.frame < cue.frame) next = footage.nextChange(camera, time);
    else if (picture?.frame > cue.frame) next = Math.min(time, next) - 3 * INSTANT;
    else cue.frame = null;
    if (!Number.isFinite(next)) [next, cue.frame] = [time, null];
    state.time = shared(camera, next);
    if (state.loop && !within(state.loop, state.time)) update({ loop: null });
  }
}

function show(shots) {
  const { doubt, cover, sample } = state;
  shownTime = state.time;
  for (const [camera, shot] of shots) {
    const view = views.get(camera);
    const isNew = view.shot?.frame !== shot.frame;
    view.shot = shot;
    if (cover?.camera === camera && cover.frame !== shot.frame) update({ cover: null });
    if (!shot.bitmap) continue;
    if (!opaque()) noteWatched(camera, shot);
    if (sample && isNew) update();
    if (!state.seen && doubt?.camera === camera && within(sharedSpan(doubt), state.time)) {
      update({ seen: true });
    }
  }
}

function shotOf(camera) {
  if (missed(camera, state.time)) return { note: "This camera recorded nothing at this time" };
  return footage.shotAt(camera, own(camera, state.time));
}

function tick(now) {
  due = false;
  if (!state.recording) return;
  if (state.playing && shownTime === state.time) advance(now);
  walkToFrame();
  footage.want(wishes(), cue.frame === null && (!state.playing || cue.holdMs > 0));
  const shots = [...views.keys()].map((n) => [n, shotOf(n)]);
  const ready = shots.every(([, shot]) => shot);
  if (ready) show(shots);
  else shownTime = null;
  for (const [camera, view] of views) {
    if (state.playing && state.speed <= 2) footage.decodeAhead(camera, own(camera, state.time));
    view.paint();
  }
  footage.sweep([...views.values()].map((view) => view.shot?.picture));
  byId("stage").setAttribute("aria-busy", !ready && !state.gone);
  write(byId("clock"), clock(state.time));
  paintLoupe();
  paintTimeline();
  if (state.playing && ready) wake();
}

export function startPlayer() {
  subscribe(wake);
  footage.arrivals.addEventListener("arrived", wake);
}
