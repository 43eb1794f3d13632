// The sheet of keys.

import { groups } from "./commands.js";
import { byId, element } from "./dom.js";

const POINTER = [
  ["Picture", "Drag to draw. Click a cover, then drag it or a corner. Wheel to zoom, Shift and drag to pan."],
  ["Timeline", "Drag the ruler to scrub, or a lane to select a span. Wheel to zoom, Shift and wheel to pan."],
];

function section(title, rows) {
  const items = rows.flatMap(([keys, does]) => [element("dt", {}, ...keys), element("dd", {}, does)]);
  return element("section", {}, element("h3", {}, title), element("dl", {}, ...items));
}

export function writeHelp() {
  for (const [title, commands] of Object.entries(groups)) {
    const keyed = Object.values(commands).filter(({ keys }) => keys.length);
    const rows = keyed.map((c) => [(c.shown ?? c.keys).map((key) => element("kbd", {}, key)), c.does]);
    byId("keys").append(section(title, rows));
  }
  byId("keys").append(section("The pointer", POINTER.map(([where, does]) => [[where], does])));
}
