// Draws the contact sheet, and knows which of its tiles the reviewer can have seen.

import { hideTile } from "../actions/content.js";
import { clearThingOnSheet } from "../actions/not-a-head.js";
import { runOnce } from "../actions/once.js";
import { isSetAside, layOutAgain, openTile, packOnScreen, setCursor, toggleAside } from "../actions/sheet.js";
import { byId, createElement, onChange, setText } from "../core/dom.js";
import { doubtKey, isTrack } from "../core/doubts.js";
import { formatCount, formatDuration, formatNumber, formatTime } from "../core/format.js";
import { showError, state, update } from "../core/state.js";
import { requestCrops } from "./crops.js";
import { CAPTION_HEIGHT, GAP } from "./packing.js";

const MIN_SHOWN_MS = 300; // a tile that appeared as the key went down was not seen

const grid = byId("sheet");
/** @type {Map<string, TileView>} */
let views = new Map();

/** @param {Doubt} doubt */
function describe(doubt) {
  const { name, stills } = state.queue.recordings[doubt.recording];
  const when = stills ? `photograph ${doubt.camera + 1}` : formatTime(doubt.start, 0);
  const camera = !stills && (state.recording?.cameras[doubt.camera].name ?? `camera ${doubt.camera + 1}`);
  if (isTrack(doubt)) return [camera || doubt.why, stills ? when : `${when} · ${formatDuration(doubt)}`];
  return [doubt.why, [state.queue.study && name, when, camera].filter(Boolean).join(" · ")];
}

/** @param {Doubt} doubt @param {Crop[]} crops @returns {TileView} */
function createView(doubt, crops) {
  const onClick = (action) => async () => {
    setCursor(doubt);
    await action()?.catch(showError);
  };
  const [why, where] = describe(doubt);
  const pictures = crops.map(({ image }, n) => {
    image.alt = doubt.parts[n].why;
    const title = `${doubt.parts[n].why}\n${where}\nClick to open it in the player`;
    return createElement("button", { class: "crop", tabindex: -1, title, click: onClick(() => openTile(doubt, n)) }, image);
  });
  const button = (text, action) => createElement("button", { tabindex: -1, click: onClick(action) }, text);
  const actions = [
    button("Aside", () => toggleAside(doubt)),
    doubt.topic === "head"
      ? button("Not a head", () => runOnce("not-a-head", () => clearThingOnSheet(doubt)))
      : button("Cover it", () => runOnce(hideTile, () => hideTile(doubt))),
  ];
  const node = createElement(
    "figure",
    { class: "tile", "data-doubt": doubtKey(doubt) },
    createElement("div", { class: "crops" }, ...pictures),
    createElement("figcaption", {}, createElement("span", {}, why), createElement("small", {}, where)),
    createElement("div", { class: "actions" }, ...actions),
  );
  return { node, crops, pictures, timer: null, seen: false };
}

/** @param {TileView} view @param {SheetTile} tile @param {boolean} atCursor */
function renderTile(view, { doubt, row, column }, atCursor) {
  view.node.style.gridArea = `${row + 1} / ${column + 1} / auto / span ${doubt.parts.length}`;
  view.node.setAttribute("aria-current", String(atCursor));
  view.crops.forEach(({ status }, n) => (view.pictures[n].dataset.status = status));
  if (view.crops.every(({ status }) => status === "loaded")) {
    view.timer ??= setTimeout(() => {
      view.seen = true;
      update();
    }, MIN_SHOWN_MS);
  }
  view.node.dataset.state = isSetAside(doubt) ? "aside" : view.seen ? "seen" : "loading";
}

/** @param {Element} node */
function isOnScreen(node) {
  const { left, top, right, bottom } = node.getBoundingClientRect();
  return right > left && left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight;
}

/** The doubts that accepting the sheet would close. */
export function seenDoubts() {
  const isSeen = (view) => view?.seen && isOnScreen(view.node);
  return state.sheet.tiles.map(({ doubt }) => doubt).filter((doubt) => !isSetAside(doubt) && isSeen(views.get(doubtKey(doubt))));
}

/** Why the sheet has no tiles. */
function emptyText() {
  const { sheet, queue } = state;
  const aside = sheet.aside.length ? ` You set ${formatNumber(sheet.aside.length)} aside.` : "";
  if (!sheet.loaded || state.saving) return ["Loading…", ""];
  if (sheet.tracks !== null) {
    if (sheet.pending) return ["Working out the tracks…", "They will appear here."];
    return sheet.open ? ["No more tracks for you", `${formatCount(sheet.open, "track")} still unchecked.${aside}`]
      : ["Every track of this recording is checked", ""];
  }
  if (queue.pending) return ["Looking for doubts…", "They will appear here."];
  const next = queue.study ? "overview" : "player's Finish panel";
  if (!queue.open) return ["No doubt is open", `The ${next} shows what is left to do.`];
  const rest = "Another reviewer has the rest, or they need the player.";
  const why = queue.open > sheet.aside.length ? ` ${aside ? rest : "Another reviewer has them, or they need the player."}` : "";
  return ["No more doubts for this sheet", `${formatCount(queue.open, "doubt")} still open.${aside}${why}`];
}

function renderBar() {
  const { tiles, tracks, open, aside } = state.sheet;
  const [noun, seen] = [tracks === null ? "doubt" : "track", seenDoubts().length];
  const wanted = tiles.filter(({ doubt }) => !isSetAside(doubt)).length;
  const count = seen < wanted ? `${seen} of ${wanted}` : formatCount(seen, noun);
  setText(byId("accept-sheet").firstChild, tiles.length && !wanted ? "Next sheet" : `Accept ${count}`);
  const hasObjects = tiles.some(({ doubt }) => doubt.topic !== "head");
  const question = hasObjects ? "Does any face, text or screen show?" : "Does any face show?";
  setText(byId("sheet-question"), tracks === null ? question : "Is each of these a head?");
  byId("hide-tile").hidden = !hasObjects;
  setText(byId("sheet-left"), tracks === null ? "" : `${formatCount(open, noun)} unchecked`);
  setText(byId("aside-count"), formatNumber(aside.length));
  const [title, text] = tiles.length ? ["", ""] : emptyText();
  byId("sheet-empty").hidden = tiles.length > 0;
  setText(byId("sheet-empty").querySelector("h2"), title);
  setText(byId("sheet-empty").querySelector("p"), text);
}

const fitToSize = onChange(() => state.sheet.tiles.length && layOutAgain());

export function renderSheet() {
  if (state.mode !== "sheet") {
    if (!state.sheet) requestCrops([]);
    views.forEach(({ node }) => node.remove());
    return views.clear();
  }
  fitToSize(grid.clientWidth, grid.clientHeight);
  const { tiles, upcoming, side, columns, cursor } = state.sheet;
  const crops = requestCrops([...tiles, ...packOnScreen(upcoming).tiles].map(({ doubt }) => doubt));
  const before = views;
  views = new Map();
  tiles.forEach((tile, n) => {
    const kept = before.get(doubtKey(tile.doubt));
    const isCurrent = kept?.crops.length === crops[n].length && kept.crops.every((crop, part) => crop === crops[n][part]);
    const view = isCurrent ? kept : createView(tile.doubt, crops[n]);
    views.set(doubtKey(tile.doubt), view);
    if (!isCurrent) grid.append(view.node);
    renderTile(view, tile, n === cursor);
  });
  for (const [key, view] of before) if (views.get(key) !== view) view.node.remove();
  const sizes = { side: `${side}px`, gap: `${GAP}px`, caption: `${CAPTION_HEIGHT}px`, columns };
  for (const [name, size] of Object.entries(sizes)) grid.style.setProperty(`--${name}`, String(size));
  renderBar();
}

export function startSheet() {
  new ResizeObserver(() => update()).observe(grid);
  addEventListener("scroll", () => update());
}
