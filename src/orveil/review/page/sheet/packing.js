// Packs doubts into a grid of square cells, one cell for each part, in CSS pixels.

export const MAX_TILES = 24;
export const [GAP, CAPTION_HEIGHT] = [8, 44];
const WANTED_TILES = 12; // crops shrink until this many fit
const MIN_SIDE = 88; // any smaller, and a face is hard to make out
const MIN_ROWS = 3; // unless the window is too low for them
const MIN_COLUMNS = 8; // the most parts that a doubt has

/** Each doubt goes into the first row that has room, so a later one may fill a gap.
 * @param {Doubt[]} doubts @param {number} rows @param {number} width @param {number} height @returns {SheetLayout} */
function packRows(doubts, rows, width, height) {
  const tallest = Math.max((height + GAP) / rows - GAP - CAPTION_HEIGHT, MIN_SIDE);
  const columns = Math.max(MIN_COLUMNS, Math.round((width + GAP) / (tallest + GAP)));
  const side = Math.floor(Math.min(tallest, (width + GAP) / columns - GAP));
  const [used, tiles, upcoming] = [Array(rows).fill(0), [], []];
  for (const doubt of doubts) {
    const row = tiles.length < MAX_TILES ? used.findIndex((cells) => cells + doubt.parts.length <= columns) : -1;
    if (row < 0) upcoming.push(doubt);
    else {
      tiles.push({ doubt, row, column: used[row] });
      used[row] += doubt.parts.length;
    }
  }
  return { side, columns, upcoming, tiles: tiles.sort((a, b) => a.row - b.row || a.column - b.column) };
}

/** Tiles are in reading order, and `upcoming` are the doubts that did not fit.
 * @param {Doubt[]} doubts @param {number} width @param {number} height */
export function packSheet(doubts, width, height) {
  const maxRows = Math.max(1, Math.floor((height + GAP) / (MIN_SIDE + CAPTION_HEIGHT + GAP)));
  let layout;
  for (let rows = Math.min(MIN_ROWS, maxRows); rows <= maxRows; rows++) {
    layout = packRows(doubts, rows, width, height);
    if (layout.tiles.length >= Math.min(doubts.length, WANTED_TILES)) break;
  }
  return layout;
}

/** The index of the tile `x` places on in reading order, or of the nearest one above or below.
 * @param {SheetTile[]} tiles @param {number} index @param {number} x @param {number} y */
export function neighbour(tiles, index, x, y) {
  if (x) return tiles[index + x] ? index + x : index;
  const { row, column } = tiles[index];
  const gap = (tile) => Math.max(tile.column - column, column - (tile.column + tile.doubt.parts.length - 1), 0);
  const beyond = tiles.filter((tile) => Math.sign(tile.row - row) === y);
  const [nearest] = beyond.sort((a, b) => y * (a.row - b.row) || gap(a) - gap(b));
  return nearest ? tiles.indexOf(nearest) : index;
}
