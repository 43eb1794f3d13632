// The Edits panel, and the list of zones on the first screen.

import { revokeEdit } from "../actions/edits.js";
import { runOnce } from "../actions/once.js";
import { toSharedSpan } from "../core/clock.js";
import { byId, createElement, onChange, replaceRows, setText } from "../core/dom.js";
import { formatCount, formatNumber } from "../core/format.js";
import { cameraNoun, showError, state } from "../core/state.js";
import { focusCamera, seek } from "../playback/transport.js";

/** @param {Edit} edit @param {string} verb */
function createRow({ id, summary, by, spans: [span] }, verb) {
  const goToEdit = () => {
    if (!span) return;
    focusCamera(span.camera);
    seek(toSharedSpan(span).start, { playing: false });
  };
  const remove = () => runOnce(revokeEdit, () => revokeEdit(id)).catch(showError);
  const texts = [createElement("span", {}, summary), ...(by ? [createElement("small", {}, by)] : [])];
  return createElement(
    "li",
    {},
    createElement("button", { class: `row ${span?.mark ?? "closed"}`, click: goToEdit }, ...texts),
    createElement("button", { "aria-label": `${verb}: ${summary}`, click: remove }, verb),
  );
}

const renderLists = onChange((edits, inZonesMode) => {
  const zones = edits.filter(({ spans }) => spans[0]?.mark === "zone");
  replaceRows(byId("zones"), inZonesMode ? zones.map((edit) => createRow(edit, "Remove")) : []);
  replaceRows(byId("edits"), inZonesMode ? [] : edits.toReversed().map((edit) => createRow(edit, "Revoke")));
  setText(byId("edit-count"), edits.length ? formatNumber(edits.length) : "");
});

function describeZonesShown() {
  const { cameras, zones_unchecked: unchecked } = state.recording;
  const left = unchecked.filter((camera) => !state.zonesShown.includes(camera)).length;
  if (!left || cameras.length === 1) return "";
  const share = `${formatNumber(left)} of ${formatCount(cameras.length, cameraNoun())}`;
  return `${share} not shown yet. Only what was shown counts as checked.`;
}

export function renderEditsPanel() {
  renderLists(state.recording.edits, state.mode === "zones");
  if (state.mode === "zones") setText(byId("zones-shown"), describeZonesShown());
}
