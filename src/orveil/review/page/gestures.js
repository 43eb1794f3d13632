// What the pointer does on a picture.

import * as edits from "./edits.js";
import { area, between, clamp, corners, holds, moved, size } from "./geometry.js";
import { complain, mode, state, tool, update } from "./state.js";
import { focusOn } from "./transport.js";
import { isFixed } from "./view.js";

const REACH = 7; // screen pixels within which a handle is caught
const CLICK = 4; // and within which a drag is only a click

function spotOf(view, event) {
  const { left, top } = view.canvas.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

function pointOf(view, event) {
  const [x, y] = view.lens.toFrame(spotOf(view, event));
  return [clamp(x, 0, view.camera.width), clamp(y, 0, view.camera.height)];
}

export function select(view, cover) {
  const { frame, time } = view.shot;
  const chosen = cover ? { ...cover, camera: view.index, frame, time } : null;
  update({ cover: chosen, playing: false, message: null });
}

/** How a drag from `point` would change the selected cover, if it would. */
function grip(view, point) {
  const { cover } = state;
  if (cover?.camera !== view.index || isFixed(cover) || tool() !== "box") return null;
  // The middle of a tiny cover must stay free for moving it.
  const reach = Math.min(REACH / view.lens.scale, Math.min(...size(cover.box)) / 2.5);
  const all = corners(cover.box);
  const n = all.findIndex(([x, y]) => Math.hypot(x - point[0], y - point[1]) <= reach);
  if (n >= 0) {
    return { cursor: n % 2 ? "nesw-resize" : "nwse-resize", to: (end) => between(all[(n + 2) % 4], end) };
  }
  if (!holds(cover.box, point)) return null;
  return { cursor: "move", to: ([x, y]) => moved(cover.box, x - point[0], y - point[1]) };
}

function panning(view, event) {
  const point = view.lens.toFrame(spotOf(view, event));
  return { move: (now) => view.zoomTo(view.zoom, point, spotOf(view, now)) };
}

function picking(view, event) {
  const at = { camera: view.index, time: view.shot.time, point: pointOf(view, event) };
  return { end: () => (tool() === "body" ? edits.coverBody(at) : edits.leaveClear(at)) };
}

function boxing(view, event) {
  const [from, spot] = [pointOf(view, event), spotOf(view, event)];
  const [held, cover] = [grip(view, from), state.cover];
  const at = { camera: view.index, time: view.shot.time };
  let box = null;
  return {
    move(now) {
      const [x, y] = spotOf(view, now);
      if (!box && Math.hypot(x - spot[0], y - spot[1]) < CLICK) return;
      box = view.sketch = held ? held.to(pointOf(view, now)) : between(from, pointOf(view, now));
    },
    async end() {
      if (!box) {
        const under = (view.shot.covers ?? []).filter((c) => holds(c.box, from));
        const offered = mode() === "zones" ? under.filter(isFixed) : under;
        return select(view, offered.sort((a, b) => area(a.box) - area(b.box))[0]);
      }
      try {
        if (Math.min(...size(box)) < 1) return;
        if (held) await edits.adjust(cover, box);
        else if (tool() === "zone") await edits.addZone(at.camera, box);
        else await edits.draw(at, box);
      } finally {
        if (view.sketch === box) view.sketch = null;
        update();
      }
    },
  };
}

function begin(view, event) {
  if (event.button || event.shiftKey || state.sample) return panning(view, event);
  if (view.small || !view.shot?.bitmap) return {};
  update({ playing: false });
  return ["body", "clear"].includes(tool()) ? picking(view, event) : boxing(view, event);
}

function cursorAt(view, event) {
  if (state.sample || event.shiftKey) return view.zoom > 1 ? "grab" : "default";
  if (view.small || ["body", "clear"].includes(tool())) return "pointer";
  return grip(view, pointOf(view, event))?.cursor ?? "crosshair";
}

let drag = null;

/** Says whether there was a drag to give up. */
export function abandonDrag() {
  if (!drag) return false;
  drag.view.sketch = null;
  drag = null;
  update();
  return true;
}

export function equip(view) {
  const on = (name, act) => view.canvas.addEventListener(name, act, { passive: false });
  view.caption.addEventListener("click", () => focusOn(view.index));
  on("contextmenu", (event) => event.preventDefault());
  on("pointercancel", abandonDrag);
  on("pointerdown", (event) => {
    view.canvas.setPointerCapture(event.pointerId);
    drag = { view, ...begin(view, event) };
    focusOn(view.index);
  });
  on("pointermove", (event) => {
    if (!drag) view.canvas.style.cursor = cursorAt(view, event);
    else if (drag.move) {
      drag.move(event);
      update();
    }
  });
  on("pointerup", () => {
    const ended = drag;
    drag = null;
    ended?.end?.().catch(complain);
  });
  on("wheel", (event) => {
    event.preventDefault();
    const spot = spotOf(view, event);
    const zoom = view.zoom * 1.3 ** -clamp(event.deltaY / 100, -1, 1);
    view.zoomTo(zoom, view.lens.toFrame(spot), spot);
    update();
  });
}
