// Types shared by all modules. Only the type checker reads this file.

/** @typedef {[x: number, y: number]} Point */
/** @typedef {[x1: number, y1: number, x2: number, y2: number]} Box */
/** @typedef {{start: number, end: number}} Span Seconds, with both ends included. */
/** @typedef {Span & {camera: number}} CameraSpan In camera time. */
/** @typedef {{camera: number, time: number}} FrameRef In camera time. */

// The server's JSON.
/** @typedef {[cameraTime: number, secondsToAdd: number]} Knot */
/** @typedef {{name: string, width: number, height: number, seconds: number, frames: number, offset: number,
 *   slips: Knot[], role: "room" | "screen" | "endoscope", hides: string[], sound: boolean,
 *   silences: [start: number, end: number][], outside: [start: number, end: number][]}} Camera
 *   `seconds` is the last frame's time, and `slips` are the offset knots. `sound`: whether any of it is released. */
/** @typedef {FrameRef & {box: Box}} Place */
/** @typedef {Place & {id: string}} Offer Text that verify found, where text is not hidden. */
/** @typedef {CameraSpan & {time: number, box: Box | null, kind: string, why: string, others?: Place[],
 *   topic: "head" | "text" | "screen" | "sound" | "scope"}} Part */
/** @typedef {{recording: number, id: string}} DoubtRef */
/** @typedef {DoubtRef & Part & {parts: Part[], weight: number, open: boolean, blocking: boolean, detail: string}} Doubt
 *   One person or thing, across time and cameras. Its own place and time are those of its first part. */
/** @typedef {{id: number, summary: string, by: string, spans: (CameraSpan & {mark: string})[]}} Edit */
/** @typedef {{recording: number, id: number}} EditRef */
/** @typedef {{do: string, [field: string]: unknown}} EditRequest */
/** @typedef {{render: "none" | "stale" | "missing" | "current", verify: "none" | "failed" | "passed",
 *   signed_by: string | null, lapsed: string | null, blocking: number}} ReleaseStatus */
/** @typedef {ReleaseStatus & {output: string | null, faults: string[], open_when_signed: number | null}} ReviewStatus */
/** @typedef {{checked: number, missed: number, bound: number | null, complete: boolean, unit: "frame" | "photograph",
 *   text: string, needed: {bound: number, more: number | null}[]}} Sample `more` is null for a bound that is out of reach. */
/** @typedef {FrameRef & {recording: number, frame: number, more: number | null, answered?: boolean}} SampledFrame */
/** @typedef {{id: number, name: string, stills: boolean, color: string, zones_checked: boolean, zones_unchecked: number[],
 *   notices: string[], cameras: Camera[], doubts: Doubt[], doubts_key: string, edits: Edit[], undo: string | null,
 *   undo_id: number | null, status: ReviewStatus, offers: Offer[]}} Recording */
/** @typedef {{open: number, total: number, pending: boolean, blocking: number}} DoubtCounts */
/** @typedef {DoubtCounts & ReleaseStatus & {id: number, name: string, state: string, fault?: string, note?: string,
 *   seconds: number, cameras: number, stills: boolean, zones_checked: boolean, text_found: number}} RecordingSummary */
/** @typedef {DoubtCounts & {study: boolean, name: string, reviewer: string, reviewers: string[], seconds_left: number,
 *   pace_measured: boolean, sample: Sample, recordings: RecordingSummary[], doubts: Doubt[]}} Queue */
/** @typedef {{running: boolean, name?: string, recording?: number | null, task?: string, share?: number | null,
 *   error?: string | null}} Job `recording` is null for a job over the whole study. */
/** @typedef {{box: Box, shape: "oval" | "rectangle", edit: number | null,
 *   source: "model" | "doubtful" | "drawn" | "zone" | "blackout" | "text" | "screen" | "outside" | "keep"}} Cover */
/** @typedef {{frame: number, time: number, jpeg: string}} Picture `jpeg` is base64. */
/** @typedef {{frame: number, time: number, cut: boolean, covers: Cover[], kept: Cover[]}} CoverFrame `kept`: its keep zones. */

// The page's own.
/** @typedef {{recording: number, camera: number, second: number}} Segment One second of one camera. */
/** @typedef {Segment & {width?: number, urgent?: boolean, time?: number}} SegmentRequest */
/** @typedef {Partial<CoverFrame & {picture: Picture, bitmap: ImageBitmap, until: number, note: string}>} ViewContent
 *   A decoded frame with its covers and the next frame's time, or only a `note` to show instead. */
/** @typedef {{first: number, last: number, start: number, until: number}} WatchedRun Frame numbers, camera times. */
/** @typedef {{left: number, top: number, width: number, height: number, isThumbnail?: boolean}} Tile */
/** @typedef {Cover & FrameRef & {frame: number}} SelectedCover */
/** @typedef {Cover & {path: Path2D}} CoverWithPath */
/** @typedef {{doubt: Doubt, row: number, column: number}} SheetTile */
/** @typedef {{side: number, columns: number, tiles: SheetTile[], upcoming: Doubt[]}} SheetLayout */
/** @typedef {SheetLayout & {tracks: number | null, aside: DoubtRef[], cursor: number, open: number, pending: boolean,
 *   loaded: boolean}} Sheet `tracks` is the recording whose tracks it shows, or null for doubts. */
/** @typedef {{url: string, recording: number, image: HTMLImageElement,
 *   status: "waiting" | "loading" | "loaded" | "failed"}} Crop */
/** @typedef {{node: HTMLElement, crops: Crop[], pictures: HTMLElement[], timer: number | null, seen: boolean}} TileView */
/** @typedef {"opening" | "overview" | "sheet" | "zones" | "review" | "sample"} Mode */
/** @typedef {"released" | "source"} Sound */
/** @typedef {"done" | "hint" | "caution" | "error"} Tone */
/** @typedef {{keys: string[], keyLabels?: string[], help: string, run: (key?: string) => unknown,
 *   modes?: Mode[], unless?: () => string | false, pressed?: () => boolean, repeats?: boolean, edits?: boolean}} Command */
/** @typedef {{mode: Mode, returnTo: "overview" | "sheet" | null, reviewer: string, queue: Queue,
 *   recording: Recording | null, sheet: Sheet | null, job: Job, connectionError: string, saving: string,
 *   unsaved: boolean, message: {text: string, tone: Tone} | null, doubt: Doubt | null, part: Part | null,
 *   seenParts: string[], others: Place[], leavingDoubt: boolean, zonesShown: number[],
 *   sample: SampledFrame | null, sampleBound: number, offer: string | null, seenOffer: string | null,
 *   listening: Sound | null, time: number, span: Span | null, loop: Span | null, playing: boolean, speed: number,
 *   focus: number, enlarged: boolean, canEnlarge: boolean, magnified: boolean, opaque: boolean,
 *   tool: "box" | "zone" | "body" | "clear" | "keep", cover: SelectedCover | null,
 *   panel: "doubts" | "edits" | "finish"}} State */
/** @typedef {{camera: HTMLSelectElement, help: HTMLDialogElement, label: HTMLDialogElement, thing: HTMLDialogElement,
 *   bound: HTMLDialogElement, loupe: HTMLCanvasElement, progress: HTMLProgressElement, reviewer: HTMLInputElement,
 *   who: HTMLInputElement, "sample-progress": HTMLProgressElement, report: HTMLAnchorElement, "study-report": HTMLAnchorElement,
 *   timeline: HTMLCanvasElement}} ElementsById The elements of index.html that need more than HTMLElement. */
/** @typedef {CanvasRenderingContext2D} Context */
/** @typedef {import("./core/geometry.js").Viewport} Viewport */
/** @typedef {import("./viewer/camera-view.js").CameraView} CameraView */
