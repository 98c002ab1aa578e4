// A cache of decoded imagery tiles, which loads the visible ones before the prefetched ones.

import { sendRequest } from "./api.js";

const MAX_CACHED_TILES = 700;
// Browsers open six connections to a server, and a decision must never wait for one.
const MAX_CONCURRENT_REQUESTS = 3;

export class TileCache {
  /** An ImageBitmap or an Error for each key, from the least to the most recently requested. */
  #tiles = new Map();
  #loading = new Set();
  #pending = [];

  constructor(onLoad) {
    this.onLoad = onLoad;
  }

  get(key) {
    return this.#tiles.get(key);
  }

  /** Replace the list of tiles to load with `keys`, which are in order of priority. */
  request(keys) {
    this.#pending = [];
    for (const key of [...new Set(keys)].slice(0, MAX_CACHED_TILES)) {
      const tile = this.#tiles.get(key);
      if (this.#tiles.delete(key)) this.#tiles.set(key, tile);
      else if (!this.#loading.has(key)) this.#pending.push(key);
    }
    this.#startRequests();
  }

  /** Forget the tiles that failed, so that they are requested again. */
  clearErrors() {
    for (const [key, tile] of this.#tiles) if (tile instanceof Error) this.#tiles.delete(key);
  }

  #startRequests() {
    while (this.#loading.size < MAX_CONCURRENT_REQUESTS && this.#pending.length) {
      this.#load(this.#pending.shift());
    }
  }

  async #load(key) {
    this.#loading.add(key);
    try {
      const response = await sendRequest(`scenes/${key}`);
      this.#tiles.set(key, await createImageBitmap(await response.blob()));
    } catch (error) {
      this.#tiles.set(key, error);
    }
    this.#loading.delete(key);
    if (this.#tiles.size > MAX_CACHED_TILES) {
      const [oldestKey, oldestTile] = this.#tiles.entries().next().value;
      this.#tiles.delete(oldestKey);
      oldestTile.close?.();
    }
    this.#startRequests();
    this.onLoad(key);
  }
}
