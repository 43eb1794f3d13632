// DOM helpers. Strings are inserted only as text nodes, never as HTML.

/** @type {<Id extends string>(id: Id) => Id extends keyof ElementsById ? ElementsById[Id] : HTMLElement} */
export const byId = (id) => /** @type {any} */ (document.getElementById(id));

export function createElement(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

/** Skips unchanged text, which a screen reader would announce again. @param {Node} node @param {string} text */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Wraps `callback` to run only when an argument has changed. Extra arguments serve as dependencies. */
export function onChange(callback) {
  let last;
  return (...args) => {
    if (last && args.every((value, n) => value === last[n])) return;
    last = args;
    callback(...args);
  };
}

/** Replaces a list's rows and keeps the keyboard focus at the same index. @param {Element} list @param {Node[]} rows */
export function replaceRows(list, rows) {
  const focused = [...list.querySelectorAll("button")].findIndex((button) => button === document.activeElement);
  list.replaceChildren(...rows);
  list.querySelectorAll("button")[focused]?.focus({ preventScroll: true });
}

/** Resolves to the value of the button that closed the dialog, or "" after Esc.
 * @param {HTMLDialogElement} dialog @returns {Promise<string>} */
export function ask(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

/** Returns a cleared context that draws in CSS pixels at the screen's density. @param {HTMLCanvasElement} canvas */
export function prepareCanvas(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  const [x, y] = [width, height].map((side) => Math.max(1, Math.round(side * devicePixelRatio)));
  if (canvas.width !== x || canvas.height !== y) Object.assign(canvas, { width: x, height: y });
  const ctx = canvas.getContext("2d");
  ctx.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  ctx.clearRect(0, 0, width, height);
  return ctx;
}

const themeColors = {};
export function themeColor(name) {
  return (themeColors[name] ||= getComputedStyle(document.body).getPropertyValue(`--${name}`));
}
