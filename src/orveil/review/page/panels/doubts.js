// The Doubts panel: the current doubt with its parts, and the queue.

import { HIDE_LABELS } from "../actions/content.js";
import { goToDoubt, goToPart, unseenParts } from "../actions/queue.js";
import { toSharedTime } from "../core/clock.js";
import { byId, createElement, onChange, replaceRows, setText } from "../core/dom.js";
import { isSameDoubt, partKey } from "../core/doubts.js";
import { formatCount, formatDuration, formatNumber, formatTime } from "../core/format.js";
import { showError, state } from "../core/state.js";

const MAX_NAMED_PARTS = 3;

/** @param {Part} part Of the open recording. */
function describePart(part) {
  const { cameras, stills } = state.recording;
  const { name } = cameras[part.camera];
  return stills ? name : `${name} · ${formatTime(toSharedTime(part.camera, part.start), 1)} · ${formatDuration(part)}`;
}

/** @param {Doubt} doubt */
function describeLocation(doubt) {
  const more = doubt.parts.length > 1 ? ` · ${doubt.parts.length} parts` : "";
  if (doubt.recording === state.recording.id) return describePart(doubt) + more;
  const { name, stills } = state.queue.recordings[doubt.recording];
  const place = stills ? `photograph ${doubt.camera + 1}` : `camera ${doubt.camera + 1} · ${formatDuration(doubt)}`;
  return `${name} · ${place}${more}`;
}

function cardText() {
  const { doubt, part, queue } = state;
  if (doubt) {
    const prefix = !doubt.open ? "Closed · " : doubt.blocking ? "Blocks the sign-off · " : "";
    return [prefix + describePart(part), part.why, doubt.detail];
  }
  if (queue.doubts.length) return ["", "No doubt in hand", "Press N for the first in the queue."];
  if (queue.open) return ["", "No doubt is free", `Other reviewers have the ${formatCount(queue.open, "open doubt")}.`];
  if (queue.pending) return ["", "Looking for doubts…", "They will appear here. You can watch and correct meanwhile."];
  const next = queue.study ? "The overview shows what is left to do." : "Press G to render, verify and sign off.";
  return ["", "No doubt is open", next];
}

const renderParts = onChange((doubt, current, seenParts) => {
  const parts = doubt?.parts.length > 1 ? doubt.parts : [];
  const buttons = parts.map((part, n) => {
    const attributes = {
      "aria-pressed": partKey(part) === partKey(current),
      "aria-label": `Part ${n + 1}: ${describePart(part)}`,
      "data-seen": seenParts.includes(partKey(part)),
      title: `${part.why}\n${describePart(part)}`,
      click: () => goToPart(part),
    };
    // There is room to name a few.
    const name = parts.length <= MAX_NAMED_PARTS ? `${n + 1} · ${state.recording.cameras[part.camera].name}` : `${n + 1}`;
    return createElement("button", attributes, createElement("span", {}, name));
  });
  replaceRows(byId("parts"), buttons);
  byId("parts-bar").hidden = !parts.length;
});

function renderCard() {
  const { doubt, part, seenParts, leavingDoubt } = state;
  const card = cardText();
  ["where", "why", "detail"].forEach((name, n) => setText(byId(`doubt-${name}`), card[n]));
  Object.assign(byId("doubt").dataset, {
    open: Boolean(doubt?.open),
    blocking: Boolean(doubt?.open && doubt.blocking),
    seen: Boolean(doubt && !leavingDoubt && seenParts.includes(partKey(part))),
  });
  byId("loupe").hidden = !doubt;
  byId("remedies").hidden = !doubt || doubt.topic === "head";
  byId("lift-doubt").hidden = doubt?.kind !== "scope-unsure";
  setText(byId("hide").firstChild, HIDE_LABELS[doubt?.topic] ?? "");
  renderParts(doubt, part, seenParts);
  const hasMore = doubt?.open && unseenParts().some((other) => partKey(other) !== partKey(part));
  setText(byId("accept").firstChild, hasMore ? "Next part" : "Accept");
}

const renderQueue = onChange(({ doubts, open }) => {
  const rows = doubts.map((doubt) => {
    const click = () => goToDoubt(doubt).catch(showError);
    const texts = [createElement("span", {}, doubt.why), createElement("small", {}, describeLocation(doubt))];
    const attributes = { class: `row ${doubt.blocking ? "cut" : "open"}`, title: doubt.why, click };
    return createElement("li", {}, createElement("button", attributes, ...texts));
  });
  replaceRows(byId("queue"), rows);
  setText(byId("queue-title"), open > doubts.length ? `Queue: the first ${doubts.length} of ${formatNumber(open)}` : "Queue");
  setText(byId("open-count"), open ? formatNumber(open) : "");
});

const highlightCurrent = onChange(({ doubts }, current) => {
  byId("queue").querySelectorAll("button").forEach((row, n) => {
    row.setAttribute("aria-current", String(isSameDoubt(doubts[n], current)));
    if (isSameDoubt(doubts[n], current)) row.scrollIntoView({ block: "nearest" });
  });
});

export function renderDoubtsPanel() {
  const { queue, recording, doubt, panel } = state;
  renderCard();
  renderQueue(queue, recording.id);
  highlightCurrent(queue, doubt, recording.id, panel);
}
