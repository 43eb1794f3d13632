// Starts the page and polls the server.

import { renderHelp, startControls } from "./actions/controls.js";
import { goToFirstDoubt } from "./actions/queue.js";
import { areDoubtsDeferred, openRecording, refresh } from "./actions/recordings.js";
import { pollJob } from "./actions/release.js";
import { loadSheet } from "./actions/sheet.js";
import { showZones } from "./actions/zones.js";
import { DisconnectedError, get } from "./core/api.js";
import { byId } from "./core/dom.js";
import { identity } from "./core/identity.js";
import { showError, state, subscribe, update } from "./core/state.js";
import { renderDoubtsPanel } from "./panels/doubts.js";
import { renderEditsPanel } from "./panels/edits.js";
import { renderFinishPanel } from "./panels/finish.js";
import { renderOffers } from "./panels/offers.js";
import { renderOverview } from "./panels/overview.js";
import { renderReviewer, startReviewer } from "./panels/reviewer.js";
import { renderSamplePanel } from "./panels/sample.js";
import { renderStatus } from "./panels/status.js";
import { startSignOffForm } from "./panels/steps.js";
import { renderStudyPanel } from "./panels/study.js";
import { invalidateCovers } from "./playback/frames.js";
import { isLoading, startPlayer } from "./playback/player.js";
import { renderSheet, startSheet } from "./sheet/tiles.js";
import { startTimelineGestures } from "./timeline/gestures.js";
import { attachGestures } from "./viewer/gestures.js";
import { startStage } from "./viewer/stage.js";

const [POLL_MS, PENDING_POLL_EVERY, IDLE_POLL_EVERY] = [300, 3, 8];

async function openFirstScreen() {
  const queue = await get("/api/queue");
  update({ queue });
  if (queue.study) {
    update({ mode: "overview" });
    if (!state.reviewer) queueMicrotask(() => byId("who").focus());
    return;
  }
  await openRecording(0, true);
  if (!state.recording.zones_checked) return showZones();
  update({ mode: "review" });
  await goToFirstDoubt();
}

async function loadNewDoubts() {
  await refresh();
  if (state.mode !== "review" || state.panel !== "doubts" || state.leavingDoubt) return;
  if (!state.doubt && !state.playing && !state.span && !state.recording.edits.length) await goToFirstDoubt();
}

/** Picks up changes that a terminal command or another tab made to the work folder. */
function reloadOnFocus() {
  if (state.mode === "opening" || state.connectionError) return;
  invalidateCovers();
  refresh().catch(showError);
  if (!state.saving) loadSheet().catch(showError);
}

/** @param {number} n */
async function keepUpToDate(n) {
  const { job, queue, mode, sheet } = state;
  const isDue = n % (queue.pending || (mode === "sheet" && sheet.pending) ? PENDING_POLL_EVERY : IDLE_POLL_EVERY) === 0;
  // Polling the job also keeps this tab's claims alive, and detects that the server has stopped.
  if (job.running || n % IDLE_POLL_EVERY === 0) await pollJob();
  if (state.saving) return;
  if (isDue && queue.pending) await loadNewDoubts();
  else if (isDue && (mode === "overview" || (queue.open && !queue.doubts.length))) await refresh();
  if (isDue && state.mode === "sheet" && !state.sheet.tiles.length && !state.saving) await loadSheet();
  if (areDoubtsDeferred() && state.mode !== "sample" && !isLoading()) await refresh();
}

/** @param {number} n */
async function poll(n) {
  try {
    if (state.mode === "opening" && n % IDLE_POLL_EVERY === 0) await openFirstScreen();
    if (state.mode !== "opening") await keepUpToDate(n);
  } catch (error) {
    if (!(error instanceof DisconnectedError)) showError(error);
  }
  setTimeout(poll, POLL_MS, n + 1);
}

subscribe(() => {
  renderStatus();
  renderReviewer();
  renderSheet();
  if (state.mode === "overview") {
    renderOverview();
    renderStudyPanel();
  }
  if (state.sample) renderSamplePanel();
  if (!state.recording) return;
  renderDoubtsPanel();
  renderEditsPanel();
  renderOffers();
  renderFinishPanel();
});
update({ reviewer: identity.name });
startStage(attachGestures);
startControls();
startPlayer();
startTimelineGestures();
startSheet();
startReviewer();
for (const id of ["step-release", "study-release"]) startSignOffForm(byId(id), () => update());
renderHelp();
addEventListener("focus", reloadOnFocus);
addEventListener("beforeunload", (event) => state.saving && event.preventDefault());
poll(0);
