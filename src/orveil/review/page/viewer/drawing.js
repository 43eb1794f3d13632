// Draws a frame, its covers, a doubt and the selection on a canvas.

import { themeColor } from "../core/dom.js";
import { boxCenter, boxCorners, boxSize, boxesOverlap } from "../core/geometry.js";
import { state } from "../core/state.js";

const SOURCE_COLORS = { blackout: "cut", outside: "cut", text: "object", screen: "object" };
const SUPERELLIPSE_EXPONENT = 2.4; // as in the released files
const UNIT_OVAL = Array.from({ length: 64 }, (_, n) =>
  [Math.cos, Math.sin].map((wave) => {
    const value = wave((n * Math.PI) / 32);
    return Math.sign(value) * Math.abs(value) ** (2 / SUPERELLIPSE_EXPONENT);
  }),
);

/** @param {Box} box @param {Cover["shape"]} [shape] */
function shapePath(box, shape) {
  const [[x, y], [width, height]] = [boxCenter(box), boxSize(box)];
  const path = new Path2D();
  if (shape !== "oval") path.rect(box[0], box[1], width, height);
  else for (const [u, v] of UNIT_OVAL) path.lineTo(x + (u * width) / 2, y + (v * height) / 2);
  path.closePath();
  return path;
}

/** Adds a dark edge, so that the line shows on white drapes. @param {Context} ctx @param {Path2D} path */
function strokeOutlined(ctx, path, color, width, dashes = []) {
  ctx.setLineDash(dashes);
  for (const [strokeStyle, lineWidth] of [["#0008", width + 2], [color, width]]) {
    Object.assign(ctx, { strokeStyle, lineWidth }).stroke(path);
  }
  ctx.setLineDash([]);
}

/** @param {Context} ctx @param {Viewport} viewport @param {ViewContent} content */
export function drawContent(ctx, viewport, { bitmap, covers, kept, cut }) {
  const whole = viewport.toCanvas([0, 0, viewport.camera.width, viewport.camera.height]);
  ctx.drawImage(bitmap, whole[0], whole[1], ...boxSize(whole));
  const shown = covers.map((cover) => ({ ...cover, path: shapePath(viewport.toCanvas(cover.box), cover.shape) }));
  // Fill the union once, or overlapping tints would hide the head.
  for (const [source, group] of Map.groupBy(shown, (cover) => cover.source)) {
    const union = new Path2D();
    for (const { path } of group) union.addPath(path);
    const color = themeColor(SOURCE_COLORS[source] ?? source);
    ctx.fillStyle = state.opaque ? state.recording.color : color;
    // A red tint would make the room look like the inside of the body.
    ctx.globalAlpha = state.opaque ? 1 : source === "outside" ? 0 : 0.18;
    ctx.fill(union);
    ctx.globalAlpha = 1;
    if (!state.opaque) for (const cover of group) drawCoverEdge(ctx, viewport, cover, group, color);
  }
  for (const { box } of state.opaque ? [] : kept) drawDashedBox(ctx, viewport, box, "removal");
  if (cut) drawCutHatching(ctx, viewport);
}

/** @param {Context} ctx @param {Viewport} viewport @param {Box} box @param {string} color */
export function drawDashedBox(ctx, viewport, box, color) {
  strokeOutlined(ctx, shapePath(viewport.toCanvas(box)), themeColor(color), 1.5, [6, 4]);
}

/** Draws the edge faintly inside other covers, so that the outline of their union stands out.
 * @param {Context} ctx @param {Viewport} viewport @param {CoverWithPath} cover
 * @param {CoverWithPath[]} others @param {string} color */
function drawCoverEdge(ctx, { width, height }, cover, others, color) {
  ctx.save();
  Object.assign(ctx, { strokeStyle: `${color}40`, lineWidth: 1 }).stroke(cover.path);
  for (const other of others.filter((one) => one !== cover && boxesOverlap(one.box, cover.box))) {
    const outside = shapePath([0, 0, width, height]);
    outside.addPath(other.path);
    ctx.clip(outside, "evenodd");
  }
  strokeOutlined(ctx, cover.path, color, cover.source === "outside" ? 8 : 1.5, cover.source === "doubtful" ? [5, 3] : []);
  ctx.restore();
}

/** @param {Context} ctx @param {Viewport} viewport */
function drawCutHatching(ctx, { width, height }) {
  ctx.fillStyle = state.opaque ? "#000" : "#0007";
  ctx.fillRect(0, 0, width, height);
  const hatching = new Path2D();
  for (let x = -height; x < width; x += 36) {
    hatching.moveTo(x, height);
    hatching.lineTo(x + height, 0);
  }
  Object.assign(ctx, { strokeStyle: `${themeColor("cut")}66`, lineWidth: 2 }).stroke(hatching);
}

/** Draws corner brackets outside the box, so that they hide nothing of a small head.
 * @param {Context} ctx @param {Viewport} viewport @param {Box} box @param {boolean} active */
export function drawDoubtBrackets(ctx, viewport, box, active, color = "open") {
  const [x1, y1, x2, y2] = viewport.toCanvas(box);
  const around = /** @type {Box} */ ([x1 - 5, y1 - 5, x2 + 5, y2 + 5]);
  const [center, arm] = [boxCenter(around), Math.min(18, Math.min(...boxSize(around)) / 3)];
  const path = new Path2D();
  for (const [x, y] of boxCorners(around)) {
    path.moveTo(x + Math.sign(center[0] - x) * arm, y);
    path.lineTo(x, y);
    path.lineTo(x, y + Math.sign(center[1] - y) * arm);
  }
  ctx.globalAlpha = active ? 1 : 0.55;
  strokeOutlined(ctx, path, themeColor(color), active ? 2.5 : 1.5);
  ctx.globalAlpha = 1;
}

/** @param {Context} ctx @param {Viewport} viewport @param {Box} box */
export function drawSelection(ctx, viewport, box, { handles = false, dashed = false }) {
  const shown = viewport.toCanvas(box);
  strokeOutlined(ctx, shapePath(shown), "#fff", 1.5, dashed ? [6, 4] : []);
  for (const [x, y] of handles ? boxCorners(shown) : []) {
    const handle = shapePath([x - 3, y - 3, x + 3, y + 3]);
    strokeOutlined(ctx, handle, "#fff", 1);
    Object.assign(ctx, { fillStyle: "#fff" }).fill(handle);
  }
}
