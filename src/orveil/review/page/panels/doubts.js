// The Doubts panel: the current doubt, the queue and the list of recordings.

import { editedRecordings } from "../actions/edits.js";
import { goToDoubt, goToFirstDoubt, isSameDoubt } from "../actions/queue.js";
import { openRecording } from "../actions/recordings.js";
import { toSharedTime } from "../core/clock.js";
import { byId, createElement, onChange, replaceRows, setText } from "../core/dom.js";
import { formatDuration, formatNumber, formatTime } from "../core/format.js";
import { showError, state } from "../core/state.js";

/** @param {Doubt} doubt */
function describeLocation(doubt) {
  const { id, cameras, stills } = state.recording;
  if (doubt.recording !== id) {
    const { name } = state.queue.recordings.find((other) => other.id === doubt.recording);
    return `${name} · camera ${doubt.camera + 1} · ${formatDuration(doubt)}`;
  }
  const { name } = cameras[doubt.camera];
  return stills ? name : `${name} · ${formatTime(toSharedTime(doubt.camera, doubt.start), 1)} · ${formatDuration(doubt)}`;
}

function emptyCardText() {
  if (state.queue.open) return ["", "No doubt in hand", "Press N for the first in the queue."];
  if (state.queue.pending) return ["", "Looking for doubts…", "They will appear here. You can watch and correct meanwhile."];
  return ["", "No doubt is open", "Press G to render, verify and sign off."];
}

function renderCard() {
  const { doubt } = state;
  const card = doubt ? [(doubt.open ? "" : "Closed · ") + describeLocation(doubt), doubt.why, doubt.detail] : emptyCardText();
  ["where", "why", "detail"].forEach((part, n) => setText(byId(`doubt-${part}`), card[n]));
  byId("doubt").dataset.open = String(Boolean(doubt?.open));
  byId("loupe").hidden = !doubt;
}

const renderQueue = onChange(({ doubts, open }) => {
  const rows = doubts.map((doubt) => {
    const click = () => goToDoubt(doubt).catch(showError);
    const texts = [createElement("span", {}, doubt.why), createElement("small", {}, describeLocation(doubt))];
    return createElement("li", {}, createElement("button", { class: "row open", title: doubt.why, click }, ...texts));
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

async function selectRecording(id) {
  editedRecordings.length = 0; // undo now applies to the chosen recording
  if (await openRecording(id)) await goToFirstDoubt();
}

const renderRecordings = onChange(({ recordings }, current) => {
  const rows = recordings.map(({ id, name, open, total, signed, fault }) => {
    const status = signed ? "Signed off" : `${formatNumber(total - open)} of ${formatNumber(total)}`;
    const row = createElement(
      "button",
      { class: "row", "aria-current": id === current, click: () => selectRecording(id).catch(showError) },
      createElement("span", {}, name),
      createElement("span", { class: "quiet" }, fault ? "Cannot be opened" : status),
      createElement("progress", { value: total ? 1 - open / total : Number(!fault), "aria-hidden": true }),
    );
    return createElement("li", {}, row);
  });
  replaceRows(byId("recordings"), rows);
  byId("recordings-part").hidden = recordings.length < 2;
});

export function renderDoubtsPanel() {
  const { queue, recording, doubt, panel } = state;
  renderCard();
  renderQueue(queue, recording.id);
  highlightCurrent(queue, doubt, recording.id, panel);
  renderRecordings(queue, recording.id);
}
