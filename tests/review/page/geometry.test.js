import assert from "node:assert/strict";
import { test } from "node:test";
import * as geometry from "../../../src/orveil/review/page/core/geometry.js";

const BOX = [10, 20, 40, 60];
const CAMERA = { width: 640, height: 480 };

test("a box has a size, center, area and clockwise corners", () => {
  assert.deepEqual(geometry.boxSize(BOX), [30, 40]);
  assert.deepEqual(geometry.boxCenter(BOX), [25, 40]);
  assert.equal(geometry.boxArea(BOX), 1200);
  assert.deepEqual(geometry.boxCorners(BOX), [[10, 20], [40, 20], [40, 60], [10, 60]]);
});

test("a drag in any direction gives the same box", () => {
  assert.deepEqual(geometry.boxFromPoints([40, 20], [10, 60]), BOX);
  assert.deepEqual(geometry.boxFromPoints([10, 60], [40, 20]), BOX);
});

test("a box contains its edge, but does not overlap a box that only touches it", () => {
  assert.ok(geometry.containsPoint(BOX, [40, 60]));
  assert.ok(!geometry.containsPoint(BOX, [41, 60]));
  assert.ok(geometry.boxesOverlap(BOX, geometry.translateBox(BOX, 29, 0)));
  assert.ok(!geometry.boxesOverlap(BOX, geometry.translateBox(BOX, 30, 0)));
});

test("a viewport maps between frame and canvas around its center", () => {
  const viewport = new geometry.Viewport(CAMERA, 200, 100, 2, [300, 200]);
  assert.deepEqual(viewport.toFrame([100, 50]), [300, 200]);
  assert.deepEqual(viewport.toCanvas([250, 175, 350, 225]), [0, 0, 200, 100]);
});

test("a viewport stops at the frame's edge", () => {
  const viewport = new geometry.Viewport(CAMERA, 200, 100, 2, [0, 9999]);
  assert.deepEqual(viewport.toFrame([0, 100]), [0, 480]);
});

test("a frame smaller than the canvas is centered", () => {
  const viewport = new geometry.Viewport(CAMERA, 400, 300, 0.5, [0, 0]);
  assert.deepEqual(viewport.toCanvas([0, 0, 640, 480]), [40, 30, 360, 270]);
});
