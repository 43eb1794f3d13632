// "Not a head": takes the covers off a thing such as a lamp, once the reviewer has seen what is under them.

import { cropUrl } from "../core/api.js";
import { ask, byId, createElement } from "../core/dom.js";
import { state } from "../core/state.js";
import { closeDoubt } from "./closing.js";
import { saveEdit } from "./saving.js";
import { loadSheet } from "./sheet.js";

const STATUS_TEXT = "Finding it throughout…";

/** Resolves to null if the reviewer cancels. @param {number} recording @param {Place[]} places */
async function askScope(recording, places) {
  const crops = places.filter(({ box }) => box).map((place) => cropUrl(recording, place, "outline"));
  byId("thing-crops").replaceChildren(...crops.map((src) => createElement("img", { src, alt: "What is under the covers" })));
  const answer = await ask(byId("thing"));
  byId("thing-crops").replaceChildren();
  return answer ? { do: "not-a-head", room: answer === "room" } : null;
}

/** The selected cover, or else the doubt. */
export async function clearThingInPlayer() {
  const { cover, doubt, recording } = state;
  const request = await askScope(recording.id, cover ? [cover] : doubt.parts);
  if (!request) return;
  if (cover) await saveEdit({ ...request, camera: cover.camera, time: cover.time, box: cover.box }, STATUS_TEXT, recording.id);
  else await closeDoubt(() => saveEdit({ ...request, doubt: doubt.id }, STATUS_TEXT, recording.id));
}

/** @param {Doubt} doubt */
export async function clearThingOnSheet(doubt) {
  const request = await askScope(doubt.recording, doubt.parts);
  if (!request) return;
  await saveEdit({ ...request, doubt: doubt.id }, STATUS_TEXT, doubt.recording);
  await loadSheet();
}
