// Places for pictures of any shape, each under its caption. Shapes are width over height.

import { CAPTION } from "./view.js";

const GAP = 8;
const WORTH_MOVING = 1.35;

function fitted(shape, width, height) {
  const across = Math.max(1, Math.floor(Math.min(width, (height - CAPTION) * shape)));
  return { width: across, height: Math.round(across / shape) + CAPTION };
}

const pixels = ({ width, height }) => width * (height - CAPTION);
const bestOf = (choices, score) => choices.reduce((a, b) => (score(b) > score(a) ? b : a));
const shifted = (tiles, x, y) => tiles.map((t) => ({ ...t, left: t.left + x, top: t.top + y }));

function bounds(tiles) {
  return {
    width: Math.max(...tiles.map((tile) => tile.left + tile.width)),
    height: Math.max(...tiles.map((tile) => tile.top + tile.height)),
  };
}

function centred(tiles, width, height) {
  const used = bounds(tiles);
  return shifted(tiles, Math.floor((width - used.width) / 2), Math.floor((height - used.height) / 2));
}

/** The pictures of a row are equally high, so an upright one takes less of it. */
function inRows(shapes, columns, width, height) {
  const rows = Math.ceil(shapes.length / columns);
  const lines = [];
  let top = 0;
  for (let row = 0; row < rows; row++) {
    const these = shapes.slice(row * columns, (row + 1) * columns);
    const total = these.reduce((a, b) => a + b);
    const room = width - GAP * (these.length - 1);
    const high = Math.min((height + GAP) / rows - GAP, room / total + CAPTION);
    let left = 0;
    const line = these.map((shape) => {
      const tile = { left, top, ...fitted(shape, Infinity, high) };
      left += tile.width + GAP;
      return tile;
    });
    lines.push(line);
    top += Math.floor(high) + GAP;
  }
  const widest = bounds(lines.flat()).width;
  return lines.flatMap((line) => shifted(line, Math.floor((widest - bounds(line).width) / 2), 0));
}

function packed(shapes, width, height) {
  const choices = shapes.map((_, n) => inRows(shapes, n + 1, width, height));
  return bestOf(choices, (tiles) => Math.min(...tiles.map(pixels)));
}

export const grid = (shapes, width, height) => centred(packed(shapes, width, height), width, height);

/** One large picture, with the others beside it or below. Null if the grid has it nearly as large. */
export function enlarged(shapes, focus, width, height) {
  const others = shapes.filter((_, n) => n !== focus);
  const beside = fitted(shapes[focus], width * 0.78, height);
  const above = fitted(shapes[focus], width, height * 0.76);
  const large = { left: 0, top: 0, ...bestOf([beside, above], pixels) };
  if (pixels(large) < WORTH_MOVING * pixels(grid(shapes, width, height)[focus])) return null;
  const [x, y] = pixels(above) > pixels(beside) ? [0, large.height + GAP] : [large.width + GAP, 0];
  const rest = shifted(packed(others, width - x, y ? height - y : large.height), x, y);
  const tiles = rest.map((tile) => ({ ...tile, small: true })).toSpliced(focus, 0, large);
  return centred(tiles, width, height);
}
