// Tells the server which doubts this tab holds, so that no other reviewer gets them.

import { post } from "../core/api.js";
import { doubtRef } from "../core/doubts.js";

let lastRequest = Promise.resolve();

/** Each of these requests replaces what the tab holds, so they must arrive in order. */
function postInOrder(path, body) {
  const sent = lastRequest.then(() => post(path, body));
  lastRequest = sent.catch(() => {}); // the caller reports it
  return sent;
}

/** Resolves to those that another tab holds. @param {Doubt[]} doubts @returns {Promise<DoubtRef[]>} */
export const claim = async (doubts) => (await postInOrder("/api/claim", { doubts: doubts.map(doubtRef) })).refused;

/** @param {{count: number, skip: DoubtRef[], tracks?: number}} request
 * @returns {Promise<{tiles: Doubt[], next: Doubt[], open: number, pending?: boolean}>} */
export const claimSheet = (request) => postInOrder("/api/sheet", request);
