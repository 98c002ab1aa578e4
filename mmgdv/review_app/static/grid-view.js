// A page of candidates, each in its own cell.

import * as drawing from "./drawing.js";
import { createElement, formatScore } from "./panels.js";
import { candidates, scenes } from "./store.js";
import { View } from "./view.js";

const MIN_CELL_SIDE_PX = 190;
const MIN_SIDE_PX = 190;
const DEFAULT_ZOOM_FACTOR = 1.4; // A cell is small, so it shows less of the surroundings.
const [MAX_COLUMNS, MAX_ROWS] = [10, 6];

export class GridView {
  selectedIds = new Set();
  zoomFactor = 1;
  columnCount = 1;
  pageSize = 1;
  #element = document.getElementById("grid");
  /** What each cell shows, so that a loaded tile redraws only the cells that were incomplete. */
  #drawnStates = [];

  /** `onClick` receives the index of the cell within the page. */
  constructor(onClick) {
    this.onClick = onClick;
  }

  /** Fill the available space with cells. */
  layOut() {
    const { clientWidth, clientHeight } = this.#element.parentElement;
    const countCells = (length, max) => Math.min(max, Math.floor(length / MIN_CELL_SIDE_PX) || 1);
    const rowCount = countCells(clientHeight, MAX_ROWS);
    this.columnCount = countCells(clientWidth, MAX_COLUMNS);
    this.pageSize = rowCount * this.columnCount;
    this.#element.style.gridTemplate = `repeat(${rowCount}, 1fr) / repeat(${this.columnCount}, 1fr)`;
    this.#element.replaceChildren(
      ...Array.from({ length: this.pageSize }, (_, index) => this.#createCell(index)),
    );
    this.#drawnStates = [];
  }

  getPageStart(queue) {
    return queue.index - (queue.index % this.pageSize);
  }

  getPageIds(queue, pageOffset = 0) {
    const start = this.getPageStart(queue) + pageOffset * this.pageSize;
    return queue.ids.slice(start, start + this.pageSize);
  }

  zoom(factor) {
    this.zoomFactor = Math.min(8, Math.max(1 / 8, this.zoomFactor * factor));
  }

  /** Return the keys of the tiles of this page, and then those of the next page. */
  listTileKeys(queue) {
    return [0, 1].map((pageOffset) =>
      this.getPageIds(queue, pageOffset)
        .flatMap((id) => this.#frame(candidates.get(id))?.listTiles() ?? [])
        .map(({ key }) => key),
    );
  }

  /** Draw the page, and return whether its imagery is complete. */
  draw(queue, tileCache, display) {
    const ids = this.getPageIds(queue);
    const results = [...this.#element.children].map((cell, index) => {
      const candidate = candidates.get(ids[index]);
      cell.style.visibility = candidate ? "" : "hidden";
      if (!candidate) return true;
      const [name, status] = cell.querySelectorAll("span");
      name.textContent = `${candidate.state.class_name ?? ""} ${formatScore(candidate)}`;
      status.textContent = cell.dataset.status = candidate.status;
      cell.ariaSelected = this.selectedIds.has(candidate.id);
      cell.ariaCurrent = candidate.id === queue.ids[queue.index];
      return this.#drawCell(index, candidate, tileCache, display);
    });
    return results.every(Boolean);
  }

  #drawCell(index, candidate, tileCache, display) {
    const view = this.#frame(candidate);
    const loadedCount = view?.listTiles().filter(({ key }) => tileCache.get(key)).length;
    const key = JSON.stringify([candidate, display, this.zoomFactor, loadedCount]);
    if (this.#drawnStates[index]?.key !== key) {
      const context = drawing.resetCanvas(this.#element.children[index].firstChild);
      const isComplete = !view || drawing.drawImagery(context, view, tileCache, display.isBright);
      if (!view) drawing.drawLabel(context, "No imagery", 10, 22);
      else if (display.showsMarkers) drawing.drawCrosshair(context, view, candidate, 12);
      this.#drawnStates[index] = { key, isComplete };
    }
    return this.#drawnStates[index].isComplete;
  }

  #frame(candidate) {
    const scene = scenes.get(candidate?.scene);
    if (!scene || scene.error) return null;
    const size = drawing.getSize(this.#element.firstChild);
    return View.frame(scene, candidate, size, MIN_SIDE_PX, DEFAULT_ZOOM_FACTOR * this.zoomFactor);
  }

  #createCell(index) {
    const caption = createElement("p", {}, createElement("span"), createElement("span"));
    const properties = { className: "cell", role: "option", onclick: () => this.onClick(index) };
    return createElement("div", properties, createElement("canvas"), caption);
  }
}
