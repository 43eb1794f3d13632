// Which seconds of footage to fetch, most urgent first.

import { own, secondOf, shared } from "./clock.js";
import { size } from "./geometry.js";
import { neighbour } from "./queue.js";
import { views } from "./stage.js";
import { mode, oneAtATime, state } from "./state.js";

// A few widths only, so that resizing and zooming seldom fetch again.
const WIDTHS = [320, 480, 640, 960, 1280, 1920, 2560, 3840];
const DOUBT_PIXELS = 96;

function widthFor(index, shown, doubt) {
  const { width } = state.recording.cameras[index];
  const box = doubt?.camera === index && doubt.box;
  const forLoupe = box ? (width * DOUBT_PIXELS) / Math.max(...size(box), 1) : 0;
  const wanted = Math.min(Math.max(shown * 0.9, forLoupe), width);
  return WIDTHS.find((step) => step >= wanted) ?? WIDTHS.at(-1);
}

function wish(camera, time, width) {
  const { id, cameras } = state.recording;
  const second = secondOf(own(camera, time));
  const exists = second >= 0 && second <= cameras[camera].seconds + 1;
  const last = secondOf(cameras[camera].seconds);
  return exists ? [{ recording: id, camera, second: Math.min(second, last), width }] : [];
}

function comingTimes() {
  const { time, loop, playing, speed } = state;
  if (state.sample) return [];
  if (!playing) return [time + 1, time - 1];
  const ahead = Array.from({ length: 3 + Math.min(Math.floor(speed), 4) }, (_, n) => time + n);
  if (!loop) return ahead;
  const inside = ahead.filter((t) => t < loop.end);
  const again = ahead.slice(inside.length).map((_, n) => Math.min(loop.start + n, loop.end));
  return again.length ? [...inside, loop.end, ...again] : inside;
}

function forNextDoubt() {
  const doubt = neighbour(1);
  if (!doubt || mode() !== "review") return [];
  const { recording, camera } = doubt;
  if (recording !== state.recording.id) {
    return [{ recording, camera, second: secondOf(doubt.time), width: 960 }];
  }
  const shown = [...views.values()].map((view) => view.pixelsAcross());
  const time = shared(camera, doubt.time);
  return (oneAtATime() ? [camera] : [...views.keys()]).flatMap((index) => {
    const pixels = index === camera ? Math.max(...shown) : Math.min(...shown);
    return wish(index, time, widthFor(index, pixels, doubt));
  });
}

export function wishes() {
  const cameras = [...views].map(([n, view]) => [n, widthFor(n, view.pixelsAcross(), state.doubt)]);
  const at = (time) => cameras.flatMap(([n, width]) => wish(n, time, width));
  const now = at(state.time).map((one) => ({ ...one, urgent: true, time: own(one.camera, state.time) }));
  return [...now, ...comingTimes().flatMap(at), ...forNextDoubt()];
}
