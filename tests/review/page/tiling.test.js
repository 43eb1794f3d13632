import assert from "node:assert/strict";
import { test } from "node:test";
import { boxesOverlap } from "../../../src/orveil/review/page/core/geometry.js";
import { CAPTION_HEIGHT, focusLayout, gridLayout } from "../../../src/orveil/review/page/viewer/tiling.js";

const WIDE = 16 / 9;

function assertFits(tiles, aspects, width, height) {
  assert.equal(tiles.length, aspects.length);
  const boxes = tiles.map((t) => [t.left, t.top, t.left + t.width, t.top + t.height]);
  boxes.forEach((box, n) => {
    assert.ok(box[0] >= 0 && box[1] >= 0 && box[2] <= width && box[3] <= height, `${box} is outside`);
    assert.ok(!boxes.slice(0, n).some((other) => boxesOverlap(box, other)), `${box} overlaps`);
    assert.ok(Math.abs(tiles[n].width / aspects[n] - (tiles[n].height - CAPTION_HEIGHT)) <= 0.5);
  });
}

test("tiles stay on the stage, do not overlap, and keep their aspect ratio", () => {
  for (let count = 1; count <= 9; count++) {
    const aspects = Array.from({ length: count }, (_, n) => [WIDE, 4 / 3, 9 / 16][n % 3]);
    for (const [width, height] of [[1280, 720], [600, 900]]) {
      assertFits(gridLayout(aspects, width, height), aspects, width, height);
    }
  }
});

test("four wide cameras form two rows of two", () => {
  const tiles = gridLayout(Array(4).fill(WIDE), 1280, 720);
  assert.equal(new Set(tiles.map((tile) => tile.left)).size, 2);
  assert.equal(new Set(tiles.map((tile) => tile.top)).size, 2);
});

test("the camera in focus is enlarged, and the others become thumbnails", () => {
  const aspects = Array(4).fill(WIDE);
  const tiles = focusLayout(aspects, 2, 1280, 720);
  assertFits(tiles, aspects, 1280, 720);
  assert.deepEqual(tiles.map((tile) => Boolean(tile.isThumbnail)), [true, true, false, true]);
  assert.ok(tiles[2].width > 1.5 * gridLayout(aspects, 1280, 720)[2].width);
});

test("there is no enlarged layout where it would gain little", () => {
  assert.equal(focusLayout([WIDE, WIDE], 0, 2000, 400), null);
});
