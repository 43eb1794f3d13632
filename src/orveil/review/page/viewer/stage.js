// Creates and lays out the camera views, and magnifies the current doubt in them and beside them.

import { inSpan } from "../core/clock.js";
import { byId, createElement, onChange, prepareCanvas } from "../core/dom.js";
import { Viewport, boxCenter, boxSize } from "../core/geometry.js";
import { currentOffer, showsOneCamera, state, subscribe, update, visibleCameras } from "../core/state.js";
import { focusCamera } from "../playback/transport.js";
import { CameraView } from "./camera-view.js";
import { drawContent, drawDoubtBrackets } from "./drawing.js";
import { focusLayout, gridLayout } from "./tiling.js";

/** @type {Map<number, CameraView>} */
export const views = new Map();
const [stage, chooser] = [byId("stage"), byId("camera")];

const layOutViews = onChange((_views, focus, large, width, height) => {
  const aspects = [...views.values()].map(({ camera }) => camera.width / camera.height);
  const focusTiles = views.size > 1 && focusLayout(aspects, focus, width, height);
  const tiles = (large && focusTiles) || gridLayout(aspects, width, height);
  [...views.values()].forEach((view, n) => view.place(tiles[n]));
  update({ canEnlarge: Boolean(focusTiles) });
});

const applyMagnification = onChange((_views, magnified) => {
  for (const view of views.values()) view.zoom = 1;
  if (!magnified) return;
  const view = views.get(state.focus);
  const part = state.mode === "review" && state.part?.camera === state.focus ? state.part : null;
  const offer = state.mode === "zones" && currentOffer()?.camera === state.focus ? currentOffer() : null;
  const box = state.cover?.box ?? part?.box ?? offer?.box;
  if (box) view.magnify(box);
  else if (!part) view.zoomTo(2, [view.camera.width / 2, view.camera.height / 2]);
});

const renderCameraChooser = onChange(() => {
  chooser.replaceChildren(...state.recording.cameras.map(({ name }) => createElement("option", {}, name)));
});

export function toggleMagnified() {
  const zoomed = views.get(state.focus).zoom > 1;
  if (zoomed) for (const view of views.values()) view.zoom = 1;
  update({ magnified: !zoomed && !state.magnified });
}

/** Keeps the views in step with the state. @param {(view: CameraView) => void} attachGestures */
export function startStage(attachGestures) {
  const createViews = onChange(() => {
    views.clear();
    for (const index of visibleCameras()) views.set(index, new CameraView(index));
    views.forEach(attachGestures);
    stage.replaceChildren(...[...views.values()].map((view) => view.node));
  });
  subscribe(() => {
    if (!state.recording) return;
    // A sampled frame gets a new view, so that the last picture never stands in for it.
    const viewsKey = `${state.recording.id}/${visibleCameras()}/${state.sample?.frame}`;
    createViews(viewsKey);
    layOutViews(viewsKey, state.focus, state.enlarged, stage.clientWidth, stage.clientHeight);
    applyMagnification(viewsKey, state.magnified, state.part, state.focus, state.sample, state.offer);
    renderCameraChooser(state.recording.id);
    byId("chooser").hidden = !showsOneCamera() || state.mode === "sample";
    chooser.selectedIndex = state.focus;
  });
  chooser.addEventListener("change", () => {
    focusCamera(chooser.selectedIndex);
    chooser.blur();
  });
  byId("loupe").addEventListener("click", toggleMagnified);
  new ResizeObserver(() => update()).observe(stage);
}

const MAGNIFIER_MAX_SCALE = 4;
const MAGNIFIER_CONTEXT = 2.2; // times the box: it takes the surroundings to tell a head from a lamp
const magnifier = byId("loupe");

const redrawMagnifier = onChange((part, view, width, height) => {
  const ctx = prepareCanvas(magnifier, width, height);
  if (!view?.content?.bitmap) return;
  const { camera, content } = view;
  const box = part.box ?? [0, 0, camera.width, camera.height];
  const fitScale = Math.min(width / boxSize(box)[0], height / boxSize(box)[1]);
  const scale = part.box ? Math.min(fitScale / MAGNIFIER_CONTEXT, MAGNIFIER_MAX_SCALE) : fitScale;
  const viewport = new Viewport(camera, width, height, scale, boxCenter(box));
  drawContent(ctx, viewport, content);
  if (part.box) drawDoubtBrackets(ctx, viewport, box, inSpan(part, content.time));
});

export function drawMagnifier() {
  const view = views.get(state.part?.camera);
  const { clientWidth, clientHeight } = magnifier;
  if (!clientWidth) return;
  redrawMagnifier(state.part, view, clientWidth, clientHeight, view?.content?.bitmap, view?.content?.covers, state.opaque);
}
