// Every command that a key or a button can run. The help dialog and the tooltips are built from this table.

import { toSharedSpan } from "../core/clock.js";
import { hasSound, hidesObjects, outsideWithin } from "../core/content.js";
import { byId } from "../core/dom.js";
import { isTrack, partKey } from "../core/doubts.js";
import { clamp } from "../core/geometry.js";
import {
  currentOffer, currentSound, describeFixedCover, isFixedCover, isObjectCover, needsName, state, update,
} from "../core/state.js";
import { chooseBound } from "../panels/sample.js";
import * as transport from "../playback/transport.js";
import { seenDoubts } from "../sheet/tiles.js";
import { zoomTimeline } from "../timeline/scale.js";
import { cancelDrag, selectCover, selectableCovers } from "../viewer/gestures.js";
import { toggleMagnified, views } from "../viewer/stage.js";
import { acceptDoubt, dismissDoubt } from "./closing.js";
import * as content from "./content.js";
import * as edits from "./edits.js";
import { clearThingInPlayer, clearThingOnSheet } from "./not-a-head.js";
import { answerOffer, coverAllOffers, stepOffers } from "./offers.js";
import { doubtsFromCurrent, goToFirstFree, goToNextPart, unseenParts } from "./queue.js";
import { refresh } from "./recordings.js";
import { startJob } from "./release.js";
import { answerSample, stopSample } from "./sample.js";
import { showOverview, showPlayer } from "./screens.js";
import * as sheet from "./sheet.js";
import { lastAction, undo } from "./undo.js";
import { finishZones, showZones } from "./zones.js";

/** @type {Mode[]} */
const PLAYBACK_MODES = ["zones", "review"];
/** @type {Mode[]} */
const FINISHING_MODES = ["overview", "review"];
/** @type {Mode[]} */
const QUEUE_MODES = ["overview", "sheet", "review"];
/** @type {Mode[]} */
const ALL_MODES = [...QUEUE_MODES, "zones", "sample"];

// Preconditions. Each returns why a command cannot run now, or a falsy value if it can.
const needsVideo = () => state.recording?.stills && "That is for video. These are unrelated pictures.";
const needsSpan = () => needsVideo() || (!state.span && edits.NO_SPAN);
const needsDoubt = () => !state.doubt && "Go to a doubt first.";
const needsPartShown = () =>
  needsDoubt() ||
  ((!state.seenParts.includes(partKey(state.part)) || state.leavingDoubt) &&
    `Wait until this doubt ${state.part.topic === "sound" ? "has played" : "is on screen"}.`);
const needsDoubtShown = () => needsPartShown() || (unseenParts().length > 0 && "First look at every part. J shows the next.");
const needsOpenDoubt = () => !state.queue.doubts.length && `No doubt is ${state.queue.open ? "free" : "open"}.`;
const needsNoJob = () => state.job.running && "Wait for the job that is running.";
const needsSaved = () => state.saving && "Wait until it is saved.";
const needsTile = () => !state.sheet.tiles.length && "The sheet is empty.";
const needsSampleShown = () =>
  (state.saving || state.sample?.answered || views.get(state.focus)?.content?.frame !== state.sample?.frame) &&
  "Wait until the frame is on screen.";
const needsSound = () => !hasSound() && "No sound of this recording is released.";
const needsOwnSound = () => needsSound() || (!state.recording.cameras[state.focus].sound && "This camera has no sound.");
const needsOffers = () => !state.recording?.offers.length && "No text is on offer. Verify looks for it.";
const needsOffer = () => needsOffers() || needsSaved() || (!currentOffer() && "Choose one of the places first.");
/** @param {Doubt} doubt */
const needsHeadDoubt = (doubt) => doubt.topic !== "head" && "This doubt is not about a head. Y hides what it shows.";
/** @param {Doubt} doubt */
const needsContentDoubt = (doubt) => doubt.topic === "head" && "This doubt is about a person. Drag a box over the head.";

function needsOwnCover() {
  if (!state.cover) return "Click a cover to select it first.";
  return isFixedCover(state.cover) && !state.cover.edit && describeFixedCover(state.cover);
}

function needsBlackout() {
  const span = state.recording && content.spanToLift();
  return !(span && outsideWithin(span).length) && "Go to where the endoscope is blacked out, or select a span there.";
}

function needsThing() {
  if (state.cover) return isFixedCover(state.cover) && describeFixedCover(state.cover);
  if (state.doubt?.open && needsHeadDoubt(state.doubt)) return needsHeadDoubt(state.doubt);
  return state.doubt?.open && state.doubt.box ? needsDoubtShown() : "Click a cover to select it first.";
}

function needsSeenTile() {
  const isWaiting = !seenDoubts().length && !state.sheet.tiles.every(({ doubt }) => sheet.isSetAside(doubt));
  return needsTile() || needsSaved() || (isWaiting && "Wait until the pictures are on screen.");
}

async function stepQueue(by) {
  update({ panel: "doubts", message: null, returnTo: null });
  if (state.queue.study) await refresh(); // another reviewer may have closed the next one
  return goToFirstFree(doubtsFromCurrent(by));
}

function selectNextCover() {
  const view = views.get(state.focus);
  const covers = selectableCovers(view).toSorted((a, b) => a.box[0] - b.box[0]);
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

function keepInView() {
  const { cover } = state;
  if (isObjectCover(cover)) return edits.addZone(cover.camera, cover.box, "keep");
  update({ tool: "keep", cover: null, message: null });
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
/** @param {Sound} sound */
const listener = (sound) => ({
  run: () => content.toggleListening(sound), unless: needsOwnSound, pressed: () => currentSound() === sound,
});
const repeatable = (run) => ({ run, modes: PLAYBACK_MODES, repeats: true });

/** @type {(run: (doubt: Doubt) => unknown) => Pick<Command, "run" | "modes" | "unless">} */
const onTile = (run) => ({ run: () => run(sheet.doubtAtCursor()), modes: ["sheet"], unless: needsTile });
const CURSOR_STEPS = { "←": [-1, 0], "→": [1, 0], "↑": [0, -1], "↓": [0, 1] };

// `modes` defaults to ["review"]. `unless` is a precondition. `repeats` lets a held key repeat the command.
// `edits` makes a double press count once.
/** @type {Record<string, Record<string, Command>>} */
export const commandGroups = {
  Screens: {
    overview: {
      keys: ["Shift+O"], help: "The overview of the study", run: showOverview, modes: ALL_MODES,
      pressed: () => state.mode === "overview", unless: () => !state.queue.study && "Only a folder of recordings has one.",
    },
    sheet: {
      keys: ["Shift+S"], help: "The contact sheet, or back to it", modes: QUEUE_MODES, unless: needsName,
      run: () => sheet.showSheet(state.returnTo === "sheet" ? state.sheet.tracks : null), pressed: () => state.mode === "sheet",
    },
    player: {
      keys: ["Shift+P"], help: "The player", run: showPlayer, modes: QUEUE_MODES, unless: needsName,
      pressed: () => state.mode === "review",
    },
    tracks: { keys: ["Shift+T"], help: "A sheet of this recording's tracks", run: () => sheet.showSheet(state.recording.id) },
  },
  Doubts: {
    next: { keys: ["N", "↓"], help: "Next doubt", run: () => stepQueue(1), unless: needsOpenDoubt },
    previous: { keys: ["↑", "P"], help: "Previous doubt", run: () => stepQueue(-1), unless: needsOpenDoubt },
    "next-part": { keys: ["J"], help: "Next part of this doubt", run: goToNextPart, unless: needsDoubt },
    accept: { keys: ["A"], help: "Show each part, then accept", run: acceptDoubt, unless: needsPartShown, edits: true },
    dismiss: {
      keys: ["D"], help: "Dismiss all doubts like this one", run: dismissDoubt, edits: true,
      unless: () =>
        (isTrack(state.doubt) && "That is for doubts. This is a track.") ||
        (["sound", "scope"].includes(state.doubt?.topic) && "Each of these needs an answer of its own.") ||
        needsDoubtShown(),
    },
    hide: {
      keys: ["Y"], help: "Hide its text, screen, voice or view", run: content.hideDoubt, edits: true,
      unless: () => needsDoubt() || needsContentDoubt(state.doubt) || (state.leavingDoubt && needsPartShown()),
    },
    undo: {
      keys: ["U", "Ctrl+Z"], help: "Undo your last action", run: undo, modes: [...QUEUE_MODES, "zones"], edits: true,
      unless: () => needsSaved() || (!lastAction() && "There is nothing to undo."),
    },
  },
  "The contact sheet": {
    "accept-sheet": {
      keys: ["A"], help: "Accept every tile that shows", modes: ["sheet"], edits: true,
      run: () => sheet.acceptSheet(seenDoubts()), unless: needsSeenTile,
    },
    cursor: {
      keys: Object.keys(CURSOR_STEPS), keyLabels: ["Arrows"], help: "Choose a tile", modes: ["sheet"], repeats: true,
      run: (key) => sheet.moveCursor(CURSOR_STEPS[key][0], CURSOR_STEPS[key][1]), unless: needsTile,
    },
    "open-tile": { keys: ["Enter"], help: "Open it in the player", ...onTile(sheet.openTile) },
    aside: { keys: ["S"], help: "Set it aside, to stay open", ...onTile(sheet.toggleAside) },
    "tile-not-a-head": {
      keys: ["H"], help: "It is not a head", ...onTile(clearThingOnSheet), edits: true,
      unless: () => needsTile() || needsHeadDoubt(sheet.doubtAtCursor()),
    },
    "hide-tile": {
      keys: ["Y"], help: "Cover its text or screen", ...onTile(content.hideTile), edits: true,
      unless: () => needsTile() || needsContentDoubt(sheet.doubtAtCursor()),
    },
    "bring-back": {
      keys: [], help: "Show the tiles that you set aside again", run: sheet.bringBackAside, modes: ["sheet"],
      unless: () => !state.sheet.aside.length && "Nothing is set aside.",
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
        transport.selectSpan(toSharedSpan(state.part));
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
      keys: ["Del", "Backspace"], keyLabels: ["Del"], help: "Delete the selected cover", modes: PLAYBACK_MODES, edits: true,
      run: () => edits.deleteCover(state.cover), unless: needsOwnCover,
    },
    "not-a-head": {
      keys: ["H"], help: "The cover, or the doubt, is not a head", run: clearThingInPlayer, unless: needsThing, edits: true,
    },
    blackout: {
      keys: ["K"], help: "Black out the span in this camera", edits: true,
      run: () => edits.blackOut(false), unless: () => !needsVideo() && needsSpan(),
    },
    "blackout-all": {
      keys: ["Shift+K"], help: "Black out the span in all cameras", run: () => edits.blackOut(true),
      unless: needsSpan, edits: true,
    },
    cut: { keys: ["X"], help: "Cut the span from all cameras", run: edits.cutSpan, unless: needsSpan, edits: true },
  },
  "Sound, text and the endoscope": {
    listen: { keys: ["M"], help: "Listen to what is released", ...listener("released") },
    "listen-source": { keys: ["Shift+M"], help: "Listen to the source", ...listener("source") },
    silence: {
      keys: ["Shift+X"], help: "Silence the span in all cameras", run: content.silenceSpan, edits: true,
      unless: () => needsSound() || needsSpan(),
    },
    unsilence: {
      keys: ["Shift+Del", "Shift+Backspace"], keyLabels: ["Shift+Del"], help: "Remove the added silence here",
      run: content.removeSilence, edits: true,
      unless: () => needsSound() || (!content.silenceAtPlayhead() && "Go into a silence that a reviewer added first."),
    },
    keep: {
      keys: ["Shift+R"], help: "Keep a place, or the cover's, in view", run: keepInView, pressed: () => state.tool === "keep",
      unless: () => !state.recording?.cameras.some(hidesObjects) && "Neither text nor screens are hidden in this recording.",
    },
    lift: {
      keys: ["Shift+L"], help: "Lift the endoscope's blackout", run: content.liftBlackout, edits: true,
      unless: () => needsVideo() || needsBlackout(),
    },
  },
  "Text that verify found": {
    "next-offer": { keys: ["N", "↓"], help: "Next place", run: () => stepOffers(1), modes: ["zones"], unless: needsOffers },
    "previous-offer": {
      keys: ["P", "↑"], help: "Previous place", run: () => stepOffers(-1), modes: ["zones"], unless: needsOffers,
    },
    "cover-offer": {
      keys: ["Y"], help: "Cover it with a zone", run: () => answerOffer("cover-text"), modes: ["zones"], edits: true,
      unless: needsOffer,
    },
    "cover-offers": {
      keys: ["Shift+Y"], help: "Cover all of them", run: coverAllOffers, modes: ["zones"], unless: needsOffers, edits: true,
    },
    "dismiss-offer": {
      keys: ["D"], help: "Leave it uncovered", run: () => answerOffer("dismiss-text"), modes: ["zones"], edits: true,
      unless: () => needsOffer() || (state.seenOffer !== state.offer && "Wait until its frame is on screen."),
    },
  },
  Looking: {
    fill: {
      keys: ["V"], help: "Fill the covers, or see through them", modes: PLAYBACK_MODES,
      run: () => update({ opaque: !state.opaque }), pressed: () => state.opaque,
    },
    magnify: {
      keys: ["Z"], help: "Magnify the doubt or the selected cover", modes: [...PLAYBACK_MODES, "sample"],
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
    "zones-done": {
      keys: ["Shift+Enter"], help: "Done with screens and text", run: finishZones, modes: ["zones"], edits: true,
      unless: () => !state.zonesShown.length && "Wait until a picture is on screen.",
    },
    help: { keys: ["?"], help: "This list", run: () => byId("help").showModal(), modes: ALL_MODES },
    zones: { keys: [], help: "Look for screens and burned-in text", run: showZones },
    render: {
      keys: [], help: "Paint the files again, with the edits", modes: FINISHING_MODES, edits: true,
      run: () => startJob("render"), unless: needsNoJob,
    },
    verify: {
      keys: [], help: "Check the rendered files", modes: FINISHING_MODES, edits: true,
      run: () => startJob("verify"), unless: needsNoJob,
    },
    sample: { keys: [], help: "Check frames drawn at random", run: chooseBound, modes: FINISHING_MODES, unless: needsName },
  },
  "The random sample": {
    "no-face": {
      keys: ["A"], help: "No face shows", run: () => answerSample(false), modes: ["sample"],
      unless: needsSampleShown, edits: true,
    },
    face: {
      keys: ["M"], help: "A face shows", run: () => answerSample(true), modes: ["sample"], unless: needsSampleShown, edits: true,
    },
    "stop-sample": { keys: ["Esc"], help: "Stop checking", run: stopSample, modes: ["sample"] },
  },
};

/** @type {Record<string, Command>} */
export const commands = Object.assign({}, ...Object.values(commandGroups));
