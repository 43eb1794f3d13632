// Lays out pictures of any aspect ratio (width / height), each under its caption, in CSS pixels.

export const CAPTION_HEIGHT = 24;
const GAP = 8;
const MIN_ENLARGEMENT = 1.35;

function fitTile(aspect, width, height) {
  const tileWidth = Math.max(1, Math.floor(Math.min(width, (height - CAPTION_HEIGHT) * aspect)));
  return { width: tileWidth, height: Math.round(tileWidth / aspect) + CAPTION_HEIGHT };
}

const pictureArea = ({ width, height }) => width * (height - CAPTION_HEIGHT);
const maxBy = (choices, score) => choices.reduce((a, b) => (score(b) > score(a) ? b : a));
const translateTiles = (tiles, x, y) => tiles.map((t) => ({ ...t, left: t.left + x, top: t.top + y }));

function bounds(tiles) {
  return {
    width: Math.max(...tiles.map((tile) => tile.left + tile.width)),
    height: Math.max(...tiles.map((tile) => tile.top + tile.height)),
  };
}

function centerTiles(tiles, width, height) {
  const used = bounds(tiles);
  return translateTiles(tiles, Math.floor((width - used.width) / 2), Math.floor((height - used.height) / 2));
}

/** All pictures in a row have the same height.
 * @param {number[]} aspects @param {number} columns @param {number} width @param {number} height @returns {Tile[]} */
function layOutRows(aspects, columns, width, height) {
  const rows = Math.ceil(aspects.length / columns);
  const lines = [];
  let top = 0;
  for (let row = 0; row < rows; row++) {
    const rowAspects = aspects.slice(row * columns, (row + 1) * columns);
    const total = rowAspects.reduce((a, b) => a + b);
    const room = width - GAP * (rowAspects.length - 1);
    const rowHeight = Math.min((height + GAP) / rows - GAP, room / total + CAPTION_HEIGHT);
    let left = 0;
    const line = rowAspects.map((aspect) => {
      const tile = { left, top, ...fitTile(aspect, Infinity, rowHeight) };
      left += tile.width + GAP;
      return tile;
    });
    lines.push(line);
    top += Math.floor(rowHeight) + GAP;
  }
  const widest = bounds(lines.flat()).width;
  return lines.flatMap((line) => translateTiles(line, Math.floor((widest - bounds(line).width) / 2), 0));
}

function packTiles(aspects, width, height) {
  const choices = aspects.map((_, n) => layOutRows(aspects, n + 1, width, height));
  return maxBy(choices, (tiles) => Math.min(...tiles.map(pictureArea)));
}

export const gridLayout = (aspects, width, height) => centerTiles(packTiles(aspects, width, height), width, height);

/** One large picture with thumbnails beside or below it. Null if the grid shows it nearly as large.
 * @param {number[]} aspects @param {number} focus @param {number} width @param {number} height @returns {Tile[] | null} */
export function focusLayout(aspects, focus, width, height) {
  const others = aspects.filter((_, n) => n !== focus);
  const beside = fitTile(aspects[focus], width * 0.78, height);
  const above = fitTile(aspects[focus], width, height * 0.76);
  const large = { left: 0, top: 0, ...maxBy([beside, above], pictureArea) };
  if (pictureArea(large) < MIN_ENLARGEMENT * pictureArea(gridLayout(aspects, width, height)[focus])) return null;
  const [x, y] = pictureArea(above) > pictureArea(beside) ? [0, large.height + GAP] : [large.width + GAP, 0];
  const rest = translateTiles(packTiles(others, width - x, y ? height - y : large.height), x, y);
  const tiles = rest.map((tile) => ({ ...tile, isThumbnail: true })).toSpliced(focus, 0, large);
  return centerTiles(tiles, width, height);
}
