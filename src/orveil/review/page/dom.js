// Small helpers for the document. Strings only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

/** Leaves equal text alone, or a screen reader would announce it again. */
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Calls `act` only when an argument differs from the last call's. */
export function onChange(act) {
  let last;
  return (...now) => {
    if (last && now.every((value, n) => value === last[n])) return;
    last = now;
    act(...now);
  };
}

/** Replaces a list's rows, and keeps the keyboard's place in it. */
export function fill(list, rows) {
  const place = [...list.querySelectorAll("button")].indexOf(document.activeElement);
  list.replaceChildren(...rows);
  list.querySelectorAll("button")[place]?.focus({ preventScroll: true });
}

/** A cleared context that draws in CSS pixels, and is sharp on dense screens. */
export function surface(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  const [x, y] = [width, height].map((side) => Math.max(1, Math.round(side * devicePixelRatio)));
  if (canvas.width !== x || canvas.height !== y) Object.assign(canvas, { width: x, height: y });
  const pen = canvas.getContext("2d");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  return pen;
}

const colours = {};
export function colour(name) {
  return (colours[name] ||= getComputedStyle(document.body).getPropertyValue(`--${name}`));
}
