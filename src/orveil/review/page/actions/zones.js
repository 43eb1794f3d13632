// The check for screens and burned-in text, which opens a review.

import { state, update } from "../core/state.js";
import { focusCamera } from "../playback/transport.js";
import { goToOffer } from "./offers.js";
import { goToDoubt, goToFirstDoubt } from "./queue.js";
import { openRecording } from "./recordings.js";
import { saveEdit } from "./saving.js";
import { showOverview } from "./screens.js";

/** Begins with the text that verify found, or else the first camera or photograph that is still unchecked. */
export function showZones() {
  update({ mode: "zones", zonesShown: [], enlarged: false, playing: false, loop: null, span: null, cover: null, message: null });
  focusCamera(state.recording.zones_unchecked[0] ?? 0);
  goToOffer(state.recording.offers[0]);
}

/** From the overview, and back to it. @param {number} id */
export async function showZonesOf(id) {
  if (!(await openRecording(id))) return;
  update({ returnTo: "overview" });
  showZones();
}

/** Records only the cameras or photographs that were on screen. */
export async function finishZones() {
  const cameras = state.recording.zones_unchecked.filter((camera) => state.zonesShown.includes(camera));
  if (cameras.length) await saveEdit({ do: "zones-checked", cameras });
  if (state.mode !== "zones") return;
  if (state.returnTo === "overview") return showOverview();
  update({ mode: "review", enlarged: true, cover: null, message: null });
  await (state.doubt ? goToDoubt(state.doubt) : goToFirstDoubt());
}
