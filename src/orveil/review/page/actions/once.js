// Makes a double click, or a key pressed twice in haste, count once.

import { update } from "../core/state.js";

const DOUBLE_PRESS_MS = 350;
const running = new Set();

export const isRunning = (key) => running.has(key);

/** Ignores further calls with `key` until the action has ended and a double press is over.
 * @param {unknown} key @param {() => unknown} action */
export async function runOnce(key, action) {
  if (running.has(key)) return;
  running.add(key);
  update();
  let doublePress = new Promise((resolve) => setTimeout(resolve, DOUBLE_PRESS_MS));
  try {
    await action();
  } catch (error) {
    doublePress = null; // nothing was done, so the next press is the first
    throw error;
  } finally {
    Promise.resolve(doublePress).then(() => {
      running.delete(key);
      update();
    });
  }
}
