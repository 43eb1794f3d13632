// Everything that a key or a button can do. The help sheet and the hints are made from this.

import { sharedSpan } from "./clock.js";
import { byId } from "./dom.js";
import * as edits from "./edits.js";
import { judgeSample, nextSample, startJob } from "./finishing.js";
import { clamp } from "./geometry.js";
import { abandonDrag, select } from "./gestures.js";
import { goTo, neighbour } from "./queue.js";
import { trail } from "./saving.js";
import { toggleMagnified, views } from "./stage.js";
import { state, update } from "./state.js";
import { zoom } from "./timeline-scale.js";
import * as transport from "./transport.js";

const WATCHING = ["zones", "review"];
const ALWAYS = [...WATCHING, "sample"];

// Each gives the reason why a command cannot run now, if there is one.
const onlyPictures = () => state.recording?.stills && "That is for video. These are unrelated pictures.";
const noSpan = () => onlyPictures() || (!state.span && edits.NO_SPAN);
const noDoubt = () => !state.doubt && "Go to a doubt first.";
const unseen = () => noDoubt() || ((!state.seen || state.closing) && "Wait until this doubt is on screen.");
const emptyQueue = () => !state.queue.doubts.length && "No doubt is open.";
const jobRuns = () => state.job.running && "Wait for the job that is running.";
const sampleUnseen = () =>
  (state.saving || state.sample?.judged || views.get(state.focus)?.shot?.frame !== state.sample?.frame) &&
  "Wait until the frame is on screen.";

function go(by) {
  update({ panel: "doubts", message: null });
  return goTo(neighbour(by));
}

function selectNextCover() {
  const view = views.get(state.focus);
  const covers = (view.shot?.covers ?? []).toSorted((a, b) => a.box[0] - b.box[0]);
  const place = covers.findIndex(({ box }) => String(box) === String(state.cover?.box));
  update({ tool: "box" });
  if (covers.length) select(view, covers[(place + 1) % covers.length]);
}

function cancel() {
  update({ message: null });
  if (abandonDrag()) return;
  if (state.cover) update({ cover: null });
  else if (state.tool !== "box") update({ tool: "box" });
  else if (state.span) transport.selectSpan(null);
}

function turnCamera(by) {
  const { length } = state.recording.cameras;
  transport.focusOn((state.focus + by + length) % length);
}

const choice = (field, value, more) => ({
  run: () => update({ [field]: value, message: null, ...more }),
  pressed: () => state[field] === value,
});
const toolChoice = (name) => choice("tool", name, { cover: null });
const moving = (run) => ({ run, modes: WATCHING, repeats: true });

// `modes` is ["review"] unless given. `unless` may forbid it. Only what `repeats` follows a held key.
export const groups = {
  Doubts: {
    next: { keys: ["N", "↓"], does: "Next doubt", run: () => go(1), unless: emptyQueue },
    previous: { keys: ["↑", "P"], does: "Previous doubt", run: () => go(-1), unless: emptyQueue },
    accept: {
      keys: ["A"], does: "Accept as it now is, and go on", run: () => edits.closeDoubt("accept"), unless: unseen,
    },
    dismiss: {
      keys: ["D"], does: "Dismiss all doubts like this one", run: () => edits.closeDoubt("dismiss"), unless: unseen,
    },
    undo: {
      keys: ["U", "Ctrl+Z"], does: "Undo", run: edits.undo, modes: WATCHING,
      unless: () => (state.saving && "Wait until it is saved.") || (!state.recording?.undo && !trail.length && "There is nothing to undo."),
    },
  },
  Playing: {
    play: { keys: ["Space"], does: "Play or pause", run: transport.togglePlay, modes: WATCHING },
    back: { keys: ["←"], does: "One frame back", ...moving(() => transport.step(-1)) },
    forward: { keys: ["→"], does: "One frame on", ...moving(() => transport.step(1)) },
    "second-back": { keys: ["Shift+←"], does: "One second back", ...moving(() => transport.seek(state.time - 1)) },
    "second-on": { keys: ["Shift+→"], does: "One second on", ...moving(() => transport.seek(state.time + 1)) },
    start: { keys: ["Home"], does: "To the start", ...moving(() => transport.seek(-Infinity)) },
    end: { keys: ["End"], does: "To the end", ...moving(() => transport.seek(Infinity)) },
    slower: { keys: ["["], does: "Slower", ...moving(() => transport.changeSpeed(-1)) },
    faster: { keys: ["]"], does: "Faster", ...moving(() => transport.changeSpeed(1)) },
    loop: {
      keys: ["L"], does: "Loop the span, or else the doubt", run: transport.toggleLoop,
      pressed: () => Boolean(state.loop), unless: () => onlyPictures() || (!state.loop && !state.doubt && noSpan()),
    },
  },
  "The span": {
    in: { keys: ["I"], does: "Start the span here", run: () => transport.mark("start"), unless: onlyPictures },
    out: { keys: ["O"], does: "End the span here", run: () => transport.mark("end"), unless: onlyPictures },
    "doubt-span": {
      keys: ["S"], does: "Select the doubt's span", unless: () => onlyPictures() || noDoubt(),
      run: () => {
        transport.selectSpan(sharedSpan(state.doubt));
        transport.seek(clamp(state.time, state.span.start, state.span.end), { loop: state.span });
      },
    },
    cancel: { keys: ["Esc"], does: "Drop the cover, the tool, then the span", run: cancel, modes: WATCHING },
  },
  Correcting: {
    box: { keys: ["B"], does: "Draw a box that is tracked both ways", ...toolChoice("box") },
    zone: { keys: ["R"], does: "Draw a fixed zone", ...toolChoice("zone") },
    body: { keys: ["W"], does: "Cover a whole body in all cameras", ...toolChoice("body"), unless: onlyPictures },
    clear: { keys: ["C"], does: "Leave a consenting person clear", ...toolChoice("clear") },
    "next-cover": { keys: ["T"], does: "Select the next cover in the picture", run: selectNextCover },
    delete: {
      keys: ["Del", "Backspace"], shown: ["Del"], does: "Delete the selected cover", run: () => edits.remove(state.cover),
      modes: WATCHING, unless: () => !state.cover && "Click a cover to select it first.",
    },
    blackout: { keys: ["K"], does: "Black out the span in this camera", run: () => edits.blackOut(false), unless: () => !onlyPictures() && noSpan() },
    "blackout-all": { keys: ["Shift+K"], does: "Black out the span in all cameras", run: () => edits.blackOut(true), unless: noSpan },
    cut: { keys: ["X"], does: "Cut the span from all cameras", run: edits.cut, unless: noSpan },
  },
  Looking: {
    released: {
      keys: ["V"], does: "Covers as released, or see-through", modes: WATCHING,
      run: () => update({ opaque: !state.opaque }), pressed: () => state.opaque,
    },
    magnify: {
      keys: ["Z"], does: "Magnify the doubt or the selected cover", modes: ALWAYS,
      run: toggleMagnified, pressed: () => state.magnified || views.get(state.focus)?.zoom > 1,
    },
    enlarge: {
      keys: ["F"], does: "Enlarge the camera in focus", modes: WATCHING, pressed: () => state.enlarged && state.canEnlarge,
      run: () => update({ enlarged: !state.enlarged }), unless: () => !state.canEnlarge && "It is as large as fits. Z magnifies it.",
    },
    camera: { keys: [..."123456789"], shown: ["1 to 9"], does: "Focus on that camera", ...moving((key) => transport.focusOn(key - 1)) },
    "previous-camera": { keys: [","], does: "Previous camera or picture", ...moving(() => turnCamera(-1)) },
    "next-camera": { keys: ["."], does: "Next camera or picture", ...moving(() => turnCamera(1)) },
    "zoom-in": { keys: ["+", "="], does: "Zoom the timeline in", ...moving(() => zoom(2)) },
    "zoom-out": { keys: ["−"], does: "Zoom the timeline out", ...moving(() => zoom(0.5)) },
    "zoom-all": { keys: ["0"], does: "Show the whole timeline", ...moving(() => zoom(0)) },
  },
  Panels: {
    "doubts-panel": { keys: ["Q"], does: "The queue of doubts", ...choice("panel", "doubts") },
    "edits-panel": { keys: ["E"], does: "The list of edits", ...choice("panel", "edits") },
    "finish-panel": { keys: ["G"], does: "Render, verify and sign off", ...choice("panel", "finish") },
    "zones-done": { keys: ["Shift+Enter"], does: "Done with the first screen's zones", run: edits.finishZones, modes: ["zones"] },
    help: { keys: ["?"], does: "This sheet", run: () => byId("help").showModal(), modes: ALWAYS },
    render: { keys: [], does: "Paint the files again, with the edits", run: () => startJob("render"), unless: jobRuns },
    verify: { keys: [], does: "Check the rendered files", run: () => startJob("verify"), unless: jobRuns },
    sample: { keys: [], does: "Check frames drawn at random", run: nextSample },
  },
  "The random sample": {
    "no-face": { keys: ["A"], does: "No face shows", run: () => judgeSample(false), modes: ["sample"], unless: sampleUnseen },
    face: { keys: ["M"], does: "A face shows", run: () => judgeSample(true), modes: ["sample"], unless: sampleUnseen },
    "stop-sample": { keys: ["Esc"], does: "Stop checking", run: () => update({ sample: null }), modes: ["sample"] },
  },
};

export const commands = Object.assign({}, ...Object.values(groups));
