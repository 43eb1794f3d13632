// An LRU cache of segments (one second of one camera), which fetches the missing ones.

import { DisconnectedError, get, recordingPath } from "../core/api.js";

const RETRY_MS = 4000;

const cameraKey = ({ recording, camera }) => `${recording}/${camera}`;
const segmentKey = (request) => `${cameraKey(request)}/${request.second}`;

/** @template Frame */
export class FrameCache {
  /** @type {Map<string, {frames: Frame[], width: number, size: number}>} */
  #entries = new Map(); // least recently requested first
  /** @type {Map<string, {message?: string, backingOff: boolean}>} */
  #failures = new Map();
  #inFlight = new Map(); // at most one per camera, as the server decodes each sequentially
  #size = 0;

  /** @param {{endpoint: (request: SegmentRequest) => string, maxConcurrent: number, budget: number,
   *   sizeOf: (frames: Frame[]) => number, onLoad: () => void, read?: typeof get}} options
   *   `sizeOf` is in the units of `budget`. `read` is for an endpoint that does not answer in JSON. */
  constructor(options) {
    this.options = options;
  }

  /** @param {Segment} request */
  frames(request) {
    return this.#entries.get(segmentKey(request))?.frames;
  }

  /** @param {Segment} request */
  failure(request) {
    return this.#failures.get(segmentKey(request))?.message;
  }

  /** @param {Segment} request */
  isPending(request) {
    return !this.frames(request) && !this.#failures.has(segmentKey(request));
  }

  /** Fetches in the order given, and evicts what is over budget and not requested.
   * Requests in flight are not aborted: the server would finish them anyway, and fall behind.
   * @param {SegmentRequest[]} requests */
  load(requests) {
    const keys = new Set(requests.map(segmentKey));
    for (const key of this.#failures.keys()) if (!keys.has(key)) this.#failures.delete(key);
    // Prefetching would delay the frames that the reviewer is waiting for.
    const waiting = requests.some((request) => request.urgent && this.isPending(request));
    for (const request of requests) {
      const key = segmentKey(request);
      const entry = this.#entries.get(key);
      if (entry && this.#entries.delete(key)) this.#entries.set(key, entry);
      if (entry?.width >= (request.width ?? 0) || this.#failures.get(key)?.backingOff) continue;
      if (waiting && !request.urgent) continue;
      if (this.#inFlight.size < this.options.maxConcurrent && !this.#inFlight.has(cameraKey(request))) this.#fetch(request);
    }
    for (const key of this.#entries.keys()) {
      if (this.#size <= this.options.budget) break;
      if (!keys.has(key)) this.#evict(key);
    }
  }

  clear() {
    for (const controller of this.#inFlight.values()) controller.abort();
    this.#inFlight.clear();
    this.#entries.clear();
    this.#size = 0;
  }

  #evict(key) {
    this.#size -= this.#entries.get(key)?.size ?? 0;
    this.#entries.delete(key);
  }

  /** @param {SegmentRequest} request */
  async #fetch(request) {
    const [key, controller] = [segmentKey(request), new AbortController()];
    this.#inFlight.set(cameraKey(request), controller);
    const path = `${recordingPath(request.recording)}/cameras/${request.camera}/${this.options.endpoint(request)}`;
    const { frames, error } = await (this.options.read ?? get)(path, controller.signal).catch((cause) => ({ error: cause }));
    if (controller.signal.aborted) return;
    this.#inFlight.delete(cameraKey(request));
    if (error) {
      const failure = { message: error instanceof DisconnectedError ? undefined : error.message, backingOff: true };
      this.#failures.set(key, failure);
      setTimeout(() => {
        failure.backingOff = false;
        this.options.onLoad();
      }, RETRY_MS);
    } else {
      this.#failures.delete(key);
      this.#evict(key);
      this.#entries.set(key, { frames, width: request.width ?? 0, size: this.options.sizeOf(frames) });
      this.#size += this.options.sizeOf(frames);
    }
    this.options.onLoad();
  }
}
