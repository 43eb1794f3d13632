// The header, the message line and the playback readouts.

import { hasEndoscope, hasSound, hidesObjects } from "../core/content.js";
import { byId, setText } from "../core/dom.js";
import { formatCount, formatDuration, formatNumber, formatTime } from "../core/format.js";
import { currentSound, currentTool, describeFixedCover, isFixedCover, needsName, state } from "../core/state.js";
import { describeUnreviewable } from "../core/study.js";
import { soundProblem } from "../playback/sound.js";

const KEEP_HINT = "Drag over what must stay readable, such as vital signs. Leave names outside.";
const SOUND_HINTS = {
  released: "You hear this camera as it is released. Select a span, and Shift+X silences it.",
  source: "You hear this camera's source, with nothing silenced.",
};
const STILLS_HINTS = {
  box: "Drag over a missed head. Click a cover to change it.",
  zone: "Drag over a screen or a name.",
  clear: "Click the person who has consented.",
  keep: KEEP_HINT,
};

function hintText() {
  const { cover, span } = state;
  if (state.mode === "opening") return "";
  if (state.mode === "overview") return needsName() ? "Enter your name to begin." : "Click a name to open that recording.";
  if (state.mode === "sheet") {
    if (state.sheet.tracks !== null) return "Each tile is one track, with its covers outlined. A click opens it in the player.";
    return "The covers are filled, so any face that you see is a leak. Click it to cover it in the player.";
  }
  if (state.mode === "sample") return "Wheel to zoom, and drag to pan.";
  if (cover && isFixedCover(cover)) return describeFixedCover(cover);
  if (currentSound() && !cover && currentTool() === "box") return SOUND_HINTS[currentSound()];
  if (state.recording.stills) return cover ? "Drag the cover or a corner, or press Del." : STILLS_HINTS[currentTool()];
  if (cover) {
    const reach = span ? "over the selected span" : "for its whole track";
    return `Drag the cover or a corner, or press Del. The change holds ${reach}.`;
  }
  return {
    box: `Drag over a missed head: the box is tracked both ways${span ? " within the span" : ""}. Click a cover to change it.`,
    zone: `Drag over a screen or a name. The zone holds for the ${span ? "selected span" : "whole recording"}.`,
    body: `Click a person to cover their whole body in all cameras${span ? ", within the span" : ""}.`,
    clear: "Select a span, watch all of it in this camera, then click the person who has consented.",
    keep: `${KEEP_HINT} The zone holds for the ${span ? "selected span" : "whole recording"}.`,
  }[currentTool()];
}

function saveStatus() {
  if (state.connectionError) return ["failed", "Not connected"];
  if (state.saving) return ["busy", state.saving];
  if (state.unsaved) return ["failed", "Last change not saved"];
  return ["saved", state.mode === "opening" ? "" : "All saved"];
}

function renderHeader() {
  const { recording, queue, mode, sheet } = state;
  const tracksOf = mode === "sheet" && queue.recordings[sheet.tracks];
  const name = recording?.name ?? (tracksOf ? tracksOf.name : queue.name);
  document.title = `${name} · orveil review`;
  setText(byId("name"), name);
  const closed = queue.total - queue.open;
  byId("progress").value = queue.total ? closed / queue.total : Number(!queue.pending);
  const progress = queue.total ? `${formatNumber(closed)} of ${formatCount(queue.total, "doubt")} closed` : "No doubts";
  // All doubts closed is not the whole study reviewed, while a recording has none yet.
  const unreviewable = describeUnreviewable(queue.recordings);
  const rest = unreviewable ? ` · recordings: ${unreviewable}` : queue.pending ? " · looking for more…" : "";
  setText(byId("closed"), `${progress}${queue.pending ? " so far" : ""}${rest}`);
  const lapsed = recording?.status.lapsed;
  byId("lapsed").hidden = !lapsed;
  setText(byId("lapsed"), lapsed ?? "");
}

export function renderStatus() {
  const { recording, queue, message, span } = state;
  Object.assign(document.body.dataset, { mode: state.mode, study: Boolean(queue.study) });
  byId("gone").hidden = !state.connectionError;
  setText(byId("gone"), state.connectionError);
  const [kind, saved] = saveStatus();
  byId("saved").dataset.state = kind;
  setText(byId("saved"), saved);
  const problem = soundProblem() && message?.tone !== "error" && { text: soundProblem(), tone: "caution" };
  const shown = problem || (message?.text === state.connectionError ? null : message);
  byId("message").dataset.tone = shown?.tone ?? "standing";
  setText(byId("message"), shown?.text ?? hintText());
  if (state.mode !== "opening") renderHeader();
  if (!recording) return;

  const [sound, scope, objects] = [hasSound(), hasEndoscope(), recording.cameras.some(hidesObjects)];
  Object.assign(document.body.dataset, { stills: recording.stills, sound, scope, objects });
  byId("content-bar").hidden = !(sound || scope || objects);
  setText(byId("play").firstChild, state.playing ? "Pause" : "Play");
  setText(byId("speed"), `${state.speed}×`);
  setText(byId("span"), span ? `${formatTime(span.start)} + ${formatDuration(span)}` : "");
  for (const name of ["doubts", "edits", "finish"]) byId(`${name}-panel`).hidden = state.panel !== name;
}
