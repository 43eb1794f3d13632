// Pointer input on a camera view: draw, select, move, resize, pan and zoom.

import * as edits from "../actions/edits.js";
import { runOnce } from "../actions/once.js";
import { boxArea, boxCorners, boxFromPoints, boxSize, clamp, containsPoint, translateBox } from "../core/geometry.js";
import { currentTool, isFixedCover, showError, state, update } from "../core/state.js";
import { focusCamera } from "../playback/transport.js";

const HANDLE_RADIUS = 7; // screen pixels
const DRAG_THRESHOLD = 4; // screen pixels; a shorter drag is a click

/** @param {CameraView} view @param {MouseEvent} event @returns {Point} */
function canvasPointOf(view, event) {
  const { left, top } = view.canvas.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

/** @param {CameraView} view @param {MouseEvent} event @returns {Point} */
function framePointOf(view, event) {
  const [x, y] = view.viewport.toFrame(canvasPointOf(view, event));
  return [clamp(x, 0, view.camera.width), clamp(y, 0, view.camera.height)];
}

/** @param {CameraView} view @param {Cover} [cover] */
export function selectCover(view, cover) {
  const { frame, time } = view.content;
  const selected = cover ? { ...cover, camera: view.index, frame, time } : null;
  update({ cover: selected, playing: false, message: null });
}

/** The covers in a view, and its keep zones. @param {CameraView} view */
export const selectableCovers = ({ content }) => [...(content?.covers ?? []), ...(content?.kept ?? [])];

/** How a drag from `point` would move or resize the selected cover, or null.
 * @param {CameraView} view @param {Point} point */
function handleAt(view, point) {
  const { cover } = state;
  if (cover?.camera !== view.index || isFixedCover(cover) || currentTool() !== "box") return null;
  // The middle of a tiny cover must stay free for moving it.
  const radius = Math.min(HANDLE_RADIUS / view.viewport.scale, Math.min(...boxSize(cover.box)) / 2.5);
  const corners = boxCorners(cover.box);
  const n = corners.findIndex(([x, y]) => Math.hypot(x - point[0], y - point[1]) <= radius);
  if (n >= 0) {
    return { cursor: n % 2 ? "nesw-resize" : "nwse-resize", to: (end) => boxFromPoints(corners[(n + 2) % 4], end) };
  }
  if (!containsPoint(cover.box, point)) return null;
  return { cursor: "move", to: ([x, y]) => translateBox(cover.box, x - point[0], y - point[1]) };
}

/** @param {CameraView} view @param {MouseEvent} event */
function beginPan(view, event) {
  const point = view.viewport.toFrame(canvasPointOf(view, event));
  return { move: (moveEvent) => view.zoomTo(view.zoom, point, canvasPointOf(view, moveEvent)) };
}

/** @param {CameraView} view @param {MouseEvent} event */
function beginPick(view, event) {
  const at = { camera: view.index, time: view.content.time, point: framePointOf(view, event) };
  const edit = currentTool() === "body" ? edits.coverBody : edits.leaveClear;
  return { end: () => runOnce(edit, () => edit(at)) };
}

/** @param {CameraView} view @param {MouseEvent} event */
function beginBoxDrag(view, event) {
  const [from, canvasPoint] = [framePointOf(view, event), canvasPointOf(view, event)];
  const [handle, cover] = [handleAt(view, from), state.cover];
  const at = { camera: view.index, time: view.content.time };
  let box = null;
  return {
    move(moveEvent) {
      const [x, y] = canvasPointOf(view, moveEvent);
      if (!box && Math.hypot(x - canvasPoint[0], y - canvasPoint[1]) < DRAG_THRESHOLD) return;
      const to = framePointOf(view, moveEvent);
      box = view.draftBox = handle ? handle.to(to) : boxFromPoints(from, to);
    },
    async end() {
      if (!box) {
        const under = selectableCovers(view).filter((c) => containsPoint(c.box, from));
        const selectable = state.mode === "zones" ? under.filter((c) => isFixedCover(c) && c.edit) : under;
        return selectCover(view, selectable.sort((a, b) => boxArea(a.box) - boxArea(b.box))[0]);
      }
      try {
        if (Math.min(...boxSize(box)) < 1) return;
        const tool = currentTool();
        if (handle) await edits.adjustCover(cover, box);
        else if (tool === "zone" || tool === "keep") await edits.addZone(at.camera, box, tool);
        else await edits.drawBox(at, box);
      } finally {
        if (view.draftBox === box) view.draftBox = null;
        update();
      }
    },
  };
}

/** @param {CameraView} view @param {MouseEvent} event */
function beginDrag(view, event) {
  if (event.button || event.shiftKey || state.sample) return beginPan(view, event);
  if (view.isThumbnail || !view.content?.bitmap) return {};
  update({ playing: false });
  return ["body", "clear"].includes(currentTool()) ? beginPick(view, event) : beginBoxDrag(view, event);
}

/** @param {CameraView} view @param {MouseEvent} event */
function cursorAt(view, event) {
  if (state.sample || event.shiftKey) return view.zoom > 1 ? "grab" : "default";
  if (view.isThumbnail || ["body", "clear"].includes(currentTool())) return "pointer";
  return handleAt(view, framePointOf(view, event))?.cursor ?? "crosshair";
}

/** @type {{view: CameraView, move?: (event: MouseEvent) => void, end?: () => Promise<unknown>} | null} */
let drag = null;

/** Returns whether a drag was in progress. */
export function cancelDrag() {
  if (!drag) return false;
  drag.view.draftBox = null;
  drag = null;
  update();
  return true;
}

/** @param {CameraView} view */
export function attachGestures(view) {
  const on = (name, callback) => view.canvas.addEventListener(name, callback, { passive: false });
  view.caption.addEventListener("click", () => focusCamera(view.index));
  on("contextmenu", (event) => event.preventDefault());
  on("pointercancel", cancelDrag);
  on("pointerdown", (event) => {
    view.canvas.setPointerCapture(event.pointerId);
    drag = { view, ...beginDrag(view, event) };
    focusCamera(view.index);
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
    ended?.end?.().catch(showError);
  });
  on("wheel", (event) => {
    event.preventDefault();
    const canvasPoint = canvasPointOf(view, event);
    const zoom = view.zoom * 1.3 ** -clamp(event.deltaY / 100, -1, 1);
    view.zoomTo(zoom, view.viewport.toFrame(canvasPoint), canvasPoint);
    update();
  });
}
