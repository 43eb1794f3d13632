// On the check for screens and text: what orveil hides by itself, and the text that verify found.

import { goToOffer } from "../actions/offers.js";
import { toSharedTime } from "../core/clock.js";
import { byId, createElement, onChange, replaceRows, setText } from "../core/dom.js";
import { formatCount, formatList, formatNumber, formatTime } from "../core/format.js";
import { boxSize } from "../core/geometry.js";
import { state } from "../core/state.js";

const MAX_ROWS = 200;

/** @param {Recording} recording */
function describeHidden({ cameras }) {
  const hidden = ["text", "screens"].flatMap((kind) => {
    const names = cameras.filter(({ hides }) => hides.includes(kind)).map(({ name }) => name);
    if (!names.length) return [];
    return names.length < cameras.length ? `${kind} (in ${formatList(names)})` : kind;
  });
  if (!hidden.length) return "orveil covers only people here.";
  return `orveil covers ${formatList(hidden)}, but may miss some.`;
}

/** @param {Offer} offer @param {string | null} current */
function createRow(offer, current) {
  const { cameras, stills } = state.recording;
  const place = [cameras[offer.camera].name, ...(stills ? [] : [formatTime(toSharedTime(offer.camera, offer.time), 1)])];
  const size = `${boxSize(offer.box).map(Math.round).join(" × ")} px`;
  const attributes = { class: "row open", "aria-current": offer.id === current, click: () => goToOffer(offer) };
  const texts = [createElement("span", {}, place.join(" · ")), createElement("span", { class: "quiet" }, size)];
  return createElement("li", {}, createElement("button", attributes, ...texts));
}

const renderPanel = onChange((/** @type {Recording} */ recording, current) => {
  const { offers } = recording;
  setText(byId("zones-hidden"), describeHidden(recording));
  byId("zones-panel").dataset.offers = String(offers.length > 0);
  const listed = offers.length > MAX_ROWS ? `. The first ${formatNumber(MAX_ROWS)}:` : "";
  setText(byId("offers-title"), `Verify found text in ${formatCount(offers.length, "place")}${listed}`);
  replaceRows(byId("offers"), offers.slice(0, MAX_ROWS).map((offer) => createRow(offer, current)));
  byId("offers").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
});

export const renderOffers = () => state.mode === "zones" && renderPanel(state.recording, state.offer);
