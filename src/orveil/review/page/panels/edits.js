// The Edits panel, and the list of zones on the first screen.

import { revokeEdit } from "../actions/edits.js";
import { toSharedSpan } from "../core/clock.js";
import { byId, createElement, onChange, replaceRows, setText } from "../core/dom.js";
import { formatNumber } from "../core/format.js";
import { currentMode, showError, state } from "../core/state.js";
import { focusCamera, seek } from "../playback/transport.js";

/** @param {Edit} edit @param {string} verb */
function createRow({ id, summary, spans: [span] }, verb) {
  const goToEdit = () => {
    if (!span) return;
    focusCamera(span.camera);
    seek(toSharedSpan(span).start, { playing: false });
  };
  const remove = () => revokeEdit(id).catch(showError);
  return createElement(
    "li",
    {},
    createElement("button", { class: `row ${span?.mark ?? "closed"}`, click: goToEdit }, createElement("span", {}, summary)),
    createElement("button", { "aria-label": `${verb}: ${summary}`, click: remove }, verb),
  );
}

const renderLists = onChange((edits, inZonesMode) => {
  const zones = edits.filter(({ spans }) => spans[0]?.mark === "zone");
  replaceRows(byId("zones"), inZonesMode ? zones.map((edit) => createRow(edit, "Remove")) : []);
  replaceRows(byId("edits"), inZonesMode ? [] : edits.toReversed().map((edit) => createRow(edit, "Revoke")));
  setText(byId("edit-count"), edits.length ? formatNumber(edits.length) : "");
});

export const renderEditsPanel = () => renderLists(state.recording.edits, currentMode() === "zones");
