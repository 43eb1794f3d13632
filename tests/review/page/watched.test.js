import assert from "node:assert/strict";
import { test } from "node:test";
import { openRecording } from "./helpers.js";
import { isSpanWatched, markWatched, watchedRuns } from "../../../src/orveil/review/page/playback/watched.js";

function watch(...frames) {
  for (const frame of frames) markWatched(0, { frame, time: frame / 10, until: (frame + 1) / 10 });
}

test("a span is watched only once its last frame is", () => {
  openRecording();
  watch(2, 3, 4);
  assert.ok(isSpanWatched(0, 0.2, 0.4));
  assert.ok(!isSpanWatched(0, 0.2, 0.5));
  assert.ok(!isSpanWatched(0, 0.1, 0.4));
});

test("a skipped frame splits a run until it is watched", () => {
  openRecording();
  watch(2, 3, 5, 6);
  assert.ok(!isSpanWatched(0, 0.2, 0.6));
  watch(4);
  assert.deepEqual(watchedRuns(0), [{ first: 2, last: 6, start: 0.2, until: 0.7 }]);
});

test("the first frame also counts for the time before the camera started", () => {
  openRecording();
  watch(0, 1);
  assert.ok(isSpanWatched(0, -5, 0.1));
});

test("watching counts for one camera of one recording", () => {
  openRecording([{}, {}]);
  watch(1, 2);
  assert.ok(!isSpanWatched(1, 0.1, 0.2));
  openRecording();
  assert.ok(!isSpanWatched(0, 0.1, 0.2));
});
