// The pictures and covers of the open recording, by camera and the camera's own time.

import { INSTANT, secondOf } from "./clock.js";
import { Shelf } from "./shelf.js";
import { state } from "./state.js";

const DECODED_AHEAD = 3;

export const arrivals = new EventTarget();
const arrived = () => arrivals.dispatchEvent(new Event("arrived"));

// Few requests at once: a browser has six connections, and an edit must not wait for one.
const pictures = new Shelf({
  address: ({ second, width }) => `pictures?second=${second}&width=${width}`,
  atOnce: 4,
  budget: 150e6,
  weigh: (frames) => frames.reduce((bytes, { jpeg }) => bytes + jpeg.length, 0),
  arrived,
});
// After a jump. Here a wish's `second` is an exact time.
const glimpses = new Shelf({
  address: ({ second, width }) => `glimpse?time=${second}&width=${width}`,
  atOnce: 4,
  budget: 16,
  weigh: () => 1,
  arrived,
});
const covers = new Shelf({
  address: ({ second }) => `covers?second=${second}`,
  atOnce: 1,
  budget: 600,
  weigh: () => 1,
  arrived,
});
const bitmaps = new Map(); // by picture; null while it is being decoded
const needed = new Set();

const placeOf = (camera, time) => ({ recording: state.recording.id, camera, second: secondOf(time) });

const glimpseOf = ({ camera, time, width }) => ({ ...placeOf(camera, time), second: time, width });

/** `jumped`: the playhead rests, so the frames at it are worth fetching before their seconds. */
export function want(wishes, jumped) {
  const lacking = wishes.filter((wish) => jumped && wish.urgent && !pictures.frames(wish)).map(glimpseOf);
  glimpses.want(lacking);
  pictures.want(lacking.some((wish) => glimpses.awaits(wish)) ? [] : wishes);
  covers.want(wishes.map(({ width, ...place }) => place));
}

export function forgetCovers() {
  covers.clear();
  arrived();
}

function running(camera, time) {
  const { seconds, frames } = state.recording.cameras[camera];
  return time >= -INSTANT && time <= seconds + seconds / Math.max(frames - 1, 1) + INSTANT;
}

/** The last frame also shows for a moment after its time, which may be in the next second. */
const capped = (camera, time) => Math.min(time, state.recording.cameras[camera].seconds);

/** The picture showing at a time: null if there is none, undefined until that is known. */
export function pictureAt(camera, time) {
  if (!running(camera, time)) return null;
  const frames = pictures.frames(placeOf(camera, capped(camera, time)));
  return frames && (frames.findLast((frame) => frame.time <= time + INSTANT) ?? frames[0] ?? null);
}

/** The same, or else a glimpse, from which there is no telling when the next frame comes. */
export function bestPictureAt(camera, time) {
  const picture = pictureAt(camera, time);
  return picture === undefined ? glimpses.frames(glimpseOf({ camera, time }))?.[0] : picture;
}

/** A time before which no new frame starts. Where the footage has arrived, the next frame's. */
export function nextChange(camera, time) {
  if (time + INSTANT >= state.recording.cameras[camera].seconds) return Infinity;
  if (time < -INSTANT) return 0;
  const frames = pictures.frames(placeOf(camera, time));
  if (!frames) return time;
  return frames.find((frame) => frame.time > time + INSTANT)?.time ?? secondOf(time) + 1;
}

function bytesOf(base64) {
  return Uint8Array.fromBase64?.(base64) ?? Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));
}

function decoded(picture) {
  needed.add(picture);
  if (!bitmaps.has(picture)) {
    bitmaps.set(picture, null);
    createImageBitmap(new Blob([bytesOf(picture.jpeg)], { type: "image/jpeg" })).then((bitmap) => {
      if (bitmaps.get(picture) === null) bitmaps.set(picture, bitmap);
      else bitmap.close();
      arrived();
    });
  }
  return bitmaps.get(picture);
}

/** All that a view draws, or {note} if there is nothing to draw, or undefined until it is here. */
export function shotAt(camera, time) {
  const picture = bestPictureAt(camera, time);
  if (picture === null) return { note: "No picture at this time" };
  const place = placeOf(camera, capped(camera, time));
  const bitmap = picture && decoded(picture);
  const planned = covers.frames(place);
  const note = (!pictures.frames(place) && pictures.failure(place)) || (!planned && covers.failure(place));
  if (note) return { note };
  if (!bitmap || !planned) return undefined;
  const plan = planned.find(({ frame }) => frame === picture.frame);
  if (!plan) return { note: "The covers of this frame are not known" };
  return { ...plan, picture, bitmap, until: nextChange(camera, time) };
}

export function decodeAhead(camera, time) {
  for (let n = 0; n < DECODED_AHEAD; n++) {
    time = nextChange(camera, time);
    const picture = pictureAt(camera, time);
    if (picture) decoded(picture);
  }
}

/** Closes every bitmap that is not on screen and was not asked for since the last call. */
export function sweep(onScreen) {
  for (const [picture, bitmap] of bitmaps) {
    if (needed.has(picture) || onScreen.includes(picture)) continue;
    bitmap?.close();
    bitmaps.delete(picture);
  }
  needed.clear();
}
