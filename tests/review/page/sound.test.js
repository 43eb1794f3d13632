import assert from "node:assert/strict";
import { test } from "node:test";
import { assertClose, openRecording } from "./helpers.js";
import { followSound, heardSpan, invalidateSound, keepSoundInStep } from "../../../src/orveil/review/page/playback/sound.js";

const LEAD = 0.03;
let [now, played] = [0, []];

Object.defineProperty(globalThis, "navigator", { value: { userActivation: { hasBeenActive: true } } });
globalThis.fetch = async (path) => ({ ok: true, status: 200, arrayBuffer: async () => path.split("?")[1] });
globalThis.AudioContext = class {
  state = "running";
  get currentTime() {
    return now;
  }
  decodeAudioData = async (clip) => clip;
  createBufferSource() {
    const node = { connect() {}, stop: () => (node.stopped = true) };
    node.start = (when, offset, seconds) => played.push(Object.assign(node, { when, offset, seconds }));
    return node;
  }
};

/** Plays a camera that starts at 2 s on the shared clock, once its clips have loaded. */
async function play(changes) {
  const state = Object.assign(openRecording([{ sound: true, offset: 2 }]), { listening: "released", playing: true, ...changes });
  [now, played] = [0, []];
  for (let n = 0; n < 4; n++) await new Promise(setImmediate, keepSoundInStep(true));
  return state;
}

test("clips follow each other without a gap, and the playhead follows the sound", async () => {
  const state = await play({ time: 6 });
  const [first, second] = played;
  assert.deepEqual([first.buffer, first.offset, first.seconds], ["start=0&end=5&source=false", 4, 1]);
  assert.deepEqual([second.buffer, second.offset], ["start=5&end=10&source=false", 0]);
  assertClose(second.when, first.when + 1);
  now = LEAD + 0.25;
  assert.ok(followSound());
  assertClose(state.time, 6.25);
  assertClose(heardSpan().end, 4.25);
});

test("a loop plays just its span", async () => {
  await play({ time: 3, loop: { start: 3, end: 4.5 }, listening: "source" });
  assert.deepEqual(played.map((node) => [node.buffer, node.offset, node.seconds]), [["start=0&end=5&source=true", 1, 1.5]]);
});

test("a seek, a pause, another speed or an edit stops it", async () => {
  for (const change of [{ time: 2.5 }, { playing: false }, { speed: 2 }, invalidateSound]) {
    const state = await play({ time: 3 });
    Object.assign(state, typeof change === "function" ? change() : change);
    keepSoundInStep(false);
    assert.ok(played[0].stopped && !heardSpan());
  }
});

test("it goes back to pictures that have fallen behind, so that nothing is missed", async () => {
  const state = await play({ time: 3 });
  now = 2;
  followSound();
  keepSoundInStep(true);
  assert.deepEqual([state.time, played[0].stopped, played.at(-1).offset], [3, true, 1]);
});

test("before the camera starts, the clock does not wait for sound", async () => {
  await play({ time: 1 });
  assert.deepEqual([followSound(), played], [false, []]);
});
