import assert from "node:assert/strict";
import { test } from "node:test";
import { assertClose, openRecording } from "./helpers.js";
import {
  inSpan, isInGap, recordingExtent, secondOf, toCameraTime, toSharedTime,
} from "../../../src/orveil/review/page/core/clock.js";

// Drops a second at 0.5 s, and drifts by half a second from 3 s to 3.5 s.
const DRIFTING = { offset: 2, slips: [[0.5, 0], [0.5, 1], [3, 1], [3.5, 1.5]] };

test("offset knots are interpolated, held at both ends, and inverted", () => {
  openRecording([DRIFTING]);
  for (const [cameraTime, sharedTime] of [[0, 2], [1, 4], [3.25, 6.5], [9, 12.5]]) {
    assertClose(toSharedTime(0, cameraTime), sharedTime);
    assertClose(toCameraTime(0, sharedTime), cameraTime);
  }
});

test("a time in a gap maps to the gap's start", () => {
  openRecording([DRIFTING]);
  assertClose(toCameraTime(0, 3), 0.5);
});

test("a jump in the offset is a gap, and drift is not", () => {
  openRecording([DRIFTING]);
  assert.deepEqual([2.4, 2.5, 2.6, 3.4, 3.5, 6.5].filter((time) => isInGap(0, time)), [2.6, 3.4]);
});

test("rounding errors do not move a time out of its second or span", () => {
  assert.equal(secondOf(2.9999999), 3);
  assert.equal(secondOf(2.99), 2);
  assert.ok(inSpan({ start: 0, end: 0.3 }, 0.1 + 0.2));
  assert.ok(!inSpan({ start: 0, end: 0.3 }, 0.301));
});

test("a recording extends over all cameras, but stills only over the one in focus", () => {
  const state = openRecording([{ offset: -1 }, { offset: 4 }]);
  assert.deepEqual(recordingExtent(), { start: -1, end: 14 });
  state.recording.stills = true;
  assert.deepEqual(recordingExtent(), { start: -1, end: 9 });
});
