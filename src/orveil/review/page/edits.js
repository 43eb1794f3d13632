// The reviewer's corrections, as requests to the server.

import { own, shared, within } from "./clock.js";
import { byId } from "./dom.js";
import { goPast, goTo, goToFirstHere, isSame } from "./queue.js";
import { openRecording } from "./recordings.js";
import { save, send, trail } from "./saving.js";
import { Refusal, mode, say, state, update } from "./state.js";
import { isFixed } from "./view.js";
import { allWatched } from "./watched.js";

export const NO_SPAN = "Select a span first: press I and O, or drag along the timeline.";

/** The selected span in a camera's own seconds, or {} if there is none. */
function spanOf(camera) {
  if (state.recording.stills) return { start: 0, end: 0 };
  if (!state.span) return {};
  return { start: own(camera, state.span.start), end: own(camera, state.span.end) };
}

const inSpan = ({ camera, time }) =>
  within(state.span, shared(camera, time)) || within(state.span, state.time);

/** The same, for an edit that starts from one frame. That frame may have begun before the span. */
function spanAround({ camera, time }) {
  if (!state.span) return spanOf(camera);
  if (!inSpan({ camera, time })) {
    throw new Refusal("This frame is outside the selected span. Go into the span, or drop it with Esc.");
  }
  const { start, end } = spanOf(camera);
  return { start: Math.min(start, time), end: Math.max(end, time) };
}

export function draw(at, box) {
  // A forgotten span elsewhere should not cost the reviewer the box.
  const span = state.span && inSpan(at) ? spanAround(at) : {};
  return save({ do: "draw", ...at, box, ...span }, "Tracking the box…");
}

export function adjust(cover, box) {
  const { camera, time } = cover;
  return save({ do: "adjust", camera, time, cover: cover.box, box, ...spanAround(cover) });
}

export const revoke = (edit) => save({ do: "revoke", edit });

export function remove(cover) {
  if (isFixed(cover)) return revoke(cover.edit);
  const { camera, time } = cover;
  return save({ do: "delete", camera, time, cover: cover.box, ...spanAround(cover) });
}

/** Null if the reviewer gives up. */
function askLabel() {
  const dialog = byId("label");
  const form = dialog.querySelector("form");
  form.reset();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((answer) => {
    dialog.onclose = () => answer(dialog.returnValue ? form.elements.label.value.trim() : null);
  });
}

export async function addZone(camera, box) {
  const label = await askLabel();
  if (label !== null) await save({ do: "zone", camera, box, ...(label && { label }), ...spanOf(camera) });
}

export async function finishZones() {
  await save({ do: "zones-checked" });
  update({ enlarged: true, cover: null, message: null });
  await (state.doubt ? goTo(state.doubt) : goToFirstHere());
}

export function blackOut(everywhere) {
  return save({ do: "blackout", camera: state.focus, ...spanOf(state.focus), everywhere });
}

export const cut = () => save({ do: "cut", camera: state.focus, ...spanOf(state.focus) });

export async function coverBody(at) {
  const everywhere = await save({ do: "body", ...at, ...spanAround(at) }, "Following the person…");
  if (everywhere) update({ tool: "box" });
}

export async function leaveClear(at) {
  const { start, end } = spanAround(at);
  if (start === undefined) throw new Refusal(`A person is left clear only within a span. ${NO_SPAN}`);
  if (!allWatched(at.camera, start, end)) {
    throw new Refusal(
      "Identities can swap, so first watch every frame of the span in this camera, " +
        "with see-through covers and at no more than 1×. Press L to play it.",
    );
  }
  await save({ do: "clear", ...at, start, end });
  update({ tool: "box" });
}

/** `how`: "accept" or "dismiss". */
export async function closeDoubt(how) {
  const { doubt, queue } = state;
  update({ closing: true });
  try {
    if (doubt.open) await save({ do: how, doubt: doubt.id });
    if (isSame(doubt, state.doubt)) await goPast(doubt, queue.doubts);
  } finally {
    update({ closing: false });
  }
}

export async function undo() {
  if (!(await openRecording(trail.at(-1) ?? state.recording.id))) return;
  const closed = new Set(state.recording.doubts.filter((d) => !d.open).map((d) => d.id));
  const { undone } = await send("undo", {});
  trail.pop();
  const reopened = state.recording.doubts.find((doubt) => doubt.open && closed.has(doubt.id));
  if (reopened && mode() === "review" && !isSame(reopened, state.doubt)) {
    update({ panel: "doubts" });
    await goTo(reopened);
  }
  say(`Undone: ${undone}`);
}
