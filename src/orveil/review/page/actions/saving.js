// Sends changes to the server in order, and remembers which of them this tab can undo.

import { RefusedError, post, recordingPath } from "../core/api.js";
import { showMessage, state, update } from "../core/state.js";
import { invalidateCovers } from "../playback/frames.js";
import { invalidateCrops } from "../sheet/crops.js";
import { refresh } from "./recordings.js";

const EDITS_THAT_KEEP_COVERS = ["accept", "dismiss", "dismiss-text", "zones-checked", "sample"];

/** One action may have made an edit in each of several recordings. @type {{edits: EditRef[], summary: string}[]} */
export const undoStack = [];

let lastSave = Promise.resolve();

/** Runs `change` once all earlier ones have finished, then refreshes.
 * @template Result @param {() => Promise<Result>} change @returns {Promise<Result>} */
export function save(change, statusText = "Saving…") {
  const saved = lastSave.then(async () => {
    update({ saving: statusText });
    try {
      const result = await change().catch(async (error) => {
        const refused = error instanceof RefusedError;
        update({ unsaved: !refused });
        // The reason for a refusal is often that this tab is behind.
        if (refused) {
          invalidateCovers();
          await refresh();
        }
        throw error;
      });
      update({ unsaved: false });
      await refresh();
      return result;
    } finally {
      update({ saving: "" });
    }
  });
  lastSave = saved.then(() => {}, () => {}); // the caller reports a failure
  return saved;
}

/** Drops all that shows the covers as they were before these edits. @param {EditRef[]} edits */
export function forgetCovers(edits) {
  invalidateCovers();
  invalidateCrops(edits.map(({ recording }) => recording));
  update({ cover: null });
}

/** Resolves to false if the edit was applied only in part. @param {EditRequest} request @param {string} [statusText] */
export async function saveEdit(request, statusText, recording = state.recording.id) {
  const { edit, partly } = await save(async () => {
    const response = await post(`${recordingPath(recording)}/edits`, request);
    // A reported face is evidence, and cannot be undone.
    if (!request.missed) undoStack.push({ edits: response.edits, summary: response.edit.summary });
    if (!EDITS_THAT_KEEP_COVERS.includes(request.do)) forgetCovers(response.edits);
    return response;
  }, statusText);
  showMessage(edit.summary, partly ? "caution" : "done");
  return !partly;
}

/** Accepts doubts or tracks of any recordings, as one action. @param {DoubtRef[]} doubts */
export async function saveAccepted(doubts) {
  const { summary } = await save(async () => {
    const response = await post("/api/accept", { doubts });
    if (response.edits.length) undoStack.push(response);
    return response;
  });
  showMessage(summary);
}
