// What can be said of a whole study, from the list of its recordings.

import { formatCount, formatList, formatNumber } from "./format.js";

const NOT_REVIEWABLE = { failed: "failed", "not run": "not run", unfinished: "unfinished", loading: "still loading" };

/** A recording that has not been read yet has no cameras. @param {RecordingSummary} recording */
export const isReviewable = ({ fault, cameras }) => !fault && cameras > 0;

/** Such as "1 failed and 2 not run", or "" if every recording has been analysed. @param {RecordingSummary[]} recordings */
export function describeUnreviewable(recordings) {
  const counts = Object.entries(NOT_REVIEWABLE).map(([state, words]) => {
    const { length } = recordings.filter((recording) => recording.state === state);
    return length ? `${formatNumber(length)} ${words}` : "";
  });
  return formatList(counts.filter(Boolean));
}

/** @param {RecordingSummary[]} recordings */
export function describeSigned(recordings) {
  const [signed, rest] = [recordings.filter((recording) => recording.signed_by).length, describeUnreviewable(recordings)];
  return `${formatNumber(signed)} of ${formatCount(recordings.length, "recording")} signed off${rest && `; ${rest}`}.`;
}
