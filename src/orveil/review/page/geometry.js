// Boxes are [x1, y1, x2, y2] and points are [x, y].

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const size = ([x1, y1, x2, y2]) => [x2 - x1, y2 - y1];
export const centre = ([x1, y1, x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];
export const area = (box) => size(box)[0] * size(box)[1];
export const holds = ([x1, y1, x2, y2], [x, y]) => x1 <= x && x <= x2 && y1 <= y && y <= y2;
export const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
export const corners = ([x1, y1, x2, y2]) => [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
export const moved = ([x1, y1, x2, y2], x, y) => [x1 + x, y1 + y, x2 + x, y2 + y];

export function between([x1, y1], [x2, y2]) {
  return [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
}

/** Which part of a frame a canvas shows: `scale` canvas pixels to one, as near `middle` as fits. */
export class Lens {
  constructor(camera, width, height, scale, middle) {
    const edge = (wanted, shown, whole) =>
      shown >= whole ? (whole - shown) / 2 : clamp(wanted - shown / 2, 0, whole - shown);
    Object.assign(this, { camera, width, height, scale });
    this.left = edge(middle[0], width / scale, camera.width);
    this.top = edge(middle[1], height / scale, camera.height);
  }

  toFrame([x, y]) {
    return [this.left + x / this.scale, this.top + y / this.scale];
  }

  toCanvas(box) {
    return moved(box, -this.left, -this.top).map((value) => value * this.scale);
  }
}
