import assert from "node:assert/strict";
import { test } from "node:test";
import { formatCount, formatDuration, formatRoughly, formatTime } from "../../../src/orveil/review/page/core/format.js";

test("a time shows hours only when it has some", () => {
  assert.equal(formatTime(65.5), "1:05.50");
  assert.equal(formatTime(3725, 0), "1:02:05");
});

test("rounding carries into the minutes, and leaves no negative zero", () => {
  assert.equal(formatTime(59.999), "1:00.00");
  assert.equal(formatTime(-0.001), "0:00.00");
  assert.equal(formatTime(-1.5), "−0:01.50");
});

test("a duration is less precise the longer it is", () => {
  const texts = [0, 0.25, 3.94, 90].map((end) => formatDuration({ start: 0, end }));
  assert.deepEqual(texts, ["one frame", "0.25 s", "3.9 s", "1:30"]);
});

test("an estimate is rounder the longer it is", () => {
  assert.deepEqual([0.2, 59.8, 3599, 5400, 45000].map(formatRoughly), ["1 s", "1 min", "1 h", "1 h 30 min", "13 h"]);
});

test("a count has separators and a plural", () => {
  assert.deepEqual([0, 1, 1200].map((n) => formatCount(n, "doubt")), ["0 doubts", "1 doubt", "1,200 doubts"]);
});
