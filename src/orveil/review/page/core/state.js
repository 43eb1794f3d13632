// The page's state. Everything on screen is rendered from it.

/** @type {State} */
export const state = {
  queue: { open: 0, total: 0, pending: false, recordings: [], doubts: [] },
  recording: null,
  job: { running: false },
  connectionError: "", // why the server is unreachable
  saving: "", // status text while a save is in progress
  unsaved: false, // whether the last save failed
  message: null,

  doubt: null,
  doubtSeen: false, // whether the doubt has been on screen yet
  closingDoubt: false, // until the next doubt is selected
  sample: null, // the random frame being checked

  // All on the shared clock.
  time: 0,
  span: null,
  loop: null,
  playing: false,
  speed: 1,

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

/** @returns {Mode} */
export function currentMode() {
  if (!state.recording) return "opening";
  if (!state.recording.zones_checked) return "zones";
  return state.sample ? "sample" : "review";
}

export const currentTool = () => (currentMode() === "zones" ? "zone" : state.tool);
export const coversAreOpaque = () => state.opaque || currentMode() === "sample";
export const showsOneCamera = () => state.recording.stills || state.recording.cameras.length > 9;

export function visibleCameras() {
  return showsOneCamera() || state.sample ? [state.focus] : [...state.recording.cameras.keys()];
}

/** Zones and blackouts cannot be moved, only revoked whole. @param {Cover} cover */
export const isFixedCover = (cover) => ["zone", "blackout"].includes(cover.source);
