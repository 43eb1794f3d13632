// Decides which segments to fetch, and at what width.

import { doubtsFromCurrent, unseenParts } from "../actions/queue.js";
import { secondOf, toCameraTime, toSharedTime } from "../core/clock.js";
import { partKey } from "../core/doubts.js";
import { boxSize } from "../core/geometry.js";
import { showsOneCamera, state } from "../core/state.js";
import { views } from "../viewer/stage.js";

// A few widths only, so that resizing and zooming seldom fetch again.
const WIDTHS = [320, 480, 640, 960, 1280, 1920, 2560, 3840];
const DOUBT_PIXELS = 96;

/** @param {number} index @param {number} shown @param {Part | null} part */
function widthFor(index, shown, part) {
  const { width } = state.recording.cameras[index];
  const box = part?.camera === index && part.box;
  const forMagnifier = box ? (width * DOUBT_PIXELS) / Math.max(...boxSize(box), 1) : 0;
  const wanted = Math.min(Math.max(shown * 0.9, forMagnifier), width);
  return WIDTHS.find((step) => step >= wanted) ?? WIDTHS.at(-1);
}

/** @param {number} camera @param {number} time @param {number} width @returns {SegmentRequest[]} */
function segmentRequests(camera, time, width) {
  const { id, cameras } = state.recording;
  const second = secondOf(toCameraTime(camera, time));
  const exists = second >= 0 && second <= cameras[camera].seconds + 1;
  const last = secondOf(cameras[camera].seconds);
  return exists ? [{ recording: id, camera, second: Math.min(second, last), width }] : [];
}

function upcomingTimes() {
  const { time, loop, playing, speed } = state;
  if (!playing) return [time + 1, time - 1];
  const ahead = Array.from({ length: 3 + Math.min(Math.floor(speed), 4) }, (_, n) => time + n);
  if (!loop) return ahead;
  const inside = ahead.filter((t) => t < loop.end);
  const wrapped = ahead.slice(inside.length).map((_, n) => Math.min(loop.start + n, loop.end));
  return wrapped.length ? [...inside, loop.end, ...wrapped] : inside;
}

/** For what Accept shows next: another part of this doubt, or the next doubt. */
function nextPartRequests() {
  if (state.mode !== "review") return [];
  const unseen = state.doubt && unseenParts().find((other) => partKey(other) !== partKey(state.part));
  const doubt = unseen ? state.doubt : state.returnTo !== "sheet" && doubtsFromCurrent(1)[0];
  if (!doubt) return [];
  const [{ recording }, part] = [doubt, unseen || doubt.parts[0]];
  const { camera } = part;
  if (recording !== state.recording.id) {
    return [{ recording, camera, second: secondOf(part.time), width: 960 }];
  }
  const shown = [...views.values()].map((view) => view.displayedWidth());
  const time = toSharedTime(camera, part.time);
  return (showsOneCamera() ? [camera] : [...views.keys()]).flatMap((index) => {
    const pixels = index === camera ? Math.max(...shown) : Math.min(...shown);
    return segmentRequests(index, time, widthFor(index, pixels, part));
  });
}

/** Most urgent first: the playhead, what follows, the next doubt. @returns {SegmentRequest[]} */
export function listRequests() {
  if (state.sample) return [];
  const cameras = [...views].map(([n, view]) => [n, widthFor(n, view.displayedWidth(), state.part)]);
  const at = (time) => cameras.flatMap(([n, width]) => segmentRequests(n, time, width));
  const now = at(state.time).map((one) => ({ ...one, urgent: true, time: toCameraTime(one.camera, state.time) }));
  return [...now, ...upcomingTimes().flatMap(at), ...nextPartRequests()];
}
