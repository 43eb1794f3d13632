// One camera on the stage.

import { INSTANT } from "./clock.js";
import { element, onChange, surface, write } from "./dom.js";
import { Lens, centre, clamp, size } from "./geometry.js";
import { paintDoubt, paintSelection, paintShot } from "./painting.js";
import { mode, opaque, state } from "./state.js";
import { number } from "./words.js";

export const CAPTION = 24;
const MOST_PIXELS_TO_ONE = 16;

/** Zones and blackouts are only ever revoked whole. */
export const isFixed = (cover) => ["zone", "blackout"].includes(cover.source);

export class View {
  shot = null;
  sketch = null; // the box being dragged, or being saved
  zoom = 1;
  middle = [0, 0];
  small = false; // beside an enlarged camera
  width = 1;
  height = 1;

  constructor(index) {
    this.index = index;
    this.camera = state.recording.cameras[index];
    this.canvas = element("canvas", { role: "img", "aria-label": `Picture of ${this.camera.name}` });
    this.cut = element("span", { class: "cut", hidden: "" }, "Cut");
    this.zoomText = element("span");
    this.frameText = element("span", { class: "frame" });
    this.note = element("p", { class: "note" });
    const key = index < 9 ? [element("kbd", { "aria-hidden": true }, String(index + 1))] : [];
    const name = element("span", { class: "name" }, this.camera.name);
    this.caption = element("figcaption", {}, ...key, name, this.cut, this.zoomText, this.frameText);
    this.node = element("figure", { class: "view" }, this.caption, this.canvas, this.note);
  }

  place({ left, top, width, height, small }) {
    Object.assign(this, { width, height: height - CAPTION, small });
    for (const [side, pixels] of Object.entries({ left, top, width, height })) {
      this.node.style[side] = `${pixels}px`;
    }
    this.node.setAttribute("aria-current", this.index === state.focus);
    this.frameText.hidden = width < 240 || state.recording.stills;
  }

  get lens() {
    const scale = (this.width / this.camera.width) * this.zoom;
    return new Lens(this.camera, this.width, this.height, scale, this.middle);
  }

  pixelsAcross() {
    return this.width * this.zoom * devicePixelRatio;
  }

  /** Keeps the frame's `point` under the canvas's `spot`. */
  zoomTo(zoom, point, spot = [this.width / 2, this.height / 2]) {
    this.zoom = clamp(zoom, 1, Math.max(2, (MOST_PIXELS_TO_ONE * this.camera.width) / this.width));
    const { scale } = this.lens;
    this.middle = [this.width, this.height].map((side, n) => point[n] + (side / 2 - spot[n]) / scale);
  }

  magnify(box) {
    const [width, height] = size(box);
    const fills = Math.min(this.camera.width / width, this.camera.height / height);
    this.zoomTo(clamp(fills / 3, 1.5, 8), centre(box));
  }

  paint() {
    const { shot, index } = this;
    const doubt = mode() === "review" && state.doubt?.camera === index ? state.doubt : null;
    const cover = state.cover?.camera === index ? state.cover : null;
    this.#draw(
      doubt, cover, shot?.bitmap, shot?.covers, shot?.note, opaque(),
      this.sketch, this.zoom, this.middle, this.width, this.height, devicePixelRatio,
    );
  }

  #draw = onChange((doubt, cover) => {
    const { shot, lens } = this;
    const pen = surface(this.canvas, this.width, this.height);
    write(this.note, shot?.note ?? "");
    write(this.frameText, shot?.bitmap ? `frame ${number(shot.frame + 1)}` : "");
    write(this.zoomText, this.zoom > 1 ? `${this.zoom.toFixed(1)}×` : "");
    this.cut.hidden = !shot?.cut;
    if (!shot?.bitmap) return;
    paintShot(pen, lens, shot);
    if (doubt?.box && isNear(doubt, shot)) paintDoubt(pen, lens, doubt.box, isDuring(doubt, shot));
    if (this.sketch) paintSelection(pen, lens, this.sketch, { dashed: true });
    else if (cover) paintSelection(pen, lens, cover.box, { handles: !isFixed(cover) });
  });
}

export const isDuring = ({ start, end }, { time }) => start - INSTANT <= time && time <= end + INSTANT;
const isNear = ({ start, end }, shot) => isDuring({ start: start - 2, end: end + 2 }, shot);
