// Boxes, points and the mapping from frame pixels to canvas pixels.

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
/** @param {Box} box @returns {Point} */
export const boxSize = ([x1, y1, x2, y2]) => [x2 - x1, y2 - y1];
/** @param {Box} box @returns {Point} */
export const boxCenter = ([x1, y1, x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];
/** @param {Box} box */
export const boxArea = (box) => boxSize(box)[0] * boxSize(box)[1];
/** @param {Box} box @param {Point} point */
export const containsPoint = ([x1, y1, x2, y2], [x, y]) => x1 <= x && x <= x2 && y1 <= y && y <= y2;
/** @param {Box} a @param {Box} b */
export const boxesOverlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
/** Clockwise from the top left. @param {Box} box @returns {Point[]} */
export const boxCorners = ([x1, y1, x2, y2]) => [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
/** @param {Box} box @param {number} x @param {number} y @returns {Box} */
export const translateBox = ([x1, y1, x2, y2], x, y) => [x1 + x, y1 + y, x2 + x, y2 + y];

/** @param {Point} point @param {Point} other @returns {Box} */
export function boxFromPoints([x1, y1], [x2, y2]) {
  return [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
}

/** The part of a frame that a canvas shows: `scale` canvas pixels per frame pixel, as near `center` as fits. */
export class Viewport {
  /** @param {Camera} camera @param {number} width @param {number} height @param {number} scale @param {Point} center */
  constructor(camera, width, height, scale, center) {
    const edge = (wanted, shown, whole) =>
      shown >= whole ? (whole - shown) / 2 : clamp(wanted - shown / 2, 0, whole - shown);
    this.camera = camera;
    this.width = width;
    this.height = height;
    this.scale = scale;
    this.left = edge(center[0], width / scale, camera.width);
    this.top = edge(center[1], height / scale, camera.height);
  }

  /** @param {Point} point @returns {Point} */
  toFrame([x, y]) {
    return [this.left + x / this.scale, this.top + y / this.scale];
  }

  /** @param {Box} box */
  toCanvas(box) {
    return /** @type {Box} */ (translateBox(box, -this.left, -this.top).map((value) => value * this.scale));
  }
}
