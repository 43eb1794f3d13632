// Loads the crops of the sheet's tiles in order, and keeps only those that are still wanted.

import { cropUrl } from "../core/api.js";
import { doubtKey, isTrack } from "../core/doubts.js";
import { update } from "../core/state.js";

// A browser has six connections, and an accept must not wait for one.
const MAX_CONCURRENT = 3;
const RETRY_MS = 8000;

/** @type {Map<string, Crop>} */
let crops = new Map(); // most urgent first
let loading = 0;

/** @param {Crop} crop */
async function load(crop) {
  loading++;
  crop.status = "loading";
  crop.image.src = crop.url;
  try {
    await crop.image.decode();
    crop.status = "loaded";
  } catch {
    crop.status = "failed";
    setTimeout(() => {
      crop.status = "waiting";
      loadNext();
    }, RETRY_MS);
  }
  loading--;
  loadNext();
  update();
}

function loadNext() {
  for (const crop of crops.values()) if (crop.status === "waiting" && loading < MAX_CONCURRENT) load(crop);
}

/** Returns the crops of each doubt's parts. A doubt is shown with its covers filled, so that any face is
 * a leak. A track is shown with outlines, to tell a head from a lamp. @param {Doubt[]} doubts */
export function requestCrops(doubts) {
  const known = crops;
  crops = new Map();
  const listed = doubts.map((doubt) =>
    doubt.parts.map((part, n) => {
      const url = cropUrl(doubt.recording, part, isTrack(doubt) ? "outline" : "fill");
      const key = `${doubtKey(doubt)}/${n}/${url}`;
      crops.set(key, known.get(key) ?? { url, recording: doubt.recording, image: new Image(), status: "waiting" });
      return crops.get(key);
    }),
  );
  loadNext();
  return listed;
}

/** @param {number[]} recordings Those whose covers have changed. */
export function invalidateCrops(recordings) {
  for (const [key, { recording }] of crops) if (recordings.includes(recording)) crops.delete(key);
}
