// The page's state. Everything on screen is rendered from it.

/** @type {State} */
export const state = {
  mode: "opening", // which screen shows
  returnTo: null, // the screen that the player was opened from, if it should lead back there
  reviewer: "",
  queue: /** @type {Queue} */ ({ open: 0, total: 0, pending: false, recordings: [], doubts: [] }),
  recording: null, // the one in the player
  sheet: null,
  job: { running: false },
  connectionError: "", // why the server is unreachable
  saving: "", // status text while a save is in progress
  unsaved: false, // whether the last save failed
  message: null,

  doubt: null,
  part: null, // the part of the doubt that is shown
  seenParts: [], // the keys of those that have been on screen
  others: [], // where other cameras see the person of this part
  leavingDoubt: false, // until the next doubt is selected
  zonesShown: [], // the cameras that have been on the zones screen
  offer: null, // the id of the chosen text on that screen
  seenOffer: null, // and of the last whose frame has been on screen
  sample: null, // the random frame being checked
  sampleBound: 0.01,

  // All on the shared clock.
  time: 0,
  span: null,
  loop: null,
  playing: false,
  speed: 1,
  listening: null, // the sound that the reviewer turned on

  focus: 0, // camera index
  enlarged: true,
  canEnlarge: false,
  magnified: false,
  opaque: false,
  tool: "box",
  cover: null, // the selected cover
  panel: "doubts",
};

/** @type {(() => void)[]} */
const listeners = [];
let scheduled = false;

/** @param {() => void} listener */
export const subscribe = (listener) => listeners.push(listener);

/** Applies the changes, and notifies the listeners once per microtask. @param {Partial<State>} changes */
export function update(changes = {}) {
  Object.assign(state, changes);
  if (scheduled) return;
  scheduled = true;
  queueMicrotask(() => {
    scheduled = false;
    for (const listener of listeners) listener();
  });
}

/** @param {string} text @param {Tone} tone */
export const showMessage = (text, tone = "done") => update({ message: { text, tone } });

/** An expected failure with a message for the reviewer, as opposed to a bug. */
export class UserError extends Error {}

/** @param {Error} error */
export function showError(error) {
  showMessage(error.message, "error");
  if (!(error instanceof UserError)) console.error(error);
}

/** Why the review cannot start yet, or false. In a study, every edit must have its reviewer. */
export const needsName = () => state.queue.study && !state.reviewer && "Enter your name first.";

export const cameraNoun = () => (state.recording.stills ? "photograph" : "camera");
export const currentTool = () => (state.mode === "zones" ? "zone" : state.tool);
export const showsOneCamera = () => state.recording.stills || state.recording.cameras.length > 9;

export function visibleCameras() {
  return showsOneCamera() || state.sample ? [state.focus] : [...state.recording.cameras.keys()];
}

export const currentOffer = () => state.recording.offers.find(({ id }) => id === state.offer);

/** What plays with the pictures. A doubt about sound plays it unasked. @returns {Sound | null} */
export function currentSound() {
  const { mode, recording, focus, part, listening } = state;
  if (mode !== "review" || !recording?.cameras[focus].sound) return null;
  return listening ?? (part?.topic === "sound" && part.camera === focus ? "released" : null);
}

/** Only the covers of heads follow a track, and can be moved. @param {Cover} cover */
export const isFixedCover = (cover) => !["model", "doubtful", "drawn"].includes(cover.source);
/** @param {Cover | null} cover */
export const isObjectCover = (cover) => ["text", "screen"].includes(cover?.source);

/** What can be done with a fixed cover. @param {Cover} cover */
export function describeFixedCover({ source }) {
  return {
    text: "This covers text. Shift+R keeps its place in view.",
    screen: "This covers a screen. Shift+R keeps its place in view.",
    outside: "The endoscope seems to be outside the body. If it is not, Shift+L lifts the blackout.",
    keep: "Del removes this keep zone whole.",
  }[source] ?? `Del removes this ${source} whole.`;
}
