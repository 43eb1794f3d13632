// One camera's tile: its caption, canvas and zoom.

import { inSpan } from "../core/clock.js";
import { createElement, onChange, prepareCanvas, setText } from "../core/dom.js";
import { formatNumber } from "../core/format.js";
import { Viewport, boxCenter, boxSize, clamp } from "../core/geometry.js";
import { isFixedCover, state } from "../core/state.js";
import { drawContent, drawDashedBox, drawDoubtBrackets, drawSelection } from "./drawing.js";
import { CAPTION_HEIGHT } from "./tiling.js";

const MAX_SCALE = 16; // canvas pixels per frame pixel
const NEAR_SECONDS = 2; // how long before and after its time a mark still shows, faintly
const SAME_PLACE_SECONDS = 0.5; // how long a person stays about where another camera saw them

export class CameraView {
  /** @type {ViewContent | null} */
  content = null;
  /** @type {Box | null} */
  draftBox = null; // the box being dragged, or being saved
  zoom = 1;
  /** @type {Point} */
  center = [0, 0];
  isThumbnail = false; // beside an enlarged camera
  width = 1;
  height = 1;

  constructor(index) {
    this.index = index;
    this.camera = state.recording.cameras[index];
    this.canvas = createElement("canvas", { role: "img", "aria-label": `Picture of ${this.camera.name}` });
    this.cut = createElement("span", { class: "cut", hidden: "" }, "Cut");
    this.outside = createElement("span", { class: "outside", hidden: "" });
    this.seen = createElement("span", { class: "seen", hidden: "" }, "Seen here");
    this.zoomText = createElement("span");
    this.frameText = createElement("span", { class: "frame" });
    this.note = createElement("p", { class: "note" });
    const key = index < 9 ? [createElement("kbd", { "aria-hidden": true }, String(index + 1))] : [];
    const name = createElement("span", { class: "name" }, this.camera.name);
    const badges = [this.seen, this.outside, this.cut];
    this.caption = createElement("figcaption", {}, ...key, name, ...badges, this.zoomText, this.frameText);
    this.node = createElement("figure", { class: "view" }, this.caption, this.canvas, this.note);
  }

  /** @param {Tile} tile */
  place({ left, top, width, height, isThumbnail }) {
    Object.assign(this, { width, height: height - CAPTION_HEIGHT, isThumbnail });
    for (const [side, pixels] of Object.entries({ left, top, width, height })) {
      this.node.style[side] = `${pixels}px`;
    }
    this.node.setAttribute("aria-current", this.index === state.focus);
    setText(this.outside, width < 420 ? "Outside" : "Blacked out: outside the body");
    this.frameText.hidden = width < 240 || state.recording.stills;
  }

  get viewport() {
    const scale = (this.width / this.camera.width) * this.zoom;
    return new Viewport(this.camera, this.width, this.height, scale, this.center);
  }

  displayedWidth() {
    return this.width * this.zoom * devicePixelRatio;
  }

  /** Zooms, keeping the frame's `point` under `canvasPoint`.
   * @param {number} zoom @param {Point} point @param {Point} canvasPoint */
  zoomTo(zoom, point, canvasPoint = [this.width / 2, this.height / 2]) {
    this.zoom = clamp(zoom, 1, Math.max(2, (MAX_SCALE * this.camera.width) / this.width));
    const { scale } = this.viewport;
    const [dx, dy] = [this.width / 2 - canvasPoint[0], this.height / 2 - canvasPoint[1]];
    this.center = [point[0] + dx / scale, point[1] + dy / scale];
  }

  /** @param {Box} box */
  magnify(box) {
    const [width, height] = boxSize(box);
    const fitZoom = Math.min(this.camera.width / width, this.camera.height / height);
    this.zoomTo(clamp(fitZoom / 3, 1.5, 8), boxCenter(box));
  }

  draw() {
    const { content, index } = this;
    const shownPart = state.mode === "review" ? state.part : null;
    const part = shownPart?.camera === index ? shownPart : null;
    const other = shownPart && state.others.find(({ camera }) => camera === index);
    const cover = state.cover?.camera === index ? state.cover : null;
    const offers = state.mode === "zones" ? state.recording.offers : null;
    this.#redraw(
      part, other, cover, offers, state.offer, content?.bitmap, content?.covers, content?.note, state.opaque,
      this.draftBox, this.zoom, this.center, this.width, this.height, devicePixelRatio,
    );
  }

  #redraw = onChange((part, other, cover, offers, chosen) => {
    const { content, viewport } = this;
    const ctx = prepareCanvas(this.canvas, this.width, this.height);
    setText(this.note, content?.note ?? "");
    setText(this.frameText, content?.bitmap ? `frame ${formatNumber(content.frame + 1)}` : "");
    setText(this.zoomText, this.zoom > 1 ? `${this.zoom.toFixed(1)}×` : "");
    this.cut.hidden = !content?.cut;
    this.outside.hidden = !content?.covers?.some(({ source }) => source === "outside");
    this.seen.hidden = !other;
    if (!content?.bitmap) return;
    drawContent(ctx, viewport, content);
    if (part?.box && isNear(part, content.time)) drawDoubtBrackets(ctx, viewport, part.box, inSpan(part, content.time));
    const moment = other && { start: other.time, end: other.time };
    if (other && isNear(moment, content.time)) {
      drawDoubtBrackets(ctx, viewport, other.box, isNear(moment, content.time, SAME_PLACE_SECONDS), "drawn");
    }
    for (const { id, camera, box } of offers ?? []) {
      if (camera === this.index && id === chosen) drawDoubtBrackets(ctx, viewport, box, true);
      else if (camera === this.index) drawDashedBox(ctx, viewport, box, "open");
    }
    if (this.draftBox) drawSelection(ctx, viewport, this.draftBox, { dashed: true });
    else if (cover) drawSelection(ctx, viewport, cover.box, { handles: !isFixedCover(cover) });
  });
}

const isNear = ({ start, end }, time, margin = NEAR_SECONDS) => inSpan({ start: start - margin, end: end + margin }, time);
