// Starts the page, and keeps in touch with the server.

import { Gone, get } from "./api.js";
import { startControls } from "./controls.js";
import { showDoubts } from "./doubts-panel.js";
import { showEdits } from "./edits-panel.js";
import { showFinish, startFinishPanel } from "./finish-panel.js";
import { pollJob } from "./finishing.js";
import { forgetCovers } from "./footage.js";
import { equip } from "./gestures.js";
import { writeHelp } from "./help.js";
import { isLoading, startPlayer } from "./player.js";
import { goToFirstHere } from "./queue.js";
import { doubtsAreLeftOut, openRecording, refresh } from "./recordings.js";
import { startStage } from "./stage.js";
import { complain, mode, state, subscribe, update } from "./state.js";
import { showStatus } from "./status.js";
import { startTimelineGestures } from "./timeline-gestures.js";

const [BEAT_MS, IDLE_BEATS] = [300, 8];

async function open() {
  const queue = await get("/api/queue");
  update({ queue });
  await openRecording(queue.doubts[0]?.recording ?? queue.recordings.find(({ fault }) => !fault)?.id ?? 0, true);
  if (mode() === "review") await goToFirstHere();
}

async function takeInNewDoubts() {
  await refresh();
  const untouched = !state.doubt && !state.playing && !state.span && !state.recording.edits.length;
  if (untouched && mode() === "review" && state.panel === "doubts") await goToFirstHere();
}

/** A command in a terminal, or another tab, may have changed the work folder. */
function catchUp() {
  if (!state.recording || state.gone) return;
  forgetCovers();
  refresh().catch(complain);
}

/** Asking about the job is also how a server that has gone is noticed. */
async function beat(n) {
  try {
    if (!state.recording && n % IDLE_BEATS === 0) await open();
    if (state.recording && (state.job.running || n % IDLE_BEATS === 0)) await pollJob();
    if (state.recording && state.queue.pending && n % 3 === 0) await takeInNewDoubts();
    if (state.recording && doubtsAreLeftOut() && !isLoading()) await refresh();
  } catch (error) {
    if (!(error instanceof Gone)) complain(error);
  }
  setTimeout(beat, BEAT_MS, n + 1);
}

subscribe(() => {
  showStatus();
  if (!state.recording) return;
  showDoubts();
  showEdits();
  showFinish();
});
startStage(equip);
startControls();
startPlayer();
startTimelineGestures();
startFinishPanel();
writeHelp();
addEventListener("focus", catchUp);
addEventListener("beforeunload", (event) => state.saving && event.preventDefault());
beat(0);
