// Takes back this reviewer's last action.

import { RefusedError, post, recordingPath } from "../core/api.js";
import { isSameDoubt } from "../core/doubts.js";
import { showMessage, state, update } from "../core/state.js";
import { goToDoubt } from "./queue.js";
import { openRecording } from "./recordings.js";
import { forgetCovers, save, undoStack } from "./saving.js";
import { loadSheet } from "./sheet.js";
import { showZones } from "./zones.js";

/** This tab's last action, or else the reviewer's last edit of the open recording. */
export function lastAction() {
  if (undoStack.length) return undoStack.at(-1);
  const { id, undo_id: edit, undo: summary } = state.recording ?? {};
  return edit ? { edits: [{ recording: id, id: edit }], summary } : null;
}

/** A refusal in one recording does not stop the others. @param {EditRef[]} edits */
async function undoEdits(edits) {
  const refusals = [];
  try {
    for (const { recording, id } of edits) {
      await post(`${recordingPath(recording)}/undo`, { edit: id }).catch((error) => {
        if (!(error instanceof RefusedError)) throw error;
        refusals.push(error.message);
      });
    }
  } finally {
    forgetCovers(edits);
  }
  undoStack.pop();
  if (!refusals.length) return;
  undoStack.length = 0; // it is out of date, so from here on the server says what comes last
  const undone = edits.length - refusals.length;
  throw new RefusedError((undone ? `Undone in only ${undone} of ${edits.length} recordings. ` : "") + refusals[0]);
}

/** Shows what the undo has brought back. @param {Recording} before */
async function showReopened(before) {
  const { id, doubts, zones_checked: zonesChecked } = state.recording;
  if (state.mode !== "review" || id !== before.id) return;
  if (before.zones_checked && !zonesChecked) return showZones();
  const closed = new Set(before.doubts.filter((doubt) => !doubt.open).map((doubt) => doubt.id));
  const reopened = doubts.find((doubt) => doubt.open && closed.has(doubt.id));
  if (!reopened || isSameDoubt(reopened, state.doubt)) return;
  update({ panel: "doubts" });
  await goToDoubt(reopened);
}

export async function undo() {
  const { edits, summary } = lastAction();
  const inPlayer = ["review", "zones"].includes(state.mode);
  if (inPlayer && edits.length === 1 && !(await openRecording(edits[0].recording))) return;
  const before = state.recording;
  try {
    await save(() => undoEdits(edits));
  } finally {
    if (state.mode === "sheet") await loadSheet({ afresh: true });
  }
  if (inPlayer && state.recording) await showReopened(before);
  showMessage(`Undone: ${summary}`);
}
