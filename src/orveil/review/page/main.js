// Starts the page and polls the server.

import { renderHelp, startControls } from "./actions/controls.js";
import { goToFirstDoubt } from "./actions/queue.js";
import { areDoubtsDeferred, openRecording, refresh } from "./actions/recordings.js";
import { pollJob } from "./actions/release.js";
import { DisconnectedError, get } from "./core/api.js";
import { currentMode, showError, state, subscribe, update } from "./core/state.js";
import { renderDoubtsPanel } from "./panels/doubts.js";
import { renderEditsPanel } from "./panels/edits.js";
import { renderFinishPanel, startFinishPanel } from "./panels/finish.js";
import { renderStatus } from "./panels/status.js";
import { invalidateCovers } from "./playback/frames.js";
import { isLoading, startPlayer } from "./playback/player.js";
import { startTimelineGestures } from "./timeline/gestures.js";
import { attachGestures } from "./viewer/gestures.js";
import { startStage } from "./viewer/stage.js";

const [POLL_MS, IDLE_POLL_EVERY] = [300, 8];

async function openFirstRecording() {
  const queue = await get("/api/queue");
  update({ queue });
  await openRecording(queue.doubts[0]?.recording ?? queue.recordings.find(({ fault }) => !fault)?.id ?? 0, true);
  if (currentMode() === "review") await goToFirstDoubt();
}

async function loadNewDoubts() {
  await refresh();
  const untouched = !state.doubt && !state.playing && !state.span && !state.recording.edits.length;
  if (untouched && currentMode() === "review" && state.panel === "doubts") await goToFirstDoubt();
}

/** Picks up changes that a terminal command or another tab made to the work folder. */
function reloadOnFocus() {
  if (!state.recording || state.connectionError) return;
  invalidateCovers();
  refresh().catch(showError);
}

/** Polling the job also detects that the server has stopped. @param {number} n */
async function poll(n) {
  try {
    if (!state.recording && n % IDLE_POLL_EVERY === 0) await openFirstRecording();
    if (state.recording && (state.job.running || n % IDLE_POLL_EVERY === 0)) await pollJob();
    if (state.recording && state.queue.pending && n % 3 === 0) await loadNewDoubts();
    if (state.recording && areDoubtsDeferred() && !isLoading()) await refresh();
  } catch (error) {
    if (!(error instanceof DisconnectedError)) showError(error);
  }
  setTimeout(poll, POLL_MS, n + 1);
}

subscribe(() => {
  renderStatus();
  if (!state.recording) return;
  renderDoubtsPanel();
  renderEditsPanel();
  renderFinishPanel();
});
startStage(attachGestures);
startControls();
startPlayer();
startTimelineGestures();
startFinishPanel();
renderHelp();
addEventListener("focus", reloadOnFocus);
addEventListener("beforeunload", (event) => state.saving && event.preventDefault());
poll(0);
