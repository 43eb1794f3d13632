// Moves between the study's overview and the player, and names the reviewer.

import { keepName } from "../core/identity.js";
import { showMessage, state, update } from "../core/state.js";
import { claim } from "./claims.js";
import { doubtsFromCurrent, goToFirstDoubt, goToFirstFree } from "./queue.js";
import { leavePlayer, openRecording, refresh } from "./recordings.js";
import { undoStack } from "./saving.js";

/** @param {string} name */
export function setReviewer(name) {
  if (name === state.reviewer) return;
  keepName(name);
  undoStack.length = 0; // those edits are another reviewer's now
  update({ reviewer: name, message: null });
}

export async function showOverview() {
  leavePlayer("overview");
  update({ sheet: null });
  await claim([]);
  await refresh();
}

/** Starts on the one queue of all recordings. */
export async function showPlayer() {
  if (state.mode === "review") return;
  update({ returnTo: null, panel: "doubts", message: null });
  await refresh();
  if (await goToFirstFree(doubtsFromCurrent(1))) return;
  if (state.recording) update({ mode: "review" });
  else showMessage("No doubt is free. To watch a recording, open it from the overview.", "hint");
}

/** @param {number} id */
export async function showRecording(id) {
  undoStack.length = 0; // undo now applies to the chosen recording
  if (!(await openRecording(id))) return;
  update({ mode: "review", returnTo: null, panel: "doubts", message: null });
  if (!(await goToFirstDoubt())) update({ panel: "finish" });
}
