// Navigates the queue of doubts, and the parts of a doubt, in the player.

import { get, recordingPath } from "../core/api.js";
import { toSharedTime } from "../core/clock.js";
import { isSameDoubt, partKey } from "../core/doubts.js";
import { showError, showMessage, state, update } from "../core/state.js";
import { cue, loopAround, seek } from "../playback/transport.js";
import { claim } from "./claims.js";
import { openRecording } from "./recordings.js";

const INITIAL_HOLD_MS = 700;

let lastRequestId = 0;

/** The queue in the order of stepping `by` 1 or -1 from the current doubt, which comes last. */
export function doubtsFromCurrent(by) {
  const doubts = by > 0 ? state.queue.doubts : state.queue.doubts.toReversed();
  const index = doubts.findIndex((doubt) => isSameDoubt(doubt, state.doubt));
  return index < 0 ? state.queue.doubts : [...doubts.slice(index + 1), ...doubts.slice(0, index + 1)];
}

/** The queue, beginning with the open doubts that followed `doubt` in `before`, the queue before it was closed.
 * @param {Doubt} doubt @param {Doubt[]} before */
export function doubtsAfter(doubt, before) {
  const { doubts } = state.queue;
  const later = before.slice(before.findIndex((other) => isSameDoubt(other, doubt)) + 1);
  return [...new Set([...later.flatMap((old) => doubts.filter((open) => isSameDoubt(open, old))), ...doubts])];
}

export const unseenParts = () => state.doubt.parts.filter((part) => !state.seenParts.includes(partKey(part)));

/** Asks where the other cameras see the person. @param {Doubt} doubt @param {Part} part */
async function loadOthers(doubt, part) {
  const { parts } = await get(`${recordingPath(doubt.recording)}/doubt?id=${encodeURIComponent(doubt.id)}`);
  if (state.part === part) update({ others: parts.find((one) => partKey(one) === partKey(part))?.others ?? [] });
}

/** Shows the part's most informative frame, then loops its span. @param {Part} part */
export function goToPart(part) {
  update({ part, others: [], focus: part.camera, span: null, cover: null, tool: "box" });
  update({ listening: null }); // sound may make the pictures skip a frame
  const loop = loopAround(part);
  // A reported face has no box to mark it, so its own frame stays on screen.
  const moves = !state.recording.stills && loop.end > loop.start && part.kind !== "face-seen";
  const isSound = part.topic === "sound";
  seek(isSound ? loop.start : toSharedTime(part.camera, part.time), { loop: moves ? loop : null, playing: moves });
  if (isSound) update({ speed: 1 });
  else cue.holdMs = INITIAL_HOLD_MS;
  if (part.kind === "seen-elsewhere") loadOthers(state.doubt, part).catch(showError);
}

export function goToNextPart() {
  const { parts } = state.doubt;
  goToPart(parts[(parts.map(partKey).indexOf(partKey(state.part)) + 1) % parts.length]);
}

/** While a tile is open in the player, its sheet stays held. @param {Doubt} doubt */
async function claimDoubt(doubt) {
  const sheet = state.returnTo === "sheet" ? [...state.sheet.tiles.map((tile) => tile.doubt), ...state.sheet.upcoming] : [];
  const refused = await claim([doubt, ...sheet.filter((other) => !isSameDoubt(other, doubt))]);
  if (!doubt.open || !refused.some((other) => isSameDoubt(other, doubt))) return true;
  update({ queue: { ...state.queue, doubts: state.queue.doubts.filter((other) => !isSameDoubt(other, doubt)) } });
  return false;
}

/** Goes to the first of `doubts` that no other reviewer holds, and resolves to false if there is none.
 * @param {Doubt[]} doubts */
export async function goToFirstFree(doubts) {
  const [requestId, { mode }] = [++lastRequestId, state];
  const isOvertaken = () => requestId !== lastRequestId || state.mode !== mode;
  update({ leavingDoubt: true });
  try {
    for (const doubt of doubts) {
      const isFree = await claimDoubt(doubt);
      if (isOvertaken()) return true;
      if (!isFree) continue;
      if (!(await openRecording(doubt.recording)) || isOvertaken()) return true;
      update({ mode: "review", doubt, seenParts: [] });
      goToPart(doubt.parts[0]);
      return true;
    }
    update({ doubt: null, part: null, loop: null, playing: false });
    return false;
  } finally {
    if (requestId === lastRequestId) update({ leavingDoubt: false });
  }
}

/** If another reviewer holds the doubt, goes on to the next. @param {Doubt} doubt */
export async function goToDoubt(doubt, part = 0) {
  const found = await goToFirstFree([doubt, ...doubtsAfter(doubt, state.queue.doubts)]);
  if (isSameDoubt(doubt, state.doubt)) return part ? goToPart(doubt.parts[part]) : undefined;
  if (!found || !state.queue.doubts.some((other) => isSameDoubt(other, doubt))) {
    showMessage("Another reviewer has that doubt.", "caution");
  }
}

/** Goes to the first open doubt of the open recording. */
export function goToFirstDoubt() {
  const isOpenHere = (doubt) => doubt.open && doubt.recording === state.recording.id;
  const queued = state.queue.doubts.filter(isOpenHere);
  return goToFirstFree(queued.length ? queued : state.recording.doubts.filter(isOpenHere));
}
