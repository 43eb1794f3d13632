// The doubt in hand, the queue and the recordings.

import { shared } from "./clock.js";
import { byId, element, fill, onChange, write } from "./dom.js";
import { goTo, goToFirstHere, isSame } from "./queue.js";
import { openRecording } from "./recordings.js";
import { trail } from "./saving.js";
import { complain, state } from "./state.js";
import { clock, duration, number } from "./words.js";

function whereabouts(doubt) {
  const { id, cameras, stills } = state.recording;
  if (doubt.recording !== id) {
    const { name } = state.queue.recordings.find((other) => other.id === doubt.recording);
    return `${name} · camera ${doubt.camera + 1} · ${duration(doubt)}`;
  }
  const { name } = cameras[doubt.camera];
  return stills ? name : `${name} · ${clock(shared(doubt.camera, doubt.start), 1)} · ${duration(doubt)}`;
}

function idleCard() {
  if (state.queue.open) return ["", "No doubt in hand", "Press N for the first in the queue."];
  if (state.queue.pending) return ["", "Looking for doubts…", "They will appear here. You can watch and correct meanwhile."];
  return ["", "No doubt is open", "Press G to render, verify and sign off."];
}

function showCard() {
  const { doubt } = state;
  const card = doubt ? [(doubt.open ? "" : "Closed · ") + whereabouts(doubt), doubt.why, doubt.detail] : idleCard();
  ["where", "why", "detail"].forEach((part, n) => write(byId(`doubt-${part}`), card[n]));
  byId("doubt").dataset.open = Boolean(doubt?.open);
  byId("loupe").hidden = !doubt;
}

const listQueue = onChange(({ doubts, open }) => {
  const rows = doubts.map((doubt) => {
    const click = () => goTo(doubt).catch(complain);
    const texts = [element("span", {}, doubt.why), element("small", {}, whereabouts(doubt))];
    return element("li", {}, element("button", { class: "row open", title: doubt.why, click }, ...texts));
  });
  fill(byId("queue"), rows);
  write(byId("queue-title"), open > doubts.length ? `Queue: the first ${doubts.length} of ${number(open)}` : "Queue");
  write(byId("open-count"), open ? number(open) : "");
});

const markCurrent = onChange(({ doubts }, current) => {
  byId("queue").querySelectorAll("button").forEach((row, n) => {
    row.setAttribute("aria-current", isSame(doubts[n], current));
    if (isSame(doubts[n], current)) row.scrollIntoView({ block: "nearest" });
  });
});

async function choose(id) {
  trail.length = 0; // undo should act on the recording that was asked for
  if (await openRecording(id)) await goToFirstHere();
}

const listRecordings = onChange(({ recordings }, current) => {
  const rows = recordings.map(({ id, name, open, total, signed, fault }) => {
    const standing = signed ? "Signed off" : `${number(total - open)} of ${number(total)}`;
    const row = element(
      "button",
      { class: "row", "aria-current": id === current, click: () => choose(id).catch(complain) },
      element("span", {}, name),
      element("span", { class: "quiet" }, fault ? "Cannot be opened" : standing),
      element("progress", { value: total ? 1 - open / total : Number(!fault), "aria-hidden": true }),
    );
    return element("li", {}, row);
  });
  fill(byId("recordings"), rows);
  byId("recordings-part").hidden = recordings.length < 2;
});

export function showDoubts() {
  const { queue, recording, doubt, panel } = state;
  showCard();
  listQueue(queue, recording.id);
  markCurrent(queue, doubt, recording.id, panel);
  listRecordings(queue, recording.id);
}
