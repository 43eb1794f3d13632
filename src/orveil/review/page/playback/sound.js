// Plays the sound of the camera in focus. While it plays, it sets the pace of the pictures.

import { getBytes } from "../core/api.js";
import { EPSILON, isInGap, toCameraTime, toSharedTime } from "../core/clock.js";
import { currentSound, state } from "../core/state.js";
import { FrameCache } from "./frame-cache.js";

const CLIP_SECONDS = 5;
const MAX_LAG_SECONDS = 0.5; // of the pictures; then the sound stops, and goes back to them
const MAX_WAKE_MS = 1000; // the clock waits this long for the loudspeaker
const LEAD_SECONDS = 0.03; // so that the first samples are not due before they are scheduled

export const soundEvents = new EventTarget();
/** @type {AudioContext} */
let context;
let createdAt = Infinity;
/** `zero` is the context's time at camera time 0. The clips are scheduled up to camera time `until`.
 * @type {{key: string, camera: number, zero: number, from: number, until: number, time: number,
 *   nodes: AudioBufferSourceNode[]} | null} */
let playback = null;

const notify = () => soundEvents.dispatchEvent(new Event("change"));

/** @param {boolean} source @returns {FrameCache<AudioBuffer>} */
const createCache = (source) =>
  new FrameCache({
    endpoint: ({ second }) => `sound?start=${second}&end=${second + CLIP_SECONDS}&source=${source}`,
    read: async (path, signal) => ({ frames: [await context.decodeAudioData(await getBytes(path, signal))] }),
    maxConcurrent: 1,
    budget: 12,
    sizeOf: () => 1,
    onLoad: notify,
  });
const clips = { released: createCache(false), source: createCache(true) };

/** @param {number} time In the camera in focus. @returns {Segment} */
function clipAt(time) {
  const second = Math.floor((Math.max(time, 0) + EPSILON) / CLIP_SECONDS) * CLIP_SECONDS;
  return { recording: state.recording.id, camera: state.focus, second };
}

const playhead = () => toCameraTime(state.focus, state.time);
const lastTime = () =>
  Math.min(state.recording.cameras[state.focus].seconds, state.loop ? toCameraTime(state.focus, state.loop.end) : Infinity);
const position = () => Math.max(Math.min(context.currentTime - playback.zero, playback.until), playback.from);
const playbackKey = () => [state.recording.id, state.focus, currentSound(), lastTime()].join("/");

/** Whether there is something to hear at the playhead, and the browser lets it play. */
function isWanted() {
  if (!currentSound() || !state.playing || state.speed !== 1 || context?.state !== "running") return false;
  return playhead() >= -EPSILON && playhead() < lastTime() - EPSILON && !isInGap(state.focus, state.time);
}

export function stopSound() {
  for (const node of playback?.nodes ?? []) node.stop();
  playback = null;
}

/** An edit may have changed what is silenced. */
export function invalidateSound() {
  clips.released.clear();
  stopSound();
}

/** Stops after a seek, a pause or a change of camera, and when the clips or the pictures run late. */
function stopIfOutOfStep() {
  if (!playback) return;
  const isSame = isWanted() && playback.key === playbackKey() && playback.time === state.time;
  const isLate = position() - playhead() > MAX_LAG_SECONDS || playhead() >= playback.until - EPSILON;
  if (!isSame || isLate) stopSound();
}

function scheduleNextClip() {
  const { zero, until, nodes } = playback;
  const clip = clipAt(until);
  const [buffer] = clips[currentSound()].frames(clip) ?? [];
  const isDue = until < lastTime() - EPSILON && until - position() < CLIP_SECONDS;
  if (!buffer || !isDue || zero + until < context.currentTime) return;
  const node = context.createBufferSource();
  node.buffer = buffer;
  node.connect(context.destination);
  playback.until = Math.min(clip.second + CLIP_SECONDS, lastTime());
  node.start(zero + until, Math.max(until - clip.second, 0), playback.until - until);
  playback.nodes = [...nodes.slice(-1), node];
}

/** Loads, starts and stops the sound. Call it on every tick. @param {boolean} mayStart Once the pictures are ready. */
export function keepSoundInStep(mayStart) {
  stopIfOutOfStep();
  if (!currentSound()) return;
  context ??= Object.assign(new AudioContext(), { onstatechange: notify });
  createdAt = Math.min(createdAt, performance.now());
  // A browser plays nothing until the first key or click.
  if (context.state === "suspended" && navigator.userActivation.hasBeenActive) context.resume();
  const [cache, from] = [clips[currentSound()], playhead()];
  const times = [from, from + CLIP_SECONDS].filter((time) => clipAt(time).second <= lastTime());
  cache.load(times.map(clipAt));
  if (!playback && mayStart && isWanted() && cache.frames(clipAt(from))) {
    const zero = context.currentTime + LEAD_SECONDS - from;
    playback = { key: playbackKey(), camera: state.focus, zero, from, until: from, time: state.time, nodes: [] };
  }
  if (playback) scheduleNextClip();
}

/** Moves the playhead to where the sound is. Returns false if no sound is playing or awaited. */
export function followSound() {
  stopIfOutOfStep();
  if (currentSound() && context?.state !== "running") return performance.now() < createdAt + MAX_WAKE_MS;
  if (!playback) return isWanted() && !clips[currentSound()].failure(clipAt(playhead()));
  playback.time = state.time = Math.max(toSharedTime(playback.camera, position()), state.time);
  return true;
}

/** What has been played without a break, or null in silence. @returns {CameraSpan | null} */
export const heardSpan = () => playback && { camera: playback.camera, start: playback.from, end: position() };

/** Why the reviewer hears nothing although they should, or "". */
export function soundProblem() {
  if (!currentSound()) return "";
  if (state.speed !== 1) return "Sound plays only at 1×.";
  if (!navigator.userActivation.hasBeenActive) return "Click anywhere, to let the browser play the sound.";
  return clips[currentSound()].failure(clipAt(playhead())) ?? "";
}
