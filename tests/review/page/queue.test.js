import assert from "node:assert/strict";
import { test } from "node:test";
import { createDoubt, openRecording, stubFetch } from "./helpers.js";
import { acceptDoubt } from "../../../src/orveil/review/page/actions/closing.js";
import { doubtsAfter, doubtsFromCurrent, goToDoubt, goToFirstFree } from "../../../src/orveil/review/page/actions/queue.js";
import { doubtRef, partKey } from "../../../src/orveil/review/page/core/doubts.js";

const settle = () => new Promise(setImmediate);

function openQueue() {
  const state = openRecording([{}, {}]);
  state.queue.doubts = [1, 2, 3].map((n) => createDoubt(n, state.recording.id, [0, 1]));
  return [state, state.queue.doubts];
}

/** Answers one claim after the other. */
async function answerClaims(calls, ...refusals) {
  for (const refused of refusals) {
    await settle();
    await calls.at(-1).reply({ refused: refused.map(doubtRef) });
  }
}

test("the queue starts at its first doubt, and wraps around", () => {
  const [state, doubts] = openQueue();
  assert.equal(doubtsFromCurrent(1)[0], doubts[0]);
  state.doubt = doubts[0];
  assert.equal(doubtsFromCurrent(-1)[0], doubts[2]);
  state.doubt = doubts[2];
  assert.equal(doubtsFromCurrent(1)[0], doubts[0]);
});

test("a closed doubt is followed by the one that came after it", () => {
  const [state, doubts] = openQueue();
  state.queue.doubts = [doubts[0], doubts[2]];
  assert.deepEqual(doubtsAfter(doubts[1], doubts), [doubts[2], doubts[0]]);
});

test("a doubt that another tab holds is never shown", async () => {
  const [[state, doubts], calls] = [openQueue(), stubFetch()];
  await Promise.all([goToDoubt(doubts[0]), answerClaims(calls, [doubts[0]], [])]);
  assert.deepEqual([state.doubt, state.time, state.playing], [doubts[1], 2, true]);
  assert.deepEqual(state.queue.doubts, doubts.slice(1));
  assert.match(state.message.text, /Another reviewer/);
});

test("no doubt is in hand when other tabs hold them all", async () => {
  const [[state, doubts], calls] = [openQueue(), stubFetch()];
  const [found] = await Promise.all([goToFirstFree(doubts), answerClaims(calls, ...doubts.map((doubt) => [doubt]))]);
  assert.deepEqual([found, state.doubt], [false, null]);
});

test("accepting first shows a part that has not been seen, and saves nothing", () => {
  const [[state, [doubt]], calls] = [openQueue(), stubFetch()];
  Object.assign(state, { doubt, part: doubt.parts[0], seenParts: [partKey(doubt.parts[0])] });
  acceptDoubt();
  assert.deepEqual([state.part, state.focus, state.leavingDoubt, calls], [doubt.parts[1], 1, false, []]);
});

test("requests name the reviewer, and a duplicated tab has a session of its own", async () => {
  const [[, doubts], calls] = [openQueue(), stubFetch()];
  await Promise.all([goToFirstFree(doubts), answerClaims(calls, [])]);
  assert.equal(calls[0].options.headers["X-Reviewer"], "Zo%C3%AB");
  assert.match(calls[0].options.headers["X-Session"], /^[\da-f-]{36}$/);
});
