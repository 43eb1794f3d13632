// Closes the doubt in the player, and goes on.

import { doubtRef, isSameDoubt, isTrack } from "../core/doubts.js";
import { state, update } from "../core/state.js";
import { doubtsAfter, goToFirstFree, goToPart, unseenParts } from "./queue.js";
import { saveAccepted, saveEdit } from "./saving.js";
import { showOverview } from "./screens.js";
import { showSheet } from "./sheet.js";

/** @param {(doubt: Doubt) => Promise<unknown>} close */
export async function closeDoubt(close) {
  const { doubt, queue } = state;
  update({ leavingDoubt: true });
  try {
    if (doubt.open) await close(doubt);
    if (!isSameDoubt(doubt, state.doubt)) return;
    if (state.returnTo === "sheet") await showSheet(state.sheet.tracks);
    else if (await goToFirstFree(doubtsAfter(doubt, queue.doubts))) return;
    // One recording's Finish panel would not show what is left of the others.
    else if (state.queue.study) await showOverview();
    else update({ panel: "finish" });
  } finally {
    update({ leavingDoubt: false });
  }
}

/** Accepting closes every part, so the same key first steps through those that have not been shown. */
export function acceptDoubt() {
  const [unseen] = unseenParts();
  if (unseen && state.doubt.open) return goToPart(unseen);
  return closeDoubt((doubt) => (isTrack(doubt) ? saveAccepted([doubtRef(doubt)]) : saveEdit({ do: "accept", doubt: doubt.id })));
}

export const dismissDoubt = () => closeDoubt((doubt) => saveEdit({ do: "dismiss", doubt: doubt.id }));
