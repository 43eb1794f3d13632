// Identifies doubts and their parts. A track of covers has the same shape as a doubt.

/** @param {Doubt} doubt @returns {DoubtRef} */
export const doubtRef = ({ recording, id }) => ({ recording, id });
/** @param {DoubtRef} doubt */
export const doubtKey = ({ recording, id }) => `${recording}/${id}`;
/** @param {DoubtRef} a @param {DoubtRef | null} b */
export const isSameDoubt = (a, b) => a.id === b?.id && a.recording === b?.recording;
/** @param {Part} part */
export const partKey = ({ camera, start, end, kind, box }) => `${camera}/${start}/${end}/${kind}/${box}`;
/** @param {Doubt | null} doubt */
export const isTrack = (doubt) => doubt?.kind === "cover";
