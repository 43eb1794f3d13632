// Goes through the text that verify found, which the check for screens and text offers as zones.

import { toSharedTime } from "../core/clock.js";
import { currentOffer, state, update } from "../core/state.js";
import { focusCamera, seek } from "../playback/transport.js";
import { saveEdit } from "./saving.js";

/** @param {Offer | undefined} offer */
export function goToOffer(offer) {
  update({ offer: offer?.id ?? null });
  if (!offer) return;
  focusCamera(offer.camera);
  seek(toSharedTime(offer.camera, offer.time), { playing: false });
}

/** @param {1 | -1} by */
export function stepOffers(by) {
  const { offers } = state.recording;
  const index = offers.indexOf(currentOffer());
  goToOffer(offers.at(index < 0 ? 0 : (index + by) % offers.length));
}

/** @param {"cover-text" | "dismiss-text"} answer */
export async function answerOffer(answer) {
  const index = state.recording.offers.indexOf(currentOffer());
  await saveEdit({ do: answer, offer: state.offer });
  if (state.mode === "zones") goToOffer(state.recording.offers[index] ?? state.recording.offers[0]);
}

export const coverAllOffers = () => saveEdit({ do: "cover-text" });
