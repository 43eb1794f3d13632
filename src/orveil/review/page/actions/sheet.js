// The contact sheet: many doubts at once, or many tracks of one recording.

import { byId } from "../core/dom.js";
import { doubtKey, doubtRef, isSameDoubt } from "../core/doubts.js";
import { state, update } from "../core/state.js";
import { MAX_TILES, neighbour, packSheet } from "../sheet/packing.js";
import { claimSheet } from "./claims.js";
import { goToDoubt } from "./queue.js";
import { leavePlayer } from "./recordings.js";
import { saveAccepted } from "./saving.js";

let lastRequestId = 0;

/** @param {Partial<Sheet>} changes */
const updateSheet = (changes) => update({ sheet: { ...state.sheet, ...changes } });

/** @param {Doubt} doubt */
export const isSetAside = (doubt) => state.sheet.aside.some((other) => isSameDoubt(other, doubt));
export const doubtAtCursor = () => state.sheet.tiles[state.sheet.cursor]?.doubt;

/** @param {Doubt[]} doubts */
export const packOnScreen = (doubts) => packSheet(doubts, byId("sheet").clientWidth, byId("sheet").clientHeight);

/** Shows as many of `doubts` as fit, and keeps the rest for the next sheet. @param {Doubt[]} doubts */
const layOut = (doubts) => updateSheet({ ...packOnScreen(doubts), cursor: 0 });

export const layOutAgain = () => layOut([...state.sheet.tiles.map(({ doubt }) => doubt), ...state.sheet.upcoming]);

/** Unless `afresh`, tiles stay in their places, and those that are no longer this tab's leave a gap. */
export async function loadSheet({ afresh = false } = {}) {
  if (state.mode !== "sheet") return;
  const [requestId, { tracks, aside }] = [++lastRequestId, state.sheet];
  const response = await claimSheet({ count: MAX_TILES, skip: aside, ...(tracks !== null && { tracks }) });
  if (requestId !== lastRequestId || state.mode !== "sheet") return;
  const held = new Map([...response.tiles, ...response.next].map((doubt) => [doubtKey(doubt), doubt]));
  const tiles = state.sheet.tiles
    .filter(({ doubt }) => held.has(doubtKey(doubt)) || isSetAside(doubt))
    .map((tile) => ({ ...tile, doubt: held.get(doubtKey(tile.doubt)) ?? tile.doubt }));
  updateSheet({ open: response.open, pending: Boolean(response.pending), loaded: true });
  if (afresh || !tiles.length) return layOut([...held.values()].filter((doubt) => !isSetAside(doubt)));
  for (const { doubt } of tiles) held.delete(doubtKey(doubt));
  updateSheet({ tiles, upcoming: [...held.values()], cursor: Math.min(state.sheet.cursor, tiles.length - 1) });
}

/** @param {number | null} tracks The recording whose tracks to show, or null for the study's doubts. */
export async function showSheet(tracks) {
  const isSameSheet = state.sheet?.tracks === tracks;
  const isStillHeld = isSameSheet && [state.mode, state.returnTo].includes("sheet");
  leavePlayer("sheet");
  if (!isStillHeld) {
    const aside = isSameSheet ? state.sheet.aside : [];
    const empty = { tiles: [], upcoming: [], aside, columns: 1, side: 0, cursor: 0, open: 0 };
    update({ sheet: { ...empty, tracks, pending: false, loaded: false }, message: null });
  }
  await loadSheet();
}

/** The next sheet is held and loaded already, so it shows before the server has answered.
 * Tiles that were not `seen` come again on it. @param {Doubt[]} seen */
export async function acceptSheet(seen) {
  const { tiles, upcoming } = state.sheet;
  const unseen = tiles.map(({ doubt }) => doubt).filter((doubt) => !seen.includes(doubt) && !isSetAside(doubt));
  lastRequestId++; // an answer on its way would still list the accepted ones
  layOut([...unseen, ...upcoming]);
  let saved = false;
  try {
    if (seen.length) await saveAccepted(seen.map(doubtRef));
    saved = true;
  } finally {
    await loadSheet({ afresh: !saved });
  }
}

/** @param {number} x @param {number} y */
export const moveCursor = (x, y) => updateSheet({ cursor: neighbour(state.sheet.tiles, state.sheet.cursor, x, y) });

/** @param {Doubt} doubt */
export const setCursor = (doubt) => updateSheet({ cursor: state.sheet.tiles.findIndex((t) => isSameDoubt(t.doubt, doubt)) });

/** @param {Doubt} doubt */
export async function toggleAside(doubt) {
  const { aside } = state.sheet;
  lastRequestId++;
  if (!isSetAside(doubt)) return updateSheet({ aside: [...aside, doubtRef(doubt)] });
  updateSheet({ aside: aside.filter((other) => !isSameDoubt(other, doubt)) });
  await loadSheet(); // another reviewer may have taken it meanwhile
}

export function bringBackAside() {
  updateSheet({ aside: [] });
  return loadSheet({ afresh: true });
}

/** @param {Doubt} doubt @param {number} [part] */
export function openTile(doubt, part) {
  update({ returnTo: "sheet", panel: "doubts", message: null });
  return goToDoubt(doubt, part);
}
