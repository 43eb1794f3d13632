// Binds keys and buttons to the commands, and lists the keys in the help dialog.

import { byId, createElement } from "../core/dom.js";
import { showError, showMessage, state, subscribe } from "../core/state.js";
import { commandGroups, commands } from "./commands.js";
import { isRunning, runOnce } from "./once.js";
import { lastAction } from "./undo.js";

const KEY_NAMES = {
  " ": "Space", "-": "−", Escape: "Esc", Delete: "Del",
  ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓",
};
const buttons = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-command]")]);

/** @param {Command} command */
const appliesInMode = ({ modes = ["review"] }) => modes.includes(state.mode);

/** @param {Command} command @param {string} [key] */
async function runCommand(command, key) {
  if (isRunning(command)) return;
  const reason = command.unless?.();
  if (reason) return showMessage(reason, "hint");
  try {
    await (command.edits ? runOnce(command, () => command.run(key)) : command.run(key));
  } catch (error) {
    showError(error);
  }
}

/** @param {KeyboardEvent} event */
function shortcutName({ key, code, shiftKey, ctrlKey, metaKey, altKey }) {
  // On a non-Latin layout, use the key's physical position.
  if (/^\p{L}$/u.test(key) && !/\p{Script=Latin}/u.test(key) && code.startsWith("Key")) key = code.at(-1);
  const name = KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key);
  // Many keyboards need Shift or AltGr for signs and digits.
  if (/^[\d[\]?+=−,.]$/.test(name) && !metaKey && (altKey || !ctrlKey)) return name;
  return `${ctrlKey || metaKey ? "Ctrl+" : ""}${altKey ? "Alt+" : ""}${shiftKey ? "Shift+" : ""}${name}`;
}

function onKey(event) {
  const key = shortcutName(event);
  // A held Enter would press the focused button again and again.
  if (event.repeat && key === "Enter") return event.preventDefault();
  if (document.querySelector("dialog[open]")) return;
  if (event.target.matches("input:not([type=checkbox]), select")) {
    if (key === "Esc") event.target.blur();
    return;
  }
  if (event.target.matches("button, a, input") && ["Space", "Enter"].includes(key)) return;
  const command = Object.values(commands).find((c) => appliesInMode(c) && c.keys.includes(key));
  if (!command) return;
  event.preventDefault();
  if (!event.repeat || command.repeats) runCommand(command, key);
}

function updateButtons() {
  for (const button of buttons) {
    const command = commands[button.dataset.command];
    button.setAttribute("aria-disabled", String(!appliesInMode(command) || isRunning(command) || Boolean(command.unless?.())));
    if (command.pressed) button.setAttribute("aria-pressed", String(command.pressed()));
    if (command === commands.undo) button.title = `Undo: ${lastAction()?.summary ?? "nothing"}`;
  }
}

/** The second click may land on whatever the first has put there, so only harmless commands take it.
 * @param {MouseEvent} event */
function dropSecondClick(event) {
  const button = /** @type {Element} */ (event.target).closest("button");
  const command = commands[button?.dataset.command];
  if (event.detail < 2 || !button || (command && !command.edits)) return;
  event.preventDefault();
  event.stopPropagation();
}

export function startControls() {
  for (const button of buttons) {
    const command = commands[button.dataset.command];
    const [key] = command.keys;
    button.classList.toggle("bare", !button.textContent);
    button.title = key ? `${command.help} (${key})` : command.help;
    if (key) button.append(createElement("kbd", { "aria-hidden": true }, key.replace("Shift+", "⇧")));
    button.addEventListener("click", () => appliesInMode(command) && runCommand(command));
  }
  // A clicked button takes no focus, or Space would press it again instead of playing.
  addEventListener("mousedown", (event) => {
    const target = /** @type {Element} */ (event.target);
    if (!target.closest("button") || target.closest("form")) return;
    event.preventDefault();
    /** @type {HTMLElement} */ (document.activeElement).blur();
  });
  addEventListener("click", dropSecondClick, { capture: true });
  addEventListener("keydown", onKey);
  subscribe(updateButtons);
}

const POINTER_HELP = [
  ["Picture", "Drag to draw. Click a cover, then drag it or a corner. Wheel to zoom, Shift and drag to pan."],
  ["Timeline", "Drag the ruler to scrub, or a lane to select a span. Wheel to zoom, Shift and wheel to pan."],
];

function createHelpSection(title, rows) {
  const items = rows.flatMap(([keys, help]) => [createElement("dt", {}, ...keys), createElement("dd", {}, help)]);
  return createElement("section", {}, createElement("h3", {}, title), createElement("dl", {}, ...items));
}

export function renderHelp() {
  for (const [title, group] of Object.entries(commandGroups)) {
    const keyed = Object.values(group).filter(({ keys }) => keys.length);
    const rows = keyed.map((c) => [(c.keyLabels ?? c.keys).map((key) => createElement("kbd", {}, key)), c.help]);
    byId("keys").append(createHelpSection(title, rows));
  }
  byId("keys").append(createHelpSection("The pointer", POINTER_HELP.map(([where, help]) => [[where], help])));
}
