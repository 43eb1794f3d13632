// The header, the line under the pictures and the transport's readings.

import { byId, write } from "./dom.js";
import { mode, state, tool } from "./state.js";
import { isFixed } from "./view.js";
import { clock, count, duration, number } from "./words.js";

const FOR_STILLS = {
  box: "Drag over a missed head. Click a cover to change it.",
  zone: "Drag over a screen or a name.",
  clear: "Click the person who has consented.",
};

function hint() {
  const { cover, span } = state;
  if (mode() === "opening") return "";
  if (mode() === "sample") return "Wheel to zoom, and drag to pan.";
  if (cover && isFixed(cover)) return `Del removes this ${cover.source} whole.`;
  if (state.recording.stills) return cover ? "Drag the cover or a corner, or press Del." : FOR_STILLS[tool()];
  if (cover) {
    const reach = span ? "over the selected span" : "for as long as it lasts, up to 10 s each way";
    return `Drag the cover or a corner, or press Del. The change holds ${reach}.`;
  }
  return {
    box: `Drag over a missed head: the box is tracked both ways${span ? " within the span" : ""}. Click a cover to change it.`,
    zone: `Drag over a screen or a name. The zone holds for the ${span ? "selected span" : "whole recording"}.`,
    body: `Click a person to cover their whole body in all cameras${span ? ", within the span" : ""}.`,
    clear: "Select a span, watch all of it in this camera, then click the person who has consented.",
  }[tool()];
}

function savedState() {
  if (state.gone) return ["failed", "Not connected"];
  if (state.saving) return ["busy", state.saving];
  if (state.unsaved) return ["failed", "Last change not saved"];
  return ["saved", state.recording ? "All saved" : ""];
}

export function showStatus() {
  const { recording, queue, message, span } = state;
  document.body.dataset.mode = mode();
  byId("gone").hidden = !state.gone;
  write(byId("gone"), state.gone);
  const [kind, saved] = savedState();
  byId("saved").dataset.state = kind;
  write(byId("saved"), saved);
  const told = message?.text === state.gone ? null : message;
  byId("message").dataset.tone = told?.tone ?? "standing";
  write(byId("message"), told?.text ?? hint());
  if (!recording) return;

  document.body.dataset.stills = recording.stills;
  document.title = `${recording.name} · orveil review`;
  write(byId("name"), recording.name);
  const closed = queue.total - queue.open;
  byId("progress").value = queue.total ? closed / queue.total : Number(!queue.pending);
  const progress = queue.total ? `${number(closed)} of ${count(queue.total, "doubt")} closed` : "No doubts";
  write(byId("closed"), queue.pending ? `${progress} so far · looking for more…` : progress);
  write(byId("play").firstChild, state.playing ? "Pause" : "Play");
  write(byId("speed"), `${state.speed}×`);
  write(byId("span"), span ? `${clock(span.start)} + ${duration(span)}` : "");
  for (const name of ["doubts", "edits", "finish"]) byId(`${name}-panel`).hidden = state.panel !== name;
}
