import assert from "node:assert/strict";
import { test } from "node:test";
import { openRecording } from "./helpers.js";
import { changeSpeed, loopAround, seek, setSpanEnd, togglePlay } from "../../../src/orveil/review/page/playback/transport.js";

test("seeking stays inside the recording, and ends a loop by leaving it", () => {
  const state = openRecording();
  seek(3, { loop: { start: 2, end: 4 } });
  seek(4);
  assert.deepEqual(state.loop, { start: 2, end: 4 });
  seek(Infinity);
  assert.deepEqual([state.time, state.loop], [10, null]);
});

test("playing at the end starts over", () => {
  const state = openRecording();
  seek(10);
  togglePlay();
  assert.deepEqual([state.time, state.playing], [0, true]);
});

test("the speed stops at its highest step", () => {
  const state = openRecording();
  for (let n = 0; n < 5; n++) changeSpeed(1);
  assert.equal(state.speed, 8);
});

test("a doubt's loop has a margin, and is on the shared clock", () => {
  openRecording([{ offset: 2 }]);
  assert.deepEqual(loopAround({ camera: 0, start: 0.25, end: 3 }), { start: 2, end: 5.5 });
});

test("a span that would end before it starts collapses to the playhead", () => {
  const state = openRecording();
  for (const [time, side, start, end] of [[2, "start", 2, 2], [5, "end", 2, 5], [7, "start", 7, 7]]) {
    seek(time);
    setSpanEnd(side);
    assert.deepEqual(state.span, { start, end });
  }
});
