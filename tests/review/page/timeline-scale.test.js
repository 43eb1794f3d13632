import assert from "node:assert/strict";
import { test } from "node:test";
import { assertClose, openRecording } from "./helpers.js";
import {
  LABEL_WIDTH, laneCameras, scale, setVisibleRange, zoomTimeline,
} from "../../../src/orveil/review/page/timeline/scale.js";

function show(time, seconds) {
  openRecording([{ seconds: 100 }]);
  scale.width = LABEL_WIDTH + 1000;
  setVisibleRange(time, seconds);
  return [scale.start, scale.end];
}

test("the visible range fills the width to the right of the labels", () => {
  assert.deepEqual(show(50, 20), [40, 60]);
  assert.deepEqual([scale.x(40), scale.x(60)], [LABEL_WIDTH, scale.width]);
  assertClose(scale.time(scale.x(47.3)), 47.3);
});

test("the visible range stays inside the recording, and lasts at least a second", () => {
  assert.deepEqual(show(99, 20), [80, 100]);
  assert.deepEqual(show(0, Infinity), [0, 100]);
  assert.deepEqual(show(50, 0.01), [49.5, 50.5]);
});

test("zooming keeps the time under the pointer in place", () => {
  show(50, 20);
  const x = scale.x(45);
  zoomTimeline(2, 45);
  assertClose(scale.end - scale.start, 10);
  assertClose(scale.x(45), x);
});

test("each camera has a lane, up to nine cameras", () => {
  openRecording(Array(9).fill({}));
  assert.equal(laneCameras().length, 9);
  openRecording(Array(10).fill({})).focus = 7;
  assert.deepEqual(laneCameras(), [7]);
});
