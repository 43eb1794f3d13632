// The doubt's box, magnified beside the pictures.

import { byId, onChange, surface } from "./dom.js";
import { Lens, centre, size } from "./geometry.js";
import { paintDoubt, paintShot } from "./painting.js";
import { views } from "./stage.js";
import { opaque, state } from "./state.js";
import { isDuring } from "./view.js";

const MOST_PIXELS_TO_ONE = 4;
const CONTEXT = 2.2; // a head is told from a lamp by what is around it
const canvas = byId("loupe");

const draw = onChange((doubt, view, width, height) => {
  const pen = surface(canvas, width, height);
  if (!view?.shot?.bitmap) return;
  const { camera, shot } = view;
  const box = doubt.box ?? [0, 0, camera.width, camera.height];
  const fills = Math.min(width / size(box)[0], height / size(box)[1]);
  const scale = doubt.box ? Math.min(fills / CONTEXT, MOST_PIXELS_TO_ONE) : fills;
  const lens = new Lens(camera, width, height, scale, centre(box));
  paintShot(pen, lens, shot);
  if (doubt.box) paintDoubt(pen, lens, box, isDuring(doubt, shot));
});

export function paintLoupe() {
  const view = views.get(state.doubt?.camera);
  const { clientWidth, clientHeight } = canvas;
  if (!clientWidth) return;
  draw(state.doubt, view, clientWidth, clientHeight, view?.shot?.bitmap, view?.shot?.covers, opaque());
}
