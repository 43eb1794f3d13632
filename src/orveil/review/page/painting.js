// Draws a picture with its covers and marks, through a lens.

import { colour } from "./dom.js";
import { centre, corners, overlap, size } from "./geometry.js";
import { opaque, state } from "./state.js";

const EXPONENT = 2.4; // as in the released files
const OVAL = Array.from({ length: 64 }, (_, n) =>
  [Math.cos, Math.sin].map((wave) => {
    const value = wave((n * Math.PI) / 32);
    return Math.sign(value) * Math.abs(value) ** (2 / EXPONENT);
  }),
);

function outline(box, shape) {
  const [[x, y], [width, height]] = [centre(box), size(box)];
  const path = new Path2D();
  if (shape !== "oval") path.rect(box[0], box[1], width, height);
  else for (const [u, v] of OVAL) path.lineTo(x + (u * width) / 2, y + (v * height) / 2);
  path.closePath();
  return path;
}

/** With a dark edge, so that it shows on white drapes too. */
function stroke(pen, path, ink, width, dashes = []) {
  pen.setLineDash(dashes);
  for (const [strokeStyle, lineWidth] of [["#0008", width + 2], [ink, width]]) {
    Object.assign(pen, { strokeStyle, lineWidth }).stroke(path);
  }
  pen.setLineDash([]);
}

export function paintShot(pen, lens, { bitmap, covers, cut }) {
  const whole = lens.toCanvas([0, 0, lens.camera.width, lens.camera.height]);
  pen.drawImage(bitmap, whole[0], whole[1], ...size(whole));
  const shown = covers.map((cover) => ({ ...cover, path: outline(lens.toCanvas(cover.box), cover.shape) }));
  // As one shape, or a head under several covers would be tinted out of sight.
  for (const [source, alike] of Map.groupBy(shown, (cover) => cover.source)) {
    const union = new Path2D();
    for (const { path } of alike) union.addPath(path);
    const ink = colour(source === "blackout" ? "cut" : source);
    Object.assign(pen, { fillStyle: opaque() ? state.recording.color : ink, globalAlpha: opaque() ? 1 : 0.18 });
    pen.fill(union);
    pen.globalAlpha = 1;
    if (!opaque()) for (const cover of alike) paintEdge(pen, lens, cover, alike, ink);
  }
  if (cut) paintCut(pen, lens);
}

/** Faint where it lies within another cover, so that what stands out is the edge of what is hidden. */
function paintEdge(pen, { width, height }, cover, others, ink) {
  pen.save();
  Object.assign(pen, { strokeStyle: `${ink}40`, lineWidth: 1 }).stroke(cover.path);
  for (const other of others.filter((one) => one !== cover && overlap(one.box, cover.box))) {
    const outside = outline([0, 0, width, height]);
    outside.addPath(other.path);
    pen.clip(outside, "evenodd");
  }
  stroke(pen, cover.path, ink, 1.5, cover.source === "doubtful" ? [5, 3] : []);
  pen.restore();
}

function paintCut(pen, { width, height }) {
  pen.fillStyle = opaque() ? "#000" : "#0007";
  pen.fillRect(0, 0, width, height);
  const hatching = new Path2D();
  for (let x = -height; x < width; x += 36) {
    hatching.moveTo(x, height);
    hatching.lineTo(x + height, 0);
  }
  Object.assign(pen, { strokeStyle: `${colour("cut")}66`, lineWidth: 2 }).stroke(hatching);
}

/** Corner brackets that stand off the box, so that they hide nothing of a small head. */
export function paintDoubt(pen, lens, box, now) {
  const [x1, y1, x2, y2] = lens.toCanvas(box);
  const around = [x1 - 5, y1 - 5, x2 + 5, y2 + 5];
  const [middle, arm] = [centre(around), Math.min(18, Math.min(...size(around)) / 3)];
  const path = new Path2D();
  for (const [x, y] of corners(around)) {
    path.moveTo(x + Math.sign(middle[0] - x) * arm, y);
    path.lineTo(x, y);
    path.lineTo(x, y + Math.sign(middle[1] - y) * arm);
  }
  pen.globalAlpha = now ? 1 : 0.55;
  stroke(pen, path, colour("open"), now ? 2.5 : 1.5);
  pen.globalAlpha = 1;
}

export function paintSelection(pen, lens, box, { handles = false, dashed = false }) {
  const shown = lens.toCanvas(box);
  stroke(pen, outline(shown), "#fff", 1.5, dashed ? [6, 4] : []);
  for (const [x, y] of handles ? corners(shown) : []) {
    const handle = outline([x - 3, y - 3, x + 3, y + 3]);
    stroke(pen, handle, "#fff", 1);
    Object.assign(pen, { fillStyle: "#fff" }).fill(handle);
  }
}
