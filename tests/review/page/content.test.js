import assert from "node:assert/strict";
import { test } from "node:test";
import { openRecording } from "./helpers.js";
import { isHeard, outsideAt, outsideWithin, silenceEditAt } from "../../../src/orveil/review/page/core/content.js";
import { currentSound } from "../../../src/orveil/review/page/core/state.js";

test("only the blacked-out parts of a span need watching", () => {
  openRecording([{ outside: [[1, 2], [4, 6], [8, 9]] }]);
  const parts = [{ camera: 0, start: 1.5, end: 2 }, { camera: 0, start: 4, end: 5 }];
  assert.deepEqual(outsideWithin({ camera: 0, start: 1.5, end: 5 }), parts);
  assert.deepEqual(outsideAt({ camera: 0, time: 5 }), { camera: 0, start: 4, end: 6 });
  assert.equal(outsideAt({ camera: 0, time: 3 }), undefined);
});

test("the silence at the playhead is the latest of this camera, and never a blackout", () => {
  const edit = (id, mark, camera = 0) => ({ id, spans: [{ camera, mark, start: 1, end: 2 }] });
  openRecording([{}, {}], { edits: [edit(1, "silence"), edit(2, "silence"), edit(3, "blackout"), edit(4, "silence", 1)] });
  assert.equal(silenceEditAt({ camera: 0, time: 2 }).id, 2);
  assert.equal(silenceEditAt({ camera: 0, time: 3 }), undefined);
});

test("a voice is heard once its camera's sound has played through it", () => {
  openRecording([{}, {}]);
  const heard = (time, start, end, camera = 0) => isHeard({ camera: 0, time }, { camera, start, end });
  assert.deepEqual([heard(3, 2, 4), heard(3, 2, 3), heard(3, 3.5, 5), heard(3, 2, 4, 1)], [true, false, false, false]);
  assert.ok(heard(10.5, 9.5, 10), "it lies after the last frame");
  assert.ok(!isHeard({ camera: 0, time: 3 }, null));
});

test("a doubt about sound plays unasked, in its own camera and only in the player", () => {
  const state = openRecording([{ sound: true }, { sound: true }, { sound: false }]);
  const sound = (changes) => Object.assign(state, changes) && currentSound();
  assert.equal(sound({ part: { topic: "head", camera: 0 } }), null);
  assert.equal(sound({ part: { topic: "sound", camera: 0 } }), "released");
  assert.equal(sound({ focus: 1 }), null);
  assert.equal(sound({ listening: "source" }), "source");
  assert.equal(sound({ focus: 2 }), null);
  assert.equal(sound({ focus: 0, mode: "sample" }), null);
});
