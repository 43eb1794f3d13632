// Draws the timeline. There can be thousands of doubts and edits, so they are cached in a static layer.

import { inSpan, toSharedSpan, toSharedTime } from "../core/clock.js";
import { byId, onChange, prepareCanvas, themeColor } from "../core/dom.js";
import { formatTime } from "../core/format.js";
import { state } from "../core/state.js";
import { watchedRuns } from "../playback/watched.js";
import { LABEL_WIDTH, LANES_TOP, OVERVIEW_HEIGHT, fullRange, laneCameras, laneHeight, scale, setVisibleRange } from "./scale.js";

const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
const MIN_NOTCHED_WIDTH = 12; // pixels
const CORRECTION_COLORS = { clear: "removal", keep: "removal", "not-a-head": "removal", inside: "removal", blackout: "cut" };
const canvas = byId("timeline");
const staticLayer = document.createElement("canvas");

const laneTop = (lane) => LANES_TOP + lane * laneHeight();

/** @param {Context} ctx @param {string} color @param {Span} span @param {number} top @param {number} height */
function drawBar(ctx, color, { start, end }, top, height, minWidth = 3) {
  if (end < scale.start || start > scale.end) return;
  const [left, right] = [Math.max(scale.x(start), LABEL_WIDTH), Math.min(scale.x(end), scale.width)];
  ctx.fillStyle = color;
  ctx.fillRect(Math.min(left, scale.width - minWidth), top, Math.max(right - left, minWidth), height);
}

/** @param {Context} ctx @param {number} height */
function drawRuler(ctx, height) {
  const step = TICK_SECONDS.find((tick) => scale.x(scale.start + tick) - LABEL_WIDTH >= 70) ?? TICK_SECONDS.at(-1);
  for (let n = Math.ceil(scale.start / step); n * step <= scale.end; n++) {
    const [x, label] = [Math.round(scale.x(n * step)), formatTime(n * step, step < 1 ? 1 : 0)];
    ctx.fillStyle = themeColor("line");
    ctx.fillRect(x, OVERVIEW_HEIGHT + 7, 1, height);
    ctx.fillStyle = themeColor("quiet");
    if (x + 5 + ctx.measureText(label).width < scale.width) ctx.fillText(label, x + 5, OVERVIEW_HEIGHT + 13);
  }
}

/** Draws the whole recording as a thin strip when zoomed in. @param {Context} ctx @param {(Part & {open: boolean})[]} parts */
function drawOverview(ctx, parts) {
  const { start, end } = fullRange();
  if (scale.end - scale.start > end - start - 0.01) return;
  const x = (time) => LABEL_WIDTH + ((time - start) / (end - start)) * (scale.width - LABEL_WIDTH);
  ctx.fillStyle = themeColor("ground");
  ctx.fillRect(LABEL_WIDTH, 0, scale.width, OVERVIEW_HEIGHT);
  ctx.fillStyle = `${themeColor("open")}66`;
  const columns = parts.filter(({ open }) => open).map((d) => Math.round(x(toSharedTime(d.camera, d.time))));
  for (const column of new Set(columns)) ctx.fillRect(column, 2, 1, OVERVIEW_HEIGHT - 4);
  Object.assign(ctx, { strokeStyle: themeColor("text"), lineWidth: 2 });
  ctx.strokeRect(x(scale.start), 1, Math.max(x(scale.end) - x(scale.start), 3), OVERVIEW_HEIGHT - 2);
}

function truncateLabel(ctx, name) {
  const letters = [...name];
  if (ctx.measureText(name).width <= LABEL_WIDTH - 8) return name;
  // Cameras tend to differ at the end of their names.
  while (ctx.measureText(`…${letters.join("")}`).width > LABEL_WIDTH - 8) letters.shift();
  return `…${letters.join("")}`;
}

const drawStaticLayer = onChange((recording, reviewing, height) => {
  const ctx = prepareCanvas(staticLayer, scale.width, height);
  const [shown, lanePixels] = [laneCameras(), laneHeight()];
  const doubts = reviewing ? recording.doubts : [];
  const parts = doubts.flatMap((doubt) => doubt.parts.map((part) => ({ ...part, open: doubt.open, weight: doubt.weight })));
  Object.assign(ctx, { font: `11px ${getComputedStyle(canvas).fontFamily}`, textBaseline: "middle" });
  shown.forEach((camera, lane) => {
    const { name, seconds } = recording.cameras[camera];
    const [top, inFocus] = [laneTop(lane), camera === state.focus];
    const extent = toSharedSpan({ camera, start: 0, end: seconds || 1 });
    drawBar(ctx, themeColor(inFocus ? "raised" : "ground"), extent, top, lanePixels - 2);
    ctx.fillStyle = themeColor(inFocus ? "text" : "quiet");
    ctx.fillText(truncateLabel(ctx, name), 0, top + lanePixels / 2 - 1);
  });
  drawRuler(ctx, height);
  drawOverview(ctx, parts);
  const drawInLane = (span, color, from, to, minWidth) => {
    const lane = shown.indexOf(span.camera);
    if (lane >= 0) drawBar(ctx, color, toSharedSpan(span), laneTop(lane) + lanePixels * from, lanePixels * (to - from), minWidth);
  };
  for (const camera of shown) {
    const { outside, silences } = recording.cameras[camera];
    for (const [start, end] of outside) drawInLane({ camera, start, end }, themeColor("outside"), 0, 1 - 2 / lanePixels);
    for (const [start, end] of silences) drawInLane({ camera, start, end }, themeColor("silenced"), 0.54, 0.76, 1);
  }
  for (const part of parts) if (!part.open) drawInLane(part, themeColor("closed"), 0.1, 0.5);
  for (const part of parts) {
    ctx.globalAlpha = 0.35 + 0.65 * Math.min(part.weight, 1);
    if (part.open) drawInLane(part, themeColor("open"), 0.1, 0.5);
  }
  ctx.globalAlpha = 1;
  // Where doubts overlap, notches tell them apart.
  for (const { camera, start, end } of parts.filter((d) => scale.x(d.end) - scale.x(d.start) > MIN_NOTCHED_WIDTH)) {
    for (const at of [start, end]) drawInLane({ camera, start: at, end: at }, themeColor("panel"), 0.1, 0.5, 1.5);
  }
  // Zones first: they last throughout, and would hide the rest.
  const spans = recording.edits.flatMap((edit) => edit.spans);
  const colorOf = ({ mark }) => themeColor(CORRECTION_COLORS[mark] ?? mark);
  const isZone = ({ mark }) => ["zone", "keep"].includes(mark);
  for (const span of spans) if (isZone(span)) drawInLane(span, colorOf(span), 0.6, 0.68);
  for (const span of spans) if (!isZone(span)) drawInLane(span, colorOf(span), 0.54, 0.76);
});

const showFullRange = onChange(() => setVisibleRange(0, Infinity));

const scrollToPart = onChange((part, reviewing) => {
  if (!part || !reviewing) return;
  const { start, end } = toSharedSpan(part);
  const length = scale.end - scale.start;
  setVisibleRange((start + end) / 2, Math.max(length > 300 ? 60 : length, (end - start) * 1.3));
});

const followPlayhead = onChange((time) => {
  if (!inSpan(scale, time)) setVisibleRange(time, scale.end - scale.start, state.playing ? 0.1 : 0.5);
});

/** @param {Context} ctx @param {number} height */
function drawDynamicLayer(ctx, height) {
  const { span, loop, doubt, time } = state;
  const [shown, lanePixels] = [laneCameras(), laneHeight()];
  shown.forEach((camera, lane) => {
    const last = state.recording.cameras[camera].seconds;
    for (const { start, until } of watchedRuns(camera)) {
      const run = toSharedSpan({ camera, start: Math.max(start, 0), end: Math.min(until, last) });
      drawBar(ctx, themeColor("watched"), run, laneTop(lane + 1) - 4, 2, 1);
    }
  });
  if (loop) drawBar(ctx, themeColor("quiet"), loop, LANES_TOP - 3, 2);
  for (const part of doubt && state.mode === "review" ? doubt.parts : []) {
    if (!shown.includes(part.camera)) continue;
    const top = laneTop(shown.indexOf(part.camera)) + lanePixels * 0.1;
    drawBar(ctx, "#fff", toSharedSpan(part), top - 1.5, lanePixels * 0.4 + 3);
    drawBar(ctx, themeColor(doubt.open ? "open" : "closed"), toSharedSpan(part), top, lanePixels * 0.4);
  }
  if (span) {
    drawBar(ctx, `${themeColor("accent")}2e`, span, OVERVIEW_HEIGHT + 4, height);
    for (const end of [span.start, span.end]) {
      drawBar(ctx, themeColor("accent"), { start: end, end }, OVERVIEW_HEIGHT + 4, height, 1.5);
    }
  }
  drawBar(ctx, "#fff", { start: time, end: time }, OVERVIEW_HEIGHT + 2, height, 2);
}

export function drawTimeline() {
  const { recording, part, focus } = state;
  const [height, reviewing] = [laneTop(laneCameras().length), state.mode === "review"];
  canvas.style.height = `${height}px`;
  if (!canvas.clientWidth) return;
  scale.width = canvas.clientWidth;
  showFullRange(recording.id, recording.stills && focus);
  scrollToPart(part, reviewing);
  followPlayhead(state.time);
  drawStaticLayer(recording, reviewing, height, focus, scale.width, scale.start, scale.end);
  const ctx = prepareCanvas(canvas, scale.width, height);
  ctx.drawImage(staticLayer, 0, 0, scale.width, height);
  drawDynamicLayer(ctx, height);
}
