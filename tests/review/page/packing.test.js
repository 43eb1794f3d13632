import assert from "node:assert/strict";
import { test } from "node:test";
import { createDoubt } from "./helpers.js";
import { CAPTION_HEIGHT, GAP, neighbour, packSheet } from "../../../src/orveil/review/page/sheet/packing.js";

const withParts = (counts) => counts.map((count, n) => createDoubt(n, 0, Array(count).fill(0)));
const MIXED = Array.from({ length: 48 }, (_, n) => [1, 2, 1, 4, 1, 8, 3, 1][n % 8]);

for (const [width, height] of [[760, 420], [1256, 585], [1892, 925], [3400, 1200]]) {
  test(`on ${width} by ${height} every doubt is placed whole or kept, and none overlaps or overflows`, () => {
    const doubts = withParts(MIXED);
    const { tiles, upcoming, side, columns } = packSheet(doubts, width, height);
    const cells = tiles.flatMap(({ doubt, row, column }) => doubt.parts.map((_, n) => [row, column + n]));
    assert.equal(new Set(cells.map(String)).size, cells.length);
    assert.ok(cells.every(([row, column]) => column < columns && (row + 1) * (side + CAPTION_HEIGHT + GAP) - GAP <= height));
    assert.ok(columns * (side + GAP) - GAP <= width);
    assert.equal(new Set([...tiles.map(({ doubt }) => doubt), ...upcoming]).size, doubts.length);
    assert.equal(tiles[0].doubt, doubts[0]);
  });
}

test("a laptop's screen holds 24 single crops, and at least a dozen mixed doubts", () => {
  assert.equal(packSheet(withParts(Array(48).fill(1)), 1256, 585).tiles.length, 24);
  assert.ok(packSheet(withParts(MIXED), 1256, 585).tiles.length >= 12);
});

test("the cursor moves to the tile above or below, and stops at the edges", () => {
  const { tiles } = packSheet(withParts([4, 4, 2, 2, 4]), 1256, 585);
  assert.deepEqual([neighbour(tiles, 1, 0, 1), neighbour(tiles, 3, 0, -1), neighbour(tiles, 1, 1, 0)], [4, 0, 2]);
  assert.deepEqual([neighbour(tiles, 0, -1, 0), neighbour(tiles, 4, 0, 1)], [0, 4]);
});
