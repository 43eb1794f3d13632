// Draws the timeline. Doubts and edits can be thousands, so they have a layer of their own.

import { shared, sharedSpan, within } from "./clock.js";
import { byId, colour, onChange, surface } from "./dom.js";
import { mode, state } from "./state.js";
import { GUTTER, LANES_TOP, OVERVIEW, frame, laneHeight, lanes, scale, whole } from "./timeline-scale.js";
import { watchedRuns } from "./watched.js";
import { clock } from "./words.js";

const TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
const NOTCHED = 12; // pixels long
const INKS = { clear: "removal", keep: "removal", blackout: "cut" };
const canvas = byId("timeline");
const marks = document.createElement("canvas");

const laneTop = (lane) => LANES_TOP + lane * laneHeight();

function bar(pen, ink, { start, end }, top, height, least = 3) {
  if (end < scale.start || start > scale.end) return;
  const [left, right] = [Math.max(scale.x(start), GUTTER), Math.min(scale.x(end), scale.width)];
  pen.fillStyle = ink;
  pen.fillRect(Math.min(left, scale.width - least), top, Math.max(right - left, least), height);
}

function paintRuler(pen, height) {
  const step = TICKS.find((tick) => scale.x(scale.start + tick) - GUTTER >= 70) ?? TICKS.at(-1);
  for (let n = Math.ceil(scale.start / step); n * step <= scale.end; n++) {
    const [x, label] = [Math.round(scale.x(n * step)), clock(n * step, step < 1 ? 1 : 0)];
    pen.fillStyle = colour("line");
    pen.fillRect(x, OVERVIEW + 7, 1, height);
    pen.fillStyle = colour("quiet");
    if (x + 5 + pen.measureText(label).width < scale.width) pen.fillText(label, x + 5, OVERVIEW + 13);
  }
}

/** The whole recording in a thin strip, once the lanes show only part of it. */
function paintOverview(pen, doubts) {
  const { start, end } = whole();
  if (scale.end - scale.start > end - start - 0.01) return;
  const x = (time) => GUTTER + ((time - start) / (end - start)) * (scale.width - GUTTER);
  pen.fillStyle = colour("ground");
  pen.fillRect(GUTTER, 0, scale.width, OVERVIEW);
  pen.fillStyle = `${colour("open")}66`;
  const columns = doubts.filter(({ open }) => open).map((d) => Math.round(x(shared(d.camera, d.time))));
  for (const column of new Set(columns)) pen.fillRect(column, 2, 1, OVERVIEW - 4);
  Object.assign(pen, { strokeStyle: colour("text"), lineWidth: 2 });
  pen.strokeRect(x(scale.start), 1, Math.max(x(scale.end) - x(scale.start), 3), OVERVIEW - 2);
}

function shortened(pen, name) {
  const letters = [...name];
  if (pen.measureText(name).width <= GUTTER - 8) return name;
  // Cameras tend to differ at the end of their names.
  while (pen.measureText(`…${letters.join("")}`).width > GUTTER - 8) letters.shift();
  return `…${letters.join("")}`;
}

const paintMarks = onChange((recording, reviewing, height) => {
  const pen = surface(marks, scale.width, height);
  const [shown, high] = [lanes(), laneHeight()];
  const doubts = reviewing ? recording.doubts : [];
  Object.assign(pen, { font: `11px ${getComputedStyle(canvas).fontFamily}`, textBaseline: "middle" });
  shown.forEach((camera, lane) => {
    const { name, seconds } = recording.cameras[camera];
    const [top, inFocus] = [laneTop(lane), camera === state.focus];
    const runs = sharedSpan({ camera, start: 0, end: seconds || 1 });
    bar(pen, colour(inFocus ? "raised" : "ground"), runs, top, high - 2);
    pen.fillStyle = colour(inFocus ? "text" : "quiet");
    pen.fillText(shortened(pen, name), 0, top + high / 2 - 1);
  });
  paintRuler(pen, height);
  paintOverview(pen, doubts);
  const mark = (span, ink, from, to, least) => {
    const lane = shown.indexOf(span.camera);
    if (lane >= 0) bar(pen, ink, sharedSpan(span), laneTop(lane) + high * from, high * (to - from), least);
  };
  for (const doubt of doubts) if (!doubt.open) mark(doubt, colour("closed"), 0.1, 0.5);
  for (const doubt of doubts) {
    pen.globalAlpha = 0.35 + 0.65 * doubt.weight;
    if (doubt.open) mark(doubt, colour("open"), 0.1, 0.5);
  }
  pen.globalAlpha = 1;
  // Where doubts overlap, notches tell them apart.
  for (const { camera, start, end } of doubts.filter((d) => scale.x(d.end) - scale.x(d.start) > NOTCHED)) {
    for (const at of [start, end]) mark({ camera, start: at, end: at }, colour("panel"), 0.1, 0.5, 1.5);
  }
  // Zones first: they last throughout, and would hide the rest.
  const spans = recording.edits.flatMap((edit) => edit.spans);
  for (const span of spans) if (span.mark === "zone") mark(span, colour("zone"), 0.6, 0.68);
  for (const span of spans) {
    if (span.mark !== "zone") mark(span, colour(INKS[span.mark] ?? span.mark), 0.54, 0.76);
  }
});

const showWhole = onChange(() => frame(0, Infinity));

const showDoubt = onChange((_id, reviewing) => {
  if (!state.doubt || !reviewing) return;
  const { start, end } = sharedSpan(state.doubt);
  const length = scale.end - scale.start;
  frame((start + end) / 2, Math.max(length > 300 ? 60 : length, (end - start) * 1.3));
});

const follow = onChange((time) => {
  if (!within(scale, time)) frame(time, scale.end - scale.start, state.playing ? 0.1 : 0.5);
});

function paintNow(pen, height) {
  const { span, loop, doubt, time } = state;
  const [shown, high] = [lanes(), laneHeight()];
  shown.forEach((camera, lane) => {
    const last = state.recording.cameras[camera].seconds;
    for (const { start, until } of watchedRuns(camera)) {
      const run = sharedSpan({ camera, start: Math.max(start, 0), end: Math.min(until, last) });
      bar(pen, colour("watched"), run, laneTop(lane + 1) - 4, 2, 1);
    }
  });
  if (loop) bar(pen, colour("quiet"), loop, LANES_TOP - 3, 2);
  if (doubt && mode() === "review" && shown.includes(doubt.camera)) {
    const top = laneTop(shown.indexOf(doubt.camera)) + high * 0.1;
    bar(pen, "#fff", sharedSpan(doubt), top - 1.5, high * 0.4 + 3);
    bar(pen, colour(doubt.open ? "open" : "closed"), sharedSpan(doubt), top, high * 0.4);
  }
  if (span) {
    bar(pen, `${colour("accent")}2e`, span, OVERVIEW + 4, height);
    for (const end of [span.start, span.end]) {
      bar(pen, colour("accent"), { start: end, end }, OVERVIEW + 4, height, 1.5);
    }
  }
  bar(pen, "#fff", { start: time, end: time }, OVERVIEW + 2, height, 2);
}

export function paintTimeline() {
  const { recording, doubt, focus } = state;
  const [height, reviewing] = [laneTop(lanes().length), mode() === "review"];
  canvas.style.height = `${height}px`;
  if (!canvas.clientWidth) return;
  scale.width = canvas.clientWidth;
  showWhole(recording.id, recording.stills && focus);
  showDoubt(doubt?.id, reviewing);
  follow(state.time);
  paintMarks(recording, reviewing, height, focus, scale.width, scale.start, scale.end);
  const pen = surface(canvas, scale.width, height);
  pen.drawImage(marks, 0, 0, scale.width, height);
  paintNow(pen, height);
}
