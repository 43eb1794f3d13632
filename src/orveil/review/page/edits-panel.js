// The standing edits, and among them the zones.

import { sharedSpan } from "./clock.js";
import { byId, element, fill, onChange, write } from "./dom.js";
import { revoke } from "./edits.js";
import { complain, mode, state } from "./state.js";
import { focusOn, seek } from "./transport.js";
import { number } from "./words.js";

function row({ id, summary, spans: [span] }, verb) {
  const visit = () => {
    if (!span) return;
    focusOn(span.camera);
    seek(sharedSpan(span).start, { playing: false });
  };
  const remove = () => revoke(id).catch(complain);
  return element(
    "li",
    {},
    element("button", { class: `row ${span?.mark ?? "closed"}`, click: visit }, element("span", {}, summary)),
    element("button", { "aria-label": `${verb}: ${summary}`, click: remove }, verb),
  );
}

const list = onChange((edits, asksForZones) => {
  const zones = edits.filter(({ spans }) => spans[0]?.mark === "zone");
  fill(byId("zones"), asksForZones ? zones.map((edit) => row(edit, "Remove")) : []);
  fill(byId("edits"), asksForZones ? [] : edits.toReversed().map((edit) => row(edit, "Revoke")));
  write(byId("edit-count"), edits.length ? number(edits.length) : "");
});

export const showEdits = () => list(state.recording.edits, mode() === "zones");
