// A bounded store of seconds of footage, which fetches what is wanted and drops the rest.

import { Gone, get, pathOf } from "./api.js";

const RETRY_MS = 4000;

const laneOf = ({ recording, camera }) => `${recording}/${camera}`;
const keyOf = (wish) => `${laneOf(wish)}/${wish.second}`;

/** A wish is {recording, camera, second, width, urgent}. */
export class Shelf {
  #held = new Map(); // least recently wanted first
  #failed = new Map();
  #flying = new Map(); // one for each camera, as the server reads each in order
  #weight = 0;

  /** `weigh(frames)` is in the units of `budget`. */
  constructor({ address, atOnce, budget, weigh, arrived }) {
    Object.assign(this, { address, atOnce, budget, weigh, arrived });
  }

  frames(wish) {
    return this.#held.get(keyOf(wish))?.frames;
  }

  failure(wish) {
    return this.#failed.get(keyOf(wish))?.message;
  }

  awaits(wish) {
    return !this.frames(wish) && !this.#failed.has(keyOf(wish));
  }

  /** Most urgent first. What is on its way is not given up: the server would work on, and fall behind. */
  want(wishes) {
    const keys = new Set(wishes.map(keyOf));
    for (const key of this.#failed.keys()) if (!keys.has(key)) this.#failed.delete(key);
    // Fetching ahead would take the server's time from what the reviewer is waiting for.
    const waiting = wishes.some((wish) => wish.urgent && this.awaits(wish));
    for (const wish of wishes) {
      const key = keyOf(wish);
      const held = this.#held.get(key);
      if (held && this.#held.delete(key)) this.#held.set(key, held);
      if (held?.width >= (wish.width ?? 0) || this.#failed.get(key)?.resting) continue;
      if (waiting && !wish.urgent) continue;
      if (this.#flying.size < this.atOnce && !this.#flying.has(laneOf(wish))) this.#fetch(wish);
    }
    for (const key of this.#held.keys()) {
      if (this.#weight <= this.budget) break;
      if (!keys.has(key)) this.#drop(key);
    }
  }

  clear() {
    for (const control of this.#flying.values()) control.abort();
    this.#flying.clear();
    this.#held.clear();
    this.#weight = 0;
  }

  #drop(key) {
    this.#weight -= this.#held.get(key)?.weight ?? 0;
    this.#held.delete(key);
  }

  async #fetch(wish) {
    const [key, control] = [keyOf(wish), new AbortController()];
    this.#flying.set(laneOf(wish), control);
    const path = `${pathOf(wish.recording)}/cameras/${wish.camera}/${this.address(wish)}`;
    const { frames, error } = await get(path, control.signal).catch((error) => ({ error }));
    if (control.signal.aborted) return;
    this.#flying.delete(laneOf(wish));
    if (error) {
      const failure = { message: error instanceof Gone ? undefined : error.message, resting: true };
      this.#failed.set(key, failure);
      setTimeout(() => {
        failure.resting = false;
        this.arrived();
      }, RETRY_MS);
    } else {
      this.#failed.delete(key);
      this.#drop(key);
      this.#held.set(key, { frames, width: wish.width ?? 0, weight: this.weigh(frames) });
      this.#weight += this.weigh(frames);
    }
    this.arrived();
  }
}
