// Silences sound, lifts an endoscope's blackout, and answers the doubts that are not about heads.

import { inSpan, toCameraTime, toSharedSpan } from "../core/clock.js";
import { outsideAt, outsideWithin, silenceEditAt } from "../core/content.js";
import { UserError, state, update } from "../core/state.js";
import { seek, selectSpan } from "../playback/transport.js";
import { isSpanWatched } from "../playback/watched.js";
import { closeDoubt } from "./closing.js";
import { revokeEdit, selectedSpan } from "./edits.js";
import { saveEdit } from "./saving.js";
import { loadSheet } from "./sheet.js";

export const HIDE_LABELS = { text: "Cover it", screen: "Cover it", sound: "Silence it", scope: "Black it out" };

const playhead = () => ({ camera: state.focus, time: toCameraTime(state.focus, state.time) });

/** Starts to play that sound, within the selected span if there is one, or turns it off. @param {Sound} sound */
export function toggleListening(sound) {
  if (state.listening === sound) return update({ listening: null });
  update({ listening: sound, speed: 1, message: null, cover: null });
  if (state.span?.end > state.span?.start) seek(state.span.start, { loop: state.span, playing: true });
  else update({ playing: true });
}

export const silenceSpan = () => saveEdit({ do: "silence", camera: state.focus, ...selectedSpan(state.focus) });
export const silenceAtPlayhead = () => silenceEditAt(playhead());
export const removeSilence = () => revokeEdit(silenceAtPlayhead().id);

/** The selected span, or else the doubt about the endoscope or the blackout at the playhead. @returns {CameraSpan} */
export function spanToLift() {
  const { span, part, focus: camera, time } = state;
  if (span) return { camera, start: toCameraTime(camera, span.start), end: toCameraTime(camera, span.end) };
  const isInDoubt = part?.kind === "scope-unsure" && part.camera === camera && inSpan(state.loop ?? toSharedSpan(part), time);
  return isInDoubt ? { camera, start: part.start, end: part.end } : outsideAt(playhead());
}

export async function liftBlackout() {
  const [span, { doubt, part }] = [spanToLift(), state];
  if (!outsideWithin(span).every(({ camera, start, end }) => isSpanWatched(camera, start, end))) {
    selectSpan(toSharedSpan(span));
    throw new UserError(
      "One frame can show a face, so first watch every frame of the span, " +
        "with see-through covers and at no more than 1×. Press L to play it.",
    );
  }
  const isAnswer = doubt?.open && part.kind === "scope-unsure" && part.camera === span.camera;
  if (isAnswer && inSpan(span, part.start) && inSpan(span, part.end)) {
    await closeDoubt(() => saveEdit({ do: "inside", ...span, doubt: doubt.id }));
  } else await saveEdit({ do: "inside", ...span });
}

/** A selected span limits a zone, and may then leave the doubt open. */
export async function hideDoubt() {
  const { doubt, part, span } = state;
  const save = () => saveEdit({ do: "hide", doubt: doubt.id, ...selectedSpan(part.camera) });
  const { start, end } = toSharedSpan(part);
  const isPartial = span && ["text", "screen"].includes(part.topic) && !(inSpan(span, start) && inSpan(span, end));
  await (doubt.open && !isPartial ? closeDoubt(save) : save());
}

/** @param {Doubt} doubt */
export async function hideTile(doubt) {
  await saveEdit({ do: "hide", doubt: doubt.id }, undefined, doubt.recording);
  await loadSheet();
}
