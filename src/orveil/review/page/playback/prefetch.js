// Decides which segments to fetch, and at what width.

import { adjacentDoubt } from "../actions/queue.js";
import { secondOf, toCameraTime, toSharedTime } from "../core/clock.js";
import { boxSize } from "../core/geometry.js";
import { currentMode, showsOneCamera, state } from "../core/state.js";
import { views } from "../viewer/stage.js";

// A few widths only, so that resizing and zooming seldom fetch again.
const WIDTHS = [320, 480, 640, 960, 1280, 1920, 2560, 3840];
const DOUBT_PIXELS = 96;

/** @param {number} index @param {number} shown @param {Doubt | null} doubt */
function widthFor(index, shown, doubt) {
  const { width } = state.recording.cameras[index];
  const box = doubt?.camera === index && doubt.box;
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
  if (state.sample) return [];
  if (!playing) return [time + 1, time - 1];
  const ahead = Array.from({ length: 3 + Math.min(Math.floor(speed), 4) }, (_, n) => time + n);
  if (!loop) return ahead;
  const inside = ahead.filter((t) => t < loop.end);
  const wrapped = ahead.slice(inside.length).map((_, n) => Math.min(loop.start + n, loop.end));
  return wrapped.length ? [...inside, loop.end, ...wrapped] : inside;
}

function nextDoubtRequests() {
  const doubt = adjacentDoubt(1);
  if (!doubt || currentMode() !== "review") return [];
  const { recording, camera } = doubt;
  if (recording !== state.recording.id) {
    return [{ recording, camera, second: secondOf(doubt.time), width: 960 }];
  }
  const shown = [...views.values()].map((view) => view.displayedWidth());
  const time = toSharedTime(camera, doubt.time);
  return (showsOneCamera() ? [camera] : [...views.keys()]).flatMap((index) => {
    const pixels = index === camera ? Math.max(...shown) : Math.min(...shown);
    return segmentRequests(index, time, widthFor(index, pixels, doubt));
  });
}

/** Most urgent first: the playhead, what follows, the next doubt. @returns {SegmentRequest[]} */
export function listRequests() {
  const cameras = [...views].map(([n, view]) => [n, widthFor(n, view.displayedWidth(), state.doubt)]);
  const at = (time) => cameras.flatMap(([n, width]) => segmentRequests(n, time, width));
  const now = at(state.time).map((one) => ({ ...one, urgent: true, time: toCameraTime(one.camera, state.time) }));
  return [...now, ...upcomingTimes().flatMap(at), ...nextDoubtRequests()];
}
