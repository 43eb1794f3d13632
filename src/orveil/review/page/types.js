// Types shared by all modules. Only the type checker reads this file.

/** @typedef {[x: number, y: number]} Point */
/** @typedef {[x1: number, y1: number, x2: number, y2: number]} Box */
/** @typedef {{start: number, end: number}} Span Seconds, with both ends included. */
/** @typedef {Span & {camera: number}} CameraSpan In camera time. */
/** @typedef {{camera: number, time: number}} FrameRef In camera time. */

// The server's JSON.
/** @typedef {[cameraTime: number, secondsToAdd: number]} Knot */
/** @typedef {{name: string, width: number, height: number, seconds: number, frames: number, offset: number,
 *   slips: Knot[]}} Camera `seconds` is the last frame's time, and `slips` are the offset knots. */
/** @typedef {CameraSpan & {id: string, recording: number, time: number, box: Box | null, weight: number,
 *   open: boolean, why: string, detail: string}} Doubt */
/** @typedef {{id: number, summary: string, spans: (CameraSpan & {mark: string})[]}} Edit */
/** @typedef {{do: string, [field: string]: unknown}} EditRequest */
/** @typedef {{render: "none" | "stale" | "current", verify: "none" | "failed" | "passed", output: string | null,
 *   faults: string[], signed_by: string | null}} ReviewStatus */
/** @typedef {{id: number, name: string, stills: boolean, color: string, zones_checked: boolean, notices: string[],
 *   cameras: Camera[], doubts: Doubt[], doubts_key: string, edits: Edit[], undo: string | null,
 *   status: ReviewStatus, sample: {checked: number, missed: number, bound: number | null}}} Recording */
/** @typedef {{open: number, total: number, pending: boolean}} DoubtCounts */
/** @typedef {DoubtCounts & {id: number, name: string, signed?: boolean, fault?: string}} RecordingSummary */
/** @typedef {DoubtCounts & {recordings: RecordingSummary[], doubts: Doubt[]}} Queue */
/** @typedef {{running: boolean, name?: string, recording?: number, task?: string, share?: number | null,
 *   error?: string | null}} Job */
/** @typedef {{box: Box, shape: "oval" | "rectangle", edit: number | null,
 *   source: "model" | "doubtful" | "drawn" | "zone" | "blackout"}} Cover */
/** @typedef {{frame: number, time: number, jpeg: string}} Picture `jpeg` is base64. */
/** @typedef {{frame: number, time: number, cut: boolean, covers: Cover[]}} CoverFrame */

// The page's own.
/** @typedef {{recording: number, camera: number, second: number}} Segment One second of one camera. */
/** @typedef {Segment & {width?: number, urgent?: boolean, time?: number}} SegmentRequest */
/** @typedef {Partial<CoverFrame & {picture: Picture, bitmap: ImageBitmap, until: number, note: string}>} ViewContent
 *   A decoded frame with its covers and the next frame's time, or only a `note` to show instead. */
/** @typedef {{first: number, last: number, start: number, until: number}} WatchedRun Frame numbers, camera times. */
/** @typedef {{left: number, top: number, width: number, height: number, isThumbnail?: boolean}} Tile */
/** @typedef {Cover & FrameRef & {frame: number}} SelectedCover */
/** @typedef {Cover & {path: Path2D}} CoverWithPath */
/** @typedef {"opening" | "zones" | "review" | "sample"} Mode */
/** @typedef {"done" | "hint" | "caution" | "error"} Tone */
/** @typedef {{keys: string[], keyLabels?: string[], help: string, run: (key?: string) => unknown,
 *   modes?: Mode[], unless?: () => string | false, pressed?: () => boolean, repeats?: boolean}} Command */
/** @typedef {{queue: Queue, recording: Recording | null, job: Job, connectionError: string, saving: string,
 *   unsaved: boolean, message: {text: string, tone: Tone} | null, doubt: Doubt | null, doubtSeen: boolean,
 *   closingDoubt: boolean, sample: (FrameRef & {frame: number, answered?: boolean}) | null, time: number,
 *   span: Span | null, loop: Span | null, playing: boolean, speed: number, focus: number, enlarged: boolean,
 *   canEnlarge: boolean, magnified: boolean, opaque: boolean, tool: "box" | "zone" | "body" | "clear",
 *   cover: SelectedCover | null, panel: "doubts" | "edits" | "finish"}} State */
/** @typedef {{camera: HTMLSelectElement, help: HTMLDialogElement, label: HTMLDialogElement, loupe: HTMLCanvasElement,
 *   progress: HTMLProgressElement, release: HTMLFormElement, report: HTMLAnchorElement,
 *   timeline: HTMLCanvasElement}} ElementsById The elements of index.html that need more than HTMLElement. */
/** @typedef {CanvasRenderingContext2D} Context */
/** @typedef {import("./core/geometry.js").Viewport} Viewport */
/** @typedef {import("./viewer/camera-view.js").CameraView} CameraView */
