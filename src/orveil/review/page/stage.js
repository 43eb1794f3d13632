// The cameras that are on screen.

import { byId, element, onChange } from "./dom.js";
import { mode, oneAtATime, state, subscribe, update, visibleCameras } from "./state.js";
import { enlarged, grid } from "./tiling.js";
import { focusOn } from "./transport.js";
import { View } from "./view.js";

export const views = new Map();
const [stage, chooser] = [byId("stage"), byId("camera")];

const arrange = onChange((_views, focus, large, width, height) => {
  const shapes = [...views.values()].map(({ camera }) => camera.width / camera.height);
  const larger = views.size > 1 && enlarged(shapes, focus, width, height);
  const tiles = (large && larger) || grid(shapes, width, height);
  [...views.values()].forEach((view, n) => view.place(tiles[n]));
  update({ canEnlarge: Boolean(larger) });
});

const magnify = onChange((_views, magnified) => {
  for (const view of views.values()) view.zoom = 1;
  if (!magnified) return;
  const view = views.get(state.focus);
  const doubt = mode() === "review" && state.doubt?.camera === state.focus ? state.doubt : null;
  const box = state.cover?.box ?? doubt?.box;
  if (box) view.magnify(box);
  else if (!doubt) view.zoomTo(2, [view.camera.width / 2, view.camera.height / 2]);
});

const listCameras = onChange(() => {
  chooser.replaceChildren(...state.recording.cameras.map(({ name }) => element("option", {}, name)));
});

export function toggleMagnified() {
  const zoomed = views.get(state.focus).zoom > 1;
  if (zoomed) for (const view of views.values()) view.zoom = 1;
  update({ magnified: !zoomed && !state.magnified });
}

/** `equip(view)` gives a new view its behaviour. */
export function startStage(equip) {
  const populate = onChange(() => {
    views.clear();
    for (const index of visibleCameras()) views.set(index, new View(index));
    views.forEach(equip);
    stage.replaceChildren(...[...views.values()].map((view) => view.node));
  });
  subscribe(() => {
    if (!state.recording) return;
    const which = `${state.recording.id}/${visibleCameras()}`;
    populate(which);
    arrange(which, state.focus, state.enlarged, stage.clientWidth, stage.clientHeight);
    magnify(which, state.magnified, state.doubt?.id, state.focus, state.sample);
    listCameras(state.recording.id);
    byId("chooser").hidden = !oneAtATime() || mode() === "sample";
    chooser.selectedIndex = state.focus;
  });
  chooser.addEventListener("change", () => {
    focusOn(chooser.selectedIndex);
    chooser.blur();
  });
  byId("loupe").addEventListener("click", toggleMagnified);
  new ResizeObserver(() => update()).observe(stage);
}
