// What the pointer does on the timeline.

import { extent, sharedSpan } from "./clock.js";
import { byId } from "./dom.js";
import { clamp } from "./geometry.js";
import { goTo } from "./queue.js";
import { complain, mode, state, update } from "./state.js";
import { GUTTER, LANES_TOP, OVERVIEW, frame, laneHeight, lanes, scale, whole, zoom } from "./timeline-scale.js";
import { focusOn, seek, selectSpan } from "./transport.js";

const REACH = 4;
const canvas = byId("timeline");

function timeAt(x) {
  const { start, end } = extent();
  return clamp(scale.time(clamp(x, GUTTER, scale.width)), start, end);
}

const cameraAt = (y) => lanes()[Math.floor((y - LANES_TOP) / laneHeight())];

/** The shortest doubt under the pointer, open ones first. */
function doubtAt(x, y) {
  const camera = cameraAt(y);
  if (mode() !== "review" || x < GUTTER || ((y - LANES_TOP) / laneHeight()) % 1 > 0.6) return null;
  const [from, to] = [scale.time(x - REACH), scale.time(x + REACH)];
  const under = state.recording.doubts.filter((doubt) => {
    return doubt.camera === camera && sharedSpan(doubt).start <= to && sharedSpan(doubt).end >= from;
  });
  return under.sort((a, b) => b.open - a.open || a.end - a.start - (b.end - b.start))[0];
}

/** Where the pointer is on one end of the span, the other end. */
function anchorAt(x) {
  const { start, end } = state.span ?? {};
  if (Math.abs(scale.x(end) - x) <= REACH) return start;
  return Math.abs(scale.x(start) - x) <= REACH ? end : undefined;
}

function jumpInOverview(x) {
  const { start, end } = whole();
  seek(start + ((x - GUTTER) / (scale.width - GUTTER)) * (end - start));
  frame(state.time, scale.end - scale.start);
}

function inLanes(x, y) {
  const anchor = anchorAt(x) ?? timeAt(x);
  let dragged = false;
  return {
    move(now) {
      dragged ||= Math.abs(now - x) > REACH;
      const ends = [anchor, timeAt(now)];
      if (dragged) selectSpan({ start: Math.min(...ends), end: Math.max(...ends) });
    },
    end() {
      const doubt = !dragged && doubtAt(x, y);
      if (doubt) {
        update({ panel: "doubts" });
        goTo(doubt).catch(complain);
      } else {
        focusOn(cameraAt(y));
        seek(dragged ? state.span.start : timeAt(x), dragged ? { playing: false } : {});
      }
    },
  };
}

function begin(x, y) {
  if (x < GUTTER) return { end: () => focusOn(cameraAt(y)) };
  if (y < OVERVIEW) return { move: jumpInOverview };
  if (y < LANES_TOP || mode() !== "review") return { move: (now) => seek(timeAt(now), { playing: false }) };
  return inLanes(x, y);
}

function hover(x, y) {
  const doubt = doubtAt(x, y);
  const sideways = y < LANES_TOP || anchorAt(x) !== undefined;
  canvas.title = doubt?.why ?? "";
  canvas.style.cursor = x < GUTTER || doubt ? "pointer" : sideways ? "ew-resize" : "crosshair";
}

export function startTimelineGestures() {
  let drag = null;
  const on = (name, act) => canvas.addEventListener(name, act, { passive: false });
  on("pointerdown", ({ button, pointerId, offsetX, offsetY }) => {
    if (button) return;
    canvas.setPointerCapture(pointerId);
    drag = begin(offsetX, offsetY);
    drag.move?.(offsetX);
  });
  on("pointermove", ({ offsetX, offsetY }) => (drag ? drag.move?.(offsetX) : hover(offsetX, offsetY)));
  on("pointerup", () => drag?.end?.());
  on("lostpointercapture", () => (drag = null));
  on("wheel", (event) => {
    event.preventDefault();
    const { deltaX, deltaY, offsetX, shiftKey } = event;
    if (!shiftKey && Math.abs(deltaY) >= Math.abs(deltaX)) {
      return zoom(1.4 ** -clamp(deltaY / 100, -1, 1), timeAt(offsetX));
    }
    frame(scale.time(GUTTER + (deltaX || deltaY)), scale.end - scale.start, 0);
    update();
  });
}
