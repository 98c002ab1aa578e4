// The filtered list of candidates, the position in it, and the edits with their undo history.

import { getJson } from "./api.js";
import { candidates, isSuggestion, loadCandidates, saveEdits, scenes } from "./store.js";

const LOOKAHEAD_COUNT = 50;
const MAX_HISTORY_LENGTH = 500;
const HISTORY_KEY = `history ${location.pathname}`;

export class Queue {
  /** The candidate ids in review order. Decided ones stay until the next `load`. */
  ids = [];
  index = 0;
  /** The server's description of the file: `title`, `classes`, `counts` and `reason_counts`. */
  summary = null;
  #filters = {};
  /** For each action, the edits that revert it. It survives a reload of the page. */
  #history = JSON.parse(sessionStorage.getItem(HISTORY_KEY)) ?? [];

  get canUndo() {
    return this.#history.length > 0;
  }

  async load(filters = this.#filters) {
    const { ids, ...summary } = await getJson("queue", filters);
    await loadCandidates(ids.slice(0, 1));
    Object.assign(this, { ids, summary, index: 0 });
    this.#filters = filters;
  }

  /** Update the totals, which another tab or program may have changed. */
  async refreshSummary() {
    const { ids, ...summary } = await getJson("queue", this.#filters);
    this.summary = summary;
  }

  /** Load the candidates in a range of indices, unless they and their scenes are cached. */
  async loadRange(start, end) {
    const isCached = (id) => scenes.has(candidates.get(id)?.scene);
    await loadCandidates(this.ids.slice(start, end).filter((id) => !isCached(id)));
  }

  /** Return whether the candidate `id` still has the status that the filter selects. */
  matchesStatus(id) {
    const status = candidates.get(id)?.status;
    return status !== undefined && status === (this.#filters.status ?? status);
  }

  /** Go to the first candidate from `start` that matches the status filter, or start again. */
  async advance(start) {
    for (let index = start; index < this.ids.length; index++) {
      if (!candidates.has(this.ids[index])) await this.loadRange(index, index + LOOKAHEAD_COUNT);
      await this.loadRange(index, index + 1);
      if (this.matchesStatus(this.ids[index])) {
        this.index = index;
        return;
      }
    }
    await this.load();
  }

  /** Move by `offset` without deciding, past any candidates that no longer exist. */
  async move(offset) {
    let index = Math.min(this.ids.length - 1, Math.max(0, this.index + offset));
    for (; index in this.ids; index += Math.sign(offset)) {
      await this.loadRange(index, index + 1);
      if (candidates.has(this.ids[index])) {
        this.index = index;
        return;
      }
    }
  }

  /** Apply `changes` to the state of each of `targets`. A suggestion becomes a new tower. */
  async edit(targets, changes) {
    const steps = targets.flatMap((target) => {
      const after = { ...target.state, ...changes };
      if (isSuggestion(target)) {
        after.class_name ??= this.summary.classes[0] ?? null;
        return [{ target, edit: this.#planInsertion(after, target) }];
      }
      const isUnchanged = Object.keys(changes).every((key) => after[key] === target.state[key]);
      return isUnchanged ? [] : [{ target, edit: { id: target.id, before: target.state, after } }];
    });
    return steps.length ? this.#commit(steps) : [];
  }

  /** Add a tower with `state` in the scene of the candidate `neighbor`. */
  async add(state, neighbor) {
    await this.#commit([{ edit: this.#planInsertion(state, { scene: neighbor.scene }) }]);
  }

  /** Revert the last action, go to its first candidate, and return the number of edits. */
  async undo() {
    const steps = this.#history.at(-1);
    const edits = steps.map(({ edit }) => edit);
    const towers = await saveEdits(
      edits,
      edits.map(({ id }) => id),
    );
    this.dropLastAction();
    steps.forEach(({ edit, status, targetId }, index) => {
      this.#updateCounts(status, targetId < 0 ? "" : towers[index]?.status);
      this.#replaceId(edit.id, targetId);
    });
    const ids = steps.map(({ targetId }) => targetId).filter((id) => id !== null);
    await loadCandidates(ids);
    const queuedIds = new Set(this.ids);
    this.ids.splice(this.index, 0, ...ids.filter((id) => !queuedIds.has(id)));
    if (ids.length) this.index = this.ids.indexOf(ids[0]);
    if (!candidates.has(this.ids[this.index])) await this.advance(this.index);
    return steps.length;
  }

  dropLastAction() {
    this.#setHistory(this.#history.slice(0, -1));
  }

  #planInsertion(after, { scene, suggestion = null }) {
    return { id: null, before: null, after, source: scenes.get(scene)?.name ?? null, suggestion };
  }

  async #commit(steps) {
    const ids = steps.flatMap(({ target }) => target?.id ?? []);
    const towers = await saveEdits(
      steps.map(({ edit }) => edit),
      ids,
    );
    const reversals = steps.map(({ target, edit }, index) => {
      const { id, state, status } = towers[index];
      this.#updateCounts(target?.status, status);
      if (target) this.#replaceId(target.id, id);
      return {
        edit: { id, before: state, after: edit.before },
        status,
        targetId: target?.id ?? null,
      };
    });
    this.#setHistory([...this.#history, reversals].slice(-MAX_HISTORY_LENGTH));
    return towers;
  }

  #replaceId(oldId, newId) {
    const index = oldId === newId ? -1 : this.ids.indexOf(oldId);
    if (index >= 0 && newId !== null) this.ids[index] = newId;
  }

  #updateCounts(oldStatus, newStatus) {
    if (oldStatus !== undefined) this.summary.counts[oldStatus] -= 1;
    if (newStatus !== undefined) this.summary.counts[newStatus] += 1;
  }

  #setHistory(history) {
    this.#history = history;
    // The storage has a quota of about 5 MB, and one action in the grid has up to 60 edits.
    sessionStorage.setItem(HISTORY_KEY, JSON.stringify(history.slice(-100)));
  }
}
