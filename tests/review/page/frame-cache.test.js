import assert from "node:assert/strict";
import { test } from "node:test";
import { stubFetch } from "./helpers.js";
import { FrameCache } from "../../../src/orveil/review/page/playback/frame-cache.js";

const segment = (camera, second, fields) => ({ recording: 0, camera, second, ...fields });

function setUp() {
  const options = { endpoint: ({ second }) => second, maxConcurrent: 2, budget: 2, sizeOf: () => 1, onLoad() {} };
  const [cache, calls] = [new FrameCache(options), stubFetch()];
  const fill = (request) => {
    cache.load([request]);
    return calls.at(-1).reply({ frames: [request.second] });
  };
  return { cache, calls, fill };
}

test("a segment is fetched again only for a greater width", async () => {
  const { cache, calls, fill } = setUp();
  await fill(segment(0, 7, { width: 640 }));
  assert.deepEqual(cache.frames(segment(0, 7)), [7]);
  cache.load([segment(0, 7, { width: 640 }), segment(0, 7, { width: 320 })]);
  assert.equal(calls.length, 1);
  cache.load([segment(0, 7, { width: 960 })]);
  assert.equal(calls.length, 2);
});

test("requests are limited to one per camera, and in total", () => {
  const { cache, calls } = setUp();
  cache.load([segment(0, 0), segment(0, 1), segment(1, 0), segment(2, 0)]);
  assert.deepEqual(calls.map(({ path }) => path), ["/api/recordings/0/cameras/0/0", "/api/recordings/0/cameras/1/0"]);
});

test("prefetching waits for the urgent segments", async () => {
  const { cache, calls } = setUp();
  const requests = [segment(0, 0, { urgent: true }), segment(1, 1)];
  cache.load(requests);
  assert.equal(calls.length, 1);
  await calls[0].reply({ frames: [] });
  cache.load(requests);
  assert.equal(calls.length, 2);
});

test("the least recently requested segment is evicted", async () => {
  const { cache, fill } = setUp();
  for (const second of [0, 1, 0, 2]) await fill(segment(0, second));
  cache.load([]);
  assert.deepEqual([0, 1, 2].map((second) => cache.frames(segment(0, second))), [[0], undefined, [2]]);
});

test("a response to a request from before clearing is discarded", async () => {
  const { cache, calls } = setUp();
  cache.load([segment(0, 0)]);
  cache.clear();
  await calls[0].reply({ frames: ["stale"] });
  assert.equal(cache.frames(segment(0, 0)), undefined);
});

test("a failure keeps the server's reason, and is retried after a pause", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const { cache, calls } = setUp();
  cache.load([segment(0, 0)]);
  await calls[0].reply({ error: "The file is damaged." }, 400);
  assert.equal(cache.failure(segment(0, 0)), "The file is damaged.");
  cache.load([segment(0, 0)]);
  assert.equal(calls.length, 1);
  t.mock.timers.tick(4000);
  cache.load([segment(0, 0)]);
  assert.equal(calls.length, 2);
});
