import assert from "node:assert/strict";
import { test } from "node:test";
import { openRecording } from "./helpers.js";
import { runOnce } from "../../../src/orveil/review/page/actions/once.js";
import { saveEdit, undoStack } from "../../../src/orveil/review/page/actions/saving.js";
import { undo } from "../../../src/orveil/review/page/actions/undo.js";

/** A server that answers each post with `answer(path)`, a body and a status. Returns the posts. */
function serve(state, answer) {
  const posts = [];
  undoStack.length = 0;
  globalThis.fetch = async (path, { method, body }) => {
    if (method) posts.push([path, JSON.parse(body)]);
    const [json, status] = method ? answer(path) : [path === "/api/queue" ? state.queue : state.recording, 200];
    return Response.json(json, { status });
  };
  return posts;
}

const open = () => openRecording([{}], { doubts: [] });
const EDITS = [{ recording: 4, id: 7 }, { recording: 5, id: 2 }];
const SAVED = { edit: { summary: "Not a head" }, edits: EDITS };

test("one undo takes back an action in every recording that it changed", async () => {
  const posts = serve(open(), () => [SAVED, 200]);
  await saveEdit({ do: "not-a-head", room: true });
  await undo();
  assert.deepEqual(posts.slice(1), [["/api/recordings/4/undo", { edit: 7 }], ["/api/recordings/5/undo", { edit: 2 }]]);
  assert.deepEqual(undoStack, []);
});

test("an undo that one recording refuses says how far it got", async () => {
  serve(open(), (path) => (path.endsWith("4/undo") ? [{ error: "Not your last edit." }, 400] : [SAVED, 200]));
  await saveEdit({ do: "not-a-head", room: true });
  await assert.rejects(undo(), /Undone in only 1 of 2 recordings. Not your last edit/);
});

test("a reported face is not offered for undo", async () => {
  serve(open(), () => [SAVED, 200]);
  await saveEdit({ do: "sample", missed: true });
  assert.deepEqual(undoStack, []);
});

test("a failure of the server leaves a change unsaved, and a refusal does not", async () => {
  for (const [status, unsaved] of [[500, true], [400, false]]) {
    const state = open();
    serve(state, () => [{ error: "No." }, status]);
    await assert.rejects(saveEdit({ do: "cut" }), /No\./);
    assert.equal(state.unsaved, unsaved);
  }
});

test("a second press counts only once the double press is over", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  let runs = 0;
  const press = () => runOnce("cut", () => runs++);
  await press();
  await press();
  assert.equal(runs, 1);
  t.mock.timers.tick(1000);
  await new Promise(setImmediate);
  await press();
  assert.equal(runs, 2);
});
