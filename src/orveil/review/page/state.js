// What the page knows. Everything on screen is drawn from this.

export const state = {
  queue: { open: 0, total: 0, pending: false, recordings: [], doubts: [] },
  recording: null,
  job: { running: false },
  gone: "", // why the server cannot be used
  saving: "", // what is being saved
  unsaved: false,
  message: null, // {text, tone}

  doubt: null,
  seen: false, // whether the doubt has been on screen yet
  closing: false, // until the next doubt is in hand
  sample: null, // {camera, frame, time} while frames are being checked

  // All on the shared clock.
  time: 0,
  span: null, // {start, end}
  loop: null, // {start, end}
  playing: false,
  speed: 1,

  focus: 0,
  enlarged: true,
  canEnlarge: false,
  magnified: false,
  opaque: false,
  tool: "box",
  cover: null, // the selected one, with its camera, frame and time
  panel: "doubts",
};

const listeners = [];
let due = false;

export const subscribe = (listener) => listeners.push(listener);

export function update(changes = {}) {
  Object.assign(state, changes);
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    for (const listener of listeners) listener();
  });
}

export const say = (text, tone = "done") => update({ message: { text, tone } });

/** Something that the reviewer should read, as opposed to a bug. */
export class Refusal extends Error {}

export function complain(error) {
  say(error.message, "error");
  if (!(error instanceof Refusal)) console.error(error);
}

export function mode() {
  if (!state.recording) return "opening";
  if (!state.recording.zones_checked) return "zones";
  return state.sample ? "sample" : "review";
}

export const tool = () => (mode() === "zones" ? "zone" : state.tool);
export const opaque = () => state.opaque || mode() === "sample";
export const oneAtATime = () => state.recording.stills || state.recording.cameras.length > 9;

export function visibleCameras() {
  return oneAtATime() || state.sample ? [state.focus] : [...state.recording.cameras.keys()];
}
