import assert from "node:assert/strict";
import { test } from "node:test";
import { openRecording } from "./helpers.js";
import { adjacentDoubt, goToDoubtAfter } from "../../../src/orveil/review/page/actions/queue.js";

function openQueue() {
  const state = openRecording();
  const recording = state.recording.id;
  state.queue.doubts = [1, 2, 3].map((n) => ({ id: `${n}`, recording, camera: 0, start: n, end: n, time: n }));
  return [state, state.queue.doubts];
}

test("the queue starts at its first doubt, and wraps around", () => {
  const [state, doubts] = openQueue();
  assert.equal(adjacentDoubt(1), doubts[0]);
  state.doubt = doubts[0];
  assert.equal(adjacentDoubt(-1), doubts[2]);
  state.doubt = doubts[2];
  assert.equal(adjacentDoubt(1), doubts[0]);
});

test("closing a doubt goes to the one that followed it", async () => {
  const [state, doubts] = openQueue();
  state.queue.doubts = [doubts[0], doubts[2]];
  await goToDoubtAfter(doubts[1], doubts);
  assert.deepEqual([state.doubt, state.time, state.playing], [doubts[2], 3, true]);
});

test("closing the last doubt opens the Finish panel", async () => {
  const [state, doubts] = openQueue();
  state.queue.doubts = [];
  await goToDoubtAfter(doubts[0], doubts);
  assert.deepEqual([state.doubt, state.panel], [null, "finish"]);
});
