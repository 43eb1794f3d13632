// Pointer input on the timeline: scrub, select a span, pick a doubt, pan and zoom.

import { goToDoubt } from "../actions/queue.js";
import { recordingExtent, toSharedSpan } from "../core/clock.js";
import { byId } from "../core/dom.js";
import { clamp } from "../core/geometry.js";
import { showError, state, update } from "../core/state.js";
import { focusCamera, seek, selectSpan, snapSpan } from "../playback/transport.js";
import {
  LABEL_WIDTH, LANES_TOP, OVERVIEW_HEIGHT, fullRange, laneCameras, laneHeight, scale, setVisibleRange, zoomTimeline,
} from "./scale.js";

const HIT_RADIUS = 4;
const canvas = byId("timeline");

function timeAt(x) {
  const { start, end } = recordingExtent();
  return clamp(scale.time(clamp(x, LABEL_WIDTH, scale.width)), start, end);
}

const cameraAt = (y) => laneCameras()[Math.floor((y - LANES_TOP) / laneHeight())];

/** The shortest part of a doubt under the pointer, open ones first. */
function partAt(x, y) {
  const camera = cameraAt(y);
  if (state.mode !== "review" || x < LABEL_WIDTH || ((y - LANES_TOP) / laneHeight()) % 1 > 0.6) return null;
  const [from, to] = [scale.time(x - HIT_RADIUS), scale.time(x + HIT_RADIUS)];
  const under = state.recording.doubts
    .flatMap((doubt) => doubt.parts.map((part, index) => ({ ...part, doubt, index, open: doubt.open })))
    .filter((part) => part.camera === camera && toSharedSpan(part).start <= to && toSharedSpan(part).end >= from);
  return under.sort((a, b) => Number(b.open) - Number(a.open) || a.end - a.start - (b.end - b.start))[0];
}

/** If `x` is on one end of the selected span, returns the other end. */
function anchorAt(x) {
  const { start, end } = state.span ?? {};
  if (Math.abs(scale.x(end) - x) <= HIT_RADIUS) return start;
  return Math.abs(scale.x(start) - x) <= HIT_RADIUS ? end : undefined;
}

function jumpInOverview(x) {
  const { start, end } = fullRange();
  seek(start + ((x - LABEL_WIDTH) / (scale.width - LABEL_WIDTH)) * (end - start));
  setVisibleRange(state.time, scale.end - scale.start);
}

function beginLaneDrag(x, y) {
  const anchor = anchorAt(x) ?? timeAt(x);
  let dragged = false;
  return {
    move(pointerX) {
      dragged ||= Math.abs(pointerX - x) > HIT_RADIUS;
      const ends = [anchor, timeAt(pointerX)];
      if (dragged) selectSpan({ start: Math.min(...ends), end: Math.max(...ends) });
    },
    end() {
      const part = !dragged && partAt(x, y);
      if (part) {
        update({ panel: "doubts" });
        goToDoubt(part.doubt, part.index).catch(showError);
      } else {
        focusCamera(cameraAt(y));
        seek(dragged ? state.span.start : timeAt(x), dragged ? { playing: false } : {});
        if (dragged) snapSpan().catch(showError);
      }
    },
  };
}

function beginDrag(x, y) {
  if (x < LABEL_WIDTH) return { end: () => focusCamera(cameraAt(y)) };
  if (y < OVERVIEW_HEIGHT) return { move: jumpInOverview };
  if (y < LANES_TOP || state.mode !== "review") return { move: (pointerX) => seek(timeAt(pointerX), { playing: false }) };
  return beginLaneDrag(x, y);
}

function updateCursor(x, y) {
  const part = partAt(x, y);
  const sideways = y < LANES_TOP || anchorAt(x) !== undefined;
  canvas.title = part?.why ?? "";
  canvas.style.cursor = x < LABEL_WIDTH || part ? "pointer" : sideways ? "ew-resize" : "crosshair";
}

export function startTimelineGestures() {
  let drag = null;
  const on = (name, callback) => canvas.addEventListener(name, callback, { passive: false });
  on("pointerdown", ({ button, pointerId, offsetX, offsetY }) => {
    if (button) return;
    canvas.setPointerCapture(pointerId);
    drag = beginDrag(offsetX, offsetY);
    drag.move?.(offsetX);
  });
  on("pointermove", ({ offsetX, offsetY }) => (drag ? drag.move?.(offsetX) : updateCursor(offsetX, offsetY)));
  on("pointerup", () => drag?.end?.());
  on("lostpointercapture", () => (drag = null));
  on("wheel", (event) => {
    event.preventDefault();
    const { deltaX, deltaY, offsetX, shiftKey } = event;
    if (!shiftKey && Math.abs(deltaY) >= Math.abs(deltaX)) {
      return zoomTimeline(1.4 ** -clamp(deltaY / 100, -1, 1), timeAt(offsetX));
    }
    setVisibleRange(scale.time(LABEL_WIDTH + (deltaX || deltaY)), scale.end - scale.start, 0);
    update();
  });
}
