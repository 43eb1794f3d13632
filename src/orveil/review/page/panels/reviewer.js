// The reviewer's name, in the header and on the overview.

import { refresh } from "../actions/recordings.js";
import { setReviewer } from "../actions/screens.js";
import { byId } from "../core/dom.js";
import { showError, state, update } from "../core/state.js";

const inputs = [byId("reviewer"), byId("who")];

export function renderReviewer() {
  for (const input of inputs) if (input !== document.activeElement) input.value = state.reviewer;
  byId("reviewer").placeholder = (!state.queue.study && state.queue.reviewer) || "Reviewer";
}

export function startReviewer() {
  for (const input of inputs) {
    input.addEventListener("keydown", ({ key }) => key === "Enter" && input.blur());
    input.addEventListener("blur", () => {
      const name = input.value.trim();
      // A study needs a name, so there an emptied field keeps the last one.
      if (name === state.reviewer || (!name && state.queue.study)) return update();
      setReviewer(name);
      refresh().catch(showError);
    });
  }
}
