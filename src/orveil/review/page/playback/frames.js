// Looks up the open recording's pictures and covers by camera and camera time, and decodes the pictures.

import { get, recordingPath } from "../core/api.js";
import { EPSILON, secondOf } from "../core/clock.js";
import { clamp } from "../core/geometry.js";
import { state } from "../core/state.js";
import { FrameCache } from "./frame-cache.js";
import { invalidateSound } from "./sound.js";

const DECODE_AHEAD_FRAMES = 3;
const [MIN_WIDTH, MAX_WIDTH] = [64, 3840]; // that the server sends

export const loadEvents = new EventTarget();
const onLoad = () => loadEvents.dispatchEvent(new Event("load"));

// Few requests at once: a browser has six connections, and an edit must not wait for one.
/** @type {FrameCache<Picture>} */
const pictures = new FrameCache({
  endpoint: ({ second, width }) => `pictures?second=${second}&width=${width}`,
  maxConcurrent: 4,
  budget: 150e6,
  sizeOf: (frames) => frames.reduce((bytes, { jpeg }) => bytes + jpeg.length, 0),
  onLoad,
});
// Single frames, shown after a seek. Here a request's `second` is an exact time.
/** @type {FrameCache<Picture>} */
const previews = new FrameCache({
  endpoint: ({ second, width }) => `glimpse?time=${second}&width=${width}`,
  maxConcurrent: 4,
  budget: 16,
  sizeOf: () => 1,
  onLoad,
});
// Single frames as they are released, for the random sample.
/** @type {FrameCache<Picture>} */
const released = new FrameCache({
  endpoint: ({ second, width }) => `released?time=${second}&width=${width}`,
  maxConcurrent: 1,
  budget: 1,
  sizeOf: () => 1,
  onLoad,
});
/** @type {FrameCache<CoverFrame>} */
const covers = new FrameCache({
  endpoint: ({ second }) => `covers?second=${second}`,
  maxConcurrent: 1,
  budget: 600,
  sizeOf: () => 1,
  onLoad,
});
/** @type {Map<Picture, ImageBitmap | null>} */
const bitmaps = new Map(); // null while decoding
const needed = new Set();

const segmentAt = (camera, time) => ({ recording: state.recording.id, camera, second: secondOf(time) });

/** @param {Partial<SegmentRequest>} request */
const previewRequest = ({ camera, time, width }) => ({ ...segmentAt(camera, time), second: time, width });

/** After a seek, the single frames at the playhead are fetched before their segments.
 * @param {SegmentRequest[]} requests @param {boolean} afterSeek */
export function requestFrames(requests, afterSeek) {
  const missing = requests.filter((request) => afterSeek && request.urgent && !pictures.frames(request)).map(previewRequest);
  previews.load(missing);
  pictures.load(missing.some((request) => previews.isPending(request)) ? [] : requests);
  covers.load(requests.map(({ width, ...segment }) => segment));
}

export function invalidateCovers() {
  covers.clear();
  released.clear();
  invalidateSound();
  onLoad();
}

function hasFootageAt(camera, time) {
  const { seconds, frames } = state.recording.cameras[camera];
  return time >= -EPSILON && time <= seconds + seconds / Math.max(frames - 1, 1) + EPSILON;
}

/** The last frame stays on screen briefly, possibly into the next second. */
const clampToLastFrame = (camera, time) => Math.min(time, state.recording.cameras[camera].seconds);

/** When the frame that shows at `time` began, or `time` itself if the camera has no footage then.
 * @param {number} camera @param {number} time @returns {Promise<number>} */
export async function fetchFrameTime(camera, time) {
  if (!hasFootageAt(camera, time)) return time;
  const segment = segmentAt(camera, Math.max(clampToLastFrame(camera, time), 0));
  const path = `${recordingPath()}/cameras/${camera}/covers?second=${segment.second}`;
  const frames = pictures.frames(segment) ?? covers.frames(segment) ?? (await get(path)).frames;
  return frames.findLast((frame) => frame.time <= time + EPSILON)?.time ?? time;
}

/** The picture at a time: null if there is none, undefined while loading.
 * @param {number} camera @param {number} time */
export function pictureAt(camera, time) {
  if (!hasFootageAt(camera, time)) return null;
  const frames = pictures.frames(segmentAt(camera, clampToLastFrame(camera, time)));
  return frames && (frames.findLast((frame) => frame.time <= time + EPSILON) ?? frames[0] ?? null);
}

/** Like `pictureAt`, but falls back to a single-frame preview. */
export function pictureOrPreviewAt(camera, time) {
  const picture = pictureAt(camera, time);
  return picture === undefined ? previews.frames(previewRequest({ camera, time }))?.[0] : picture;
}

/** The next frame's time, or a lower bound if it is not loaded. @param {number} camera @param {number} time */
export function nextFrameTime(camera, time) {
  if (time + EPSILON >= state.recording.cameras[camera].seconds) return Infinity;
  if (time < -EPSILON) return 0;
  const frames = pictures.frames(segmentAt(camera, time));
  if (!frames) return time;
  return frames.find((frame) => frame.time > time + EPSILON)?.time ?? secondOf(time) + 1;
}

function decodeBase64(base64) {
  // @ts-expect-error TypeScript's library does not declare `fromBase64` yet.
  return Uint8Array.fromBase64?.(base64) ?? Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));
}

/** Starts decoding, and returns null until that is done. @param {Picture} picture */
function requestBitmap(picture) {
  needed.add(picture);
  if (!bitmaps.has(picture)) {
    bitmaps.set(picture, null);
    createImageBitmap(new Blob([decodeBase64(picture.jpeg)], { type: "image/jpeg" })).then((bitmap) => {
      if (bitmaps.get(picture) === null) bitmaps.set(picture, bitmap);
      else bitmap.close();
      onLoad();
    });
  }
  return bitmaps.get(picture);
}

/** What a view should show at a time, or undefined while loading.
 * @param {number} camera @param {number} time @returns {ViewContent | undefined} */
export function contentAt(camera, time) {
  const picture = pictureOrPreviewAt(camera, time);
  if (picture === null) return { note: "No picture at this time" };
  const segment = segmentAt(camera, clampToLastFrame(camera, time));
  const bitmap = picture && requestBitmap(picture);
  const coverFrames = covers.frames(segment);
  const note = (!pictures.frames(segment) && pictures.failure(segment)) || (!coverFrames && covers.failure(segment));
  if (note) return { note };
  if (!bitmap || !coverFrames) return undefined;
  const coverFrame = coverFrames.find(({ frame }) => frame === picture.frame);
  if (!coverFrame) return { note: "The covers of this frame are not known" };
  return { ...coverFrame, picture, bitmap, until: nextFrameTime(camera, time) };
}

/** Fetches a frame that is already painted, at full size. Undefined while loading.
 * @param {FrameRef} frame @returns {ViewContent | undefined} */
export function releasedContent({ camera, time }) {
  const request = previewRequest({ camera, time, width: clamp(state.recording.cameras[camera].width, MIN_WIDTH, MAX_WIDTH) });
  released.load([request]);
  const picture = released.frames(request)?.[0];
  if (!picture) return released.failure(request) ? { note: released.failure(request) } : undefined;
  const bitmap = requestBitmap(picture);
  return bitmap ? { frame: picture.frame, time: picture.time, covers: [], kept: [], picture, bitmap } : undefined;
}

export function decodeAhead(camera, time) {
  for (let n = 0; n < DECODE_AHEAD_FRAMES; n++) {
    time = nextFrameTime(camera, time);
    const picture = pictureAt(camera, time);
    if (picture) requestBitmap(picture);
  }
}

/** Closes bitmaps that are off screen and unused since the last call. @param {Picture[]} onScreen */
export function releaseBitmaps(onScreen) {
  for (const [picture, bitmap] of bitmaps) {
    if (needed.has(picture) || onScreen.includes(picture)) continue;
    bitmap?.close();
    bitmaps.delete(picture);
  }
  needed.clear();
}
