// The animation loop. Plays all cameras in sync: the clock advances only once every picture has been shown.

import { EPSILON, inSpan, isInGap, recordingExtent, toCameraTime, toSharedSpan, toSharedTime } from "../core/clock.js";
import { isHeard } from "../core/content.js";
import { byId, setText } from "../core/dom.js";
import { partKey } from "../core/doubts.js";
import { formatTime } from "../core/format.js";
import { currentOffer, state, subscribe, update } from "../core/state.js";
import { drawTimeline } from "../timeline/drawing.js";
import { drawMagnifier, views } from "../viewer/stage.js";
import * as frames from "./frames.js";
import { listRequests } from "./prefetch.js";
import * as sound from "./sound.js";
import { cue } from "./transport.js";
import { markWatched } from "./watched.js";

const MAX_TICK_MS = 100;
const PLAYER_MODES = ["zones", "review", "sample"];

let scheduled = false;
let shownTime = null;
let lastAdvance = 0;
let soundProblem = "";

export const isLoading = () => shownTime === null;

function scheduleTick() {
  if (!scheduled) requestAnimationFrame(tick);
  scheduled = true;
}

/** The latest time that the clock can advance to with no camera skipping a frame. */
function latestTimeWithoutSkipping() {
  const limits = [...views.keys()].map((camera) => {
    const now = toCameraTime(camera, state.time);
    if (isInGap(camera, state.time)) return toSharedTime(camera, now + EPSILON);
    const next = frames.nextFrameTime(camera, now);
    return toSharedTime(camera, Math.max(next, frames.nextFrameTime(camera, next) - 3 * EPSILON));
  });
  return Math.min(...limits);
}

function advanceClock(now) {
  const elapsed = Math.min(now - lastAdvance, MAX_TICK_MS);
  const { start, end } = state.loop ?? recordingExtent();
  lastAdvance = now;
  if (cue.holdMs > 0) cue.holdMs -= elapsed;
  else if (state.time < end - EPSILON && sound.followSound()) return;
  else if (state.time < end) {
    const limit = state.speed > 1 ? end : Math.min(end, latestTimeWithoutSkipping());
    state.time = Math.min(state.time + (elapsed / 1000) * state.speed, limit);
  } else if (state.loop) state.time = start;
  else update({ playing: false });
}

/** Walks through the loaded frames one by one, as the frame rate may vary. */
function stepToTargetFrame() {
  const camera = state.focus;
  while (cue.targetFrame !== null) {
    const time = toCameraTime(camera, state.time);
    const picture = frames.pictureAt(camera, time);
    if (picture === undefined) return;
    let next = picture?.time ?? time;
    if (picture?.frame < cue.targetFrame) next = frames.nextFrameTime(camera, time);
    else if (picture?.frame > cue.targetFrame) next = Math.min(time, next) - 3 * EPSILON;
    else cue.targetFrame = null;
    if (!Number.isFinite(next)) [next, cue.targetFrame] = [time, null];
    state.time = toSharedTime(camera, next);
    if (state.loop && !inSpan(state.loop, state.time)) update({ loop: null });
  }
}

/** A doubt about sound must be heard, and any other must be on screen. @param {Part} part */
function isPresented(part) {
  const isAudible = part.topic === "sound" && state.recording.cameras[part.camera].sound;
  const { start, end } = recordingExtent();
  const span = toSharedSpan(part);
  const withinFrames = { start: Math.min(span.start, end), end: Math.max(span.end, start) };
  return isAudible ? isHeard(part, sound.heardSpan()) : inSpan(withinFrames, state.time);
}

/** @param {[number, ViewContent][]} contents */
function present(contents) {
  const { part, cover, sample } = state;
  shownTime = state.time;
  for (const [camera, content] of contents) {
    const view = views.get(camera);
    const isNew = view.content?.picture !== content.picture;
    view.content = content;
    if (cover?.camera === camera && cover.frame !== content.frame) update({ cover: null });
    if (!content.bitmap) continue;
    if (!state.opaque && !sample) markWatched(camera, content);
    if (sample && isNew) update();
    if (state.mode === "zones" && !state.zonesShown.includes(camera)) update({ zonesShown: [...state.zonesShown, camera] });
    const offer = state.mode === "zones" && currentOffer();
    const showsOffer = offer && offer.camera === camera && Math.abs(offer.time - content.time) < 10 * EPSILON;
    if (showsOffer && state.seenOffer !== offer.id) update({ seenOffer: offer.id });
    const showsPart = state.mode === "review" && part?.camera === camera && isPresented(part);
    if (showsPart && !state.seenParts.includes(partKey(part))) update({ seenParts: [...state.seenParts, partKey(part)] });
  }
}

function currentContent(camera) {
  if (state.sample) return frames.releasedContent(state.sample);
  if (isInGap(camera, state.time)) return { note: "This camera recorded nothing at this time" };
  return frames.contentAt(camera, toCameraTime(camera, state.time));
}

function tick(now) {
  scheduled = false;
  if (!PLAYER_MODES.includes(state.mode)) return sound.stopSound();
  if (state.playing && shownTime === state.time) advanceClock(now);
  stepToTargetFrame();
  frames.requestFrames(listRequests(), cue.targetFrame === null && (!state.playing || cue.holdMs > 0));
  /** @type {[number, ViewContent][]} */
  const contents = [...views.keys()].map((n) => [n, currentContent(n)]);
  const ready = contents.every(([, content]) => content);
  if (ready) present(contents);
  else shownTime = null;
  sound.keepSoundInStep(ready && cue.holdMs <= 0);
  if (soundProblem !== (soundProblem = sound.soundProblem())) update();
  for (const [camera, view] of views) {
    if (state.playing && state.speed <= 2) frames.decodeAhead(camera, toCameraTime(camera, state.time));
    view.draw();
  }
  frames.releaseBitmaps([...views.values()].map((view) => view.content?.picture));
  byId("stage").setAttribute("aria-busy", String(!ready && !state.connectionError));
  setText(byId("clock"), formatTime(state.time));
  drawMagnifier();
  drawTimeline();
  if (state.playing && (ready || sound.heardSpan())) scheduleTick();
}

export function startPlayer() {
  subscribe(scheduleTick);
  frames.loadEvents.addEventListener("load", scheduleTick);
  sound.soundEvents.addEventListener("change", scheduleTick);
}
