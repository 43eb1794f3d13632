// Sends changes to the server one at a time, in the order in which they were made.

import { pathOf, post } from "./api.js";
import { forgetCovers } from "./footage.js";
import { refresh } from "./recordings.js";
import { say, state, update } from "./state.js";

const SAME_PICTURE = ["accept", "dismiss", "zones-checked", "sample"];

/** The recordings that were edited, in order, so that undo can follow the queue back. */
export const trail = [];

let line = Promise.resolve();

export function send(action, body, doing = "Saving…") {
  const path = `${pathOf()}/${action}`;
  const sent = line.then(async () => {
    update({ saving: doing });
    try {
      const answer = await post(path, body).catch((error) => {
        update({ unsaved: true });
        throw error;
      });
      update({ unsaved: false });
      if (!SAME_PICTURE.includes(body.do)) {
        forgetCovers();
        update({ cover: null });
      }
      await refresh();
      return answer;
    } finally {
      update({ saving: "" });
    }
  });
  line = sent.catch(() => {}); // the caller reports it
  return sent;
}

/** Says whether all was done that was asked. */
export async function save(request, doing) {
  const { id } = state.recording;
  const { edit, partly } = await send("edits", request, doing);
  trail.push(id);
  say(edit.summary, partly ? "caution" : "done");
  return !partly;
}
