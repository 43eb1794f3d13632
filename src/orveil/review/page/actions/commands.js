// Every command that a key or a button can run. The help dialog and the tooltips are built from this table.

import { toSharedSpan } from "../core/clock.js";
import { byId } from "../core/dom.js";
import { clamp } from "../core/geometry.js";
import { state, update } from "../core/state.js";
import * as transport from "../playback/transport.js";
import { zoomTimeline } from "../timeline/scale.js";
import { cancelDrag, selectCover } from "../viewer/gestures.js";
import { toggleMagnified, views } from "../viewer/stage.js";
import * as edits from "./edits.js";
import { editedRecordings } from "./edits.js";
import { adjacentDoubt, goToDoubt } from "./queue.js";
import { answerSample, loadNextSample, startJob } from "./release.js";

/** @type {Mode[]} */
const PLAYBACK_MODES = ["zones", "review"];
/** @type {Mode[]} */
const ALL_MODES = [...PLAYBACK_MODES, "sample"];

// Preconditions. Each returns why a command cannot run now, or a falsy value if it can.
const needsVideo = () => state.recording?.stills && "That is for video. These are unrelated pictures.";
const needsSpan = () => needsVideo() || (!state.span && edits.NO_SPAN);
const needsDoubt = () => !state.doubt && "Go to a doubt first.";
const needsDoubtShown = () =>
  needsDoubt() || ((!state.doubtSeen || state.closingDoubt) && "Wait until this doubt is on screen.");
const needsOpenDoubt = () => !state.queue.doubts.length && "No doubt is open.";
const needsNoJob = () => state.job.running && "Wait for the job that is running.";
const needsSampleShown = () =>
  (state.saving || state.sample?.answered || views.get(state.focus)?.content?.frame !== state.sample?.frame) &&
  "Wait until the frame is on screen.";

function stepQueue(by) {
  update({ panel: "doubts", message: null });
  return goToDoubt(adjacentDoubt(by));
}

function selectNextCover() {
  const view = views.get(state.focus);
  const covers = (view.content?.covers ?? []).toSorted((a, b) => a.box[0] - b.box[0]);
  const index = covers.findIndex(({ box }) => String(box) === String(state.cover?.box));
  update({ tool: "box" });
  if (covers.length) selectCover(view, covers[(index + 1) % covers.length]);
}

function cancel() {
  update({ message: null });
  if (cancelDrag()) return;
  if (state.cover) update({ cover: null });
  else if (state.tool !== "box") update({ tool: "box" });
  else if (state.span) transport.selectSpan(null);
}

function cycleCamera(by) {
  const { length } = state.recording.cameras;
  transport.focusCamera((state.focus + by + length) % length);
}

/** @param {keyof State} field @param {string} value @param {Partial<State>} [more] */
const setter = (field, value, more) => ({
  run: () => update({ [field]: value, message: null, ...more }),
  pressed: () => state[field] === value,
});
const toolSetter = (name) => setter("tool", name, { cover: null });
const repeatable = (run) => ({ run, modes: PLAYBACK_MODES, repeats: true });

// `modes` defaults to ["review"]. `unless` is a precondition. `repeats` lets a held key repeat the command.
/** @type {Record<string, Record<string, Command>>} */
export const commandGroups = {
  Doubts: {
    next: { keys: ["N", "↓"], help: "Next doubt", run: () => stepQueue(1), unless: needsOpenDoubt },
    previous: { keys: ["↑", "P"], help: "Previous doubt", run: () => stepQueue(-1), unless: needsOpenDoubt },
    accept: {
      keys: ["A"], help: "Accept as it now is, and go on", run: () => edits.closeDoubt("accept"), unless: needsDoubtShown,
    },
    dismiss: {
      keys: ["D"], help: "Dismiss all doubts like this one", run: () => edits.closeDoubt("dismiss"), unless: needsDoubtShown,
    },
    undo: {
      keys: ["U", "Ctrl+Z"], help: "Undo", run: edits.undo, modes: PLAYBACK_MODES,
      unless: () =>
        (state.saving && "Wait until it is saved.") ||
        (!state.recording?.undo && !editedRecordings.length && "There is nothing to undo."),
    },
  },
  Playing: {
    play: { keys: ["Space"], help: "Play or pause", run: transport.togglePlay, modes: PLAYBACK_MODES },
    back: { keys: ["←"], help: "One frame back", ...repeatable(() => transport.stepFrames(-1)) },
    forward: { keys: ["→"], help: "One frame on", ...repeatable(() => transport.stepFrames(1)) },
    "second-back": { keys: ["Shift+←"], help: "One second back", ...repeatable(() => transport.seek(state.time - 1)) },
    "second-on": { keys: ["Shift+→"], help: "One second on", ...repeatable(() => transport.seek(state.time + 1)) },
    start: { keys: ["Home"], help: "To the start", ...repeatable(() => transport.seek(-Infinity)) },
    end: { keys: ["End"], help: "To the end", ...repeatable(() => transport.seek(Infinity)) },
    slower: { keys: ["["], help: "Slower", ...repeatable(() => transport.changeSpeed(-1)) },
    faster: { keys: ["]"], help: "Faster", ...repeatable(() => transport.changeSpeed(1)) },
    loop: {
      keys: ["L"], help: "Loop the span, or else the doubt", run: transport.toggleLoop,
      pressed: () => Boolean(state.loop), unless: () => needsVideo() || (!state.loop && !state.doubt && needsSpan()),
    },
  },
  "The span": {
    in: { keys: ["I"], help: "Start the span here", run: () => transport.setSpanEnd("start"), unless: needsVideo },
    out: { keys: ["O"], help: "End the span here", run: () => transport.setSpanEnd("end"), unless: needsVideo },
    "doubt-span": {
      keys: ["S"], help: "Select the doubt's span", unless: () => needsVideo() || needsDoubt(),
      run: () => {
        transport.selectSpan(toSharedSpan(state.doubt));
        transport.seek(clamp(state.time, state.span.start, state.span.end), { loop: state.span });
      },
    },
    cancel: { keys: ["Esc"], help: "Drop the cover, the tool, then the span", run: cancel, modes: PLAYBACK_MODES },
  },
  Correcting: {
    box: { keys: ["B"], help: "Draw a box that is tracked both ways", ...toolSetter("box") },
    zone: { keys: ["R"], help: "Draw a fixed zone", ...toolSetter("zone") },
    body: { keys: ["W"], help: "Cover a whole body in all cameras", ...toolSetter("body"), unless: needsVideo },
    clear: { keys: ["C"], help: "Leave a consenting person clear", ...toolSetter("clear") },
    "next-cover": { keys: ["T"], help: "Select the next cover in the picture", run: selectNextCover },
    delete: {
      keys: ["Del", "Backspace"], keyLabels: ["Del"], help: "Delete the selected cover", modes: PLAYBACK_MODES,
      run: () => edits.deleteCover(state.cover), unless: () => !state.cover && "Click a cover to select it first.",
    },
    blackout: {
      keys: ["K"], help: "Black out the span in this camera",
      run: () => edits.blackOut(false), unless: () => !needsVideo() && needsSpan(),
    },
    "blackout-all": {
      keys: ["Shift+K"], help: "Black out the span in all cameras", run: () => edits.blackOut(true), unless: needsSpan,
    },
    cut: { keys: ["X"], help: "Cut the span from all cameras", run: edits.cutSpan, unless: needsSpan },
  },
  Looking: {
    released: {
      keys: ["V"], help: "Covers as released, or see-through", modes: PLAYBACK_MODES,
      run: () => update({ opaque: !state.opaque }), pressed: () => state.opaque,
    },
    magnify: {
      keys: ["Z"], help: "Magnify the doubt or the selected cover", modes: ALL_MODES,
      run: toggleMagnified, pressed: () => state.magnified || views.get(state.focus)?.zoom > 1,
    },
    enlarge: {
      keys: ["F"], help: "Enlarge the camera in focus", modes: PLAYBACK_MODES, pressed: () => state.enlarged && state.canEnlarge,
      run: () => update({ enlarged: !state.enlarged }),
      unless: () => !state.canEnlarge && "It is as large as fits. Z magnifies it.",
    },
    camera: {
      keys: [..."123456789"], keyLabels: ["1 to 9"], help: "Focus on that camera",
      ...repeatable((key) => transport.focusCamera(key - 1)),
    },
    "previous-camera": { keys: [","], help: "Previous camera or picture", ...repeatable(() => cycleCamera(-1)) },
    "next-camera": { keys: ["."], help: "Next camera or picture", ...repeatable(() => cycleCamera(1)) },
    "zoom-in": { keys: ["+", "="], help: "Zoom the timeline in", ...repeatable(() => zoomTimeline(2)) },
    "zoom-out": { keys: ["−"], help: "Zoom the timeline out", ...repeatable(() => zoomTimeline(0.5)) },
    "zoom-all": { keys: ["0"], help: "Show the whole timeline", ...repeatable(() => zoomTimeline(0)) },
  },
  Panels: {
    "doubts-panel": { keys: ["Q"], help: "The queue of doubts", ...setter("panel", "doubts") },
    "edits-panel": { keys: ["E"], help: "The list of edits", ...setter("panel", "edits") },
    "finish-panel": { keys: ["G"], help: "Render, verify and sign off", ...setter("panel", "finish") },
    "zones-done": { keys: ["Shift+Enter"], help: "Done with the first screen's zones", run: edits.finishZones, modes: ["zones"] },
    help: { keys: ["?"], help: "This sheet", run: () => byId("help").showModal(), modes: ALL_MODES },
    render: { keys: [], help: "Paint the files again, with the edits", run: () => startJob("render"), unless: needsNoJob },
    verify: { keys: [], help: "Check the rendered files", run: () => startJob("verify"), unless: needsNoJob },
    sample: { keys: [], help: "Check frames drawn at random", run: loadNextSample },
  },
  "The random sample": {
    "no-face": {
      keys: ["A"], help: "No face shows", run: () => answerSample(false), modes: ["sample"], unless: needsSampleShown,
    },
    face: { keys: ["M"], help: "A face shows", run: () => answerSample(true), modes: ["sample"], unless: needsSampleShown },
    "stop-sample": { keys: ["Esc"], help: "Stop checking", run: () => update({ sample: null }), modes: ["sample"] },
  },
};

/** @type {Record<string, Command>} */
export const commands = Object.assign({}, ...Object.values(commandGroups));
