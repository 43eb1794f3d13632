// Joins keys and buttons to the commands.

import { commands } from "./commands.js";
import { element } from "./dom.js";
import { complain, mode, say, state, subscribe } from "./state.js";

const NAMES = {
  " ": "Space", "-": "−", Escape: "Esc", Delete: "Del",
  ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓",
};
const buttons = [...document.querySelectorAll("[data-command]")];

const applies = ({ modes = ["review"] }) => modes.includes(mode());

async function run(command, key) {
  const reason = command.unless?.();
  if (reason) return say(reason, "hint");
  try {
    await command.run(key);
  } catch (error) {
    complain(error);
  }
}

function nameOf({ key, code, shiftKey, ctrlKey, metaKey, altKey }) {
  // A keyboard with other letters than Latin goes by the key's place.
  if (/^\p{L}$/u.test(key) && !/\p{Script=Latin}/u.test(key) && code.startsWith("Key")) key = code.at(-1);
  const name = NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key);
  // Many keyboards need Shift or AltGr for signs and digits.
  if (/^[\d[\]?+=−,.]$/.test(name) && !metaKey && (altKey || !ctrlKey)) return name;
  return `${ctrlKey || metaKey ? "Ctrl+" : ""}${altKey ? "Alt+" : ""}${shiftKey ? "Shift+" : ""}${name}`;
}

function onKey(event) {
  const key = nameOf(event);
  if (document.querySelector("dialog[open]")) return;
  if (event.target.matches("input, select")) {
    if (key === "Esc") event.target.blur();
    return;
  }
  if (event.target.matches("button, a") && ["Space", "Enter"].includes(key)) return;
  const command = Object.values(commands).find((c) => applies(c) && c.keys.includes(key));
  if (!command) return;
  event.preventDefault();
  if (!event.repeat || command.repeats) run(command, key);
}

function showState() {
  for (const button of buttons) {
    const command = commands[button.dataset.command];
    button.setAttribute("aria-disabled", !applies(command) || Boolean(command.unless?.()));
    if (command.pressed) button.setAttribute("aria-pressed", command.pressed());
    if (command === commands.undo) button.title = `Undo: ${state.recording?.undo ?? "nothing"}`;
  }
}

export function startControls() {
  for (const button of buttons) {
    const command = commands[button.dataset.command];
    const [key] = command.keys;
    button.classList.toggle("bare", !button.textContent);
    button.title = key ? `${command.does} (${key})` : command.does;
    if (key) button.append(element("kbd", { "aria-hidden": true }, key.replace("Shift+", "⇧")));
    button.addEventListener("click", () => applies(command) && run(command));
  }
  // A clicked button takes no focus, or Space would press it again instead of playing.
  addEventListener("mousedown", (event) => {
    if (!event.target.closest("button") || event.target.closest("form")) return;
    event.preventDefault();
    document.activeElement.blur();
  });
  addEventListener("keydown", onKey);
  subscribe(showState);
}
