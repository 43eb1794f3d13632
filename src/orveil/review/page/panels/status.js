// The header, the message line and the playback readouts.

import { byId, setText } from "../core/dom.js";
import { formatCount, formatDuration, formatNumber, formatTime } from "../core/format.js";
import { currentMode, currentTool, isFixedCover, state } from "../core/state.js";

const STILLS_HINTS = {
  box: "Drag over a missed head. Click a cover to change it.",
  zone: "Drag over a screen or a name.",
  clear: "Click the person who has consented.",
};

function hintText() {
  const { cover, span } = state;
  if (currentMode() === "opening") return "";
  if (currentMode() === "sample") return "Wheel to zoom, and drag to pan.";
  if (cover && isFixedCover(cover)) return `Del removes this ${cover.source} whole.`;
  if (state.recording.stills) return cover ? "Drag the cover or a corner, or press Del." : STILLS_HINTS[currentTool()];
  if (cover) {
    const reach = span ? "over the selected span" : "for as long as it lasts, up to 10 s each way";
    return `Drag the cover or a corner, or press Del. The change holds ${reach}.`;
  }
  return {
    box: `Drag over a missed head: the box is tracked both ways${span ? " within the span" : ""}. Click a cover to change it.`,
    zone: `Drag over a screen or a name. The zone holds for the ${span ? "selected span" : "whole recording"}.`,
    body: `Click a person to cover their whole body in all cameras${span ? ", within the span" : ""}.`,
    clear: "Select a span, watch all of it in this camera, then click the person who has consented.",
  }[currentTool()];
}

function saveStatus() {
  if (state.connectionError) return ["failed", "Not connected"];
  if (state.saving) return ["busy", state.saving];
  if (state.unsaved) return ["failed", "Last change not saved"];
  return ["saved", state.recording ? "All saved" : ""];
}

export function renderStatus() {
  const { recording, queue, message, span } = state;
  document.body.dataset.mode = currentMode();
  byId("gone").hidden = !state.connectionError;
  setText(byId("gone"), state.connectionError);
  const [kind, saved] = saveStatus();
  byId("saved").dataset.state = kind;
  setText(byId("saved"), saved);
  const shown = message?.text === state.connectionError ? null : message;
  byId("message").dataset.tone = shown?.tone ?? "standing";
  setText(byId("message"), shown?.text ?? hintText());
  if (!recording) return;

  document.body.dataset.stills = String(recording.stills);
  document.title = `${recording.name} · orveil review`;
  setText(byId("name"), recording.name);
  const closed = queue.total - queue.open;
  byId("progress").value = queue.total ? closed / queue.total : Number(!queue.pending);
  const progress = queue.total ? `${formatNumber(closed)} of ${formatCount(queue.total, "doubt")} closed` : "No doubts";
  setText(byId("closed"), queue.pending ? `${progress} so far · looking for more…` : progress);
  setText(byId("play").firstChild, state.playing ? "Pause" : "Play");
  setText(byId("speed"), `${state.speed}×`);
  setText(byId("span"), span ? `${formatTime(span.start)} + ${formatDuration(span)}` : "");
  for (const name of ["doubts", "edits", "finish"]) byId(`${name}-panel`).hidden = state.panel !== name;
}
