// One candidate on its imagery, with a map of its neighbors.

import * as drawing from "./drawing.js";
import { boxes, candidates, isInBounds, isSuggestion, loadSurroundings, scenes } from "./store.js";
import { View } from "./view.js";

const MIN_SIDE_PX = 300;
const MIN_SUGGESTION_SIDE_PX = 450;
const OVERVIEW_SIDE_PX = 2600;
const SELECTION_RADIUS_PX = 14;
const PREFETCH_COUNT = 4;

export class SingleView {
  /** The View, or null if the candidate's scene cannot be opened. */
  view = null;
  /** The user's zoom relative to the default. It carries over to the next candidate. */
  zoomFactor = 1;
  #canvas = document.getElementById("viewer");
  #overviewCanvas = document.getElementById("overview");
  #spans = [];

  centerOn(candidate) {
    this.view = candidate && this.#frame(candidate);
  }

  zoom(factor, left = this.view?.width / 2, top = this.view?.height / 2) {
    if (!this.view) return;
    const previousZoom = this.view.zoom;
    this.view.zoomAt(factor, left, top);
    this.zoomFactor *= this.view.zoom / previousZoom;
  }

  /** Return the candidate whose marker is at a screen position, if any. */
  findCandidateAt(left, top) {
    const getDistance = ({ state }) => {
      const [x, y] = this.view.toScreen(state);
      return Math.hypot(x - left, y - top);
    };
    return this.#listVisible(this.view)
      .filter((candidate) => getDistance(candidate) <= SELECTION_RADIUS_PX)
      .sort((a, b) => getDistance(a) - getDistance(b))[0];
  }

  async loadNeighbors() {
    const view = this.view;
    if (!view) return;
    const spans = await loadSurroundings(this.#getOverview().bounds);
    if (view === this.view) this.#spans = spans;
  }

  /** Return the keys of the visible tiles, and then those of the next candidates. */
  listTileKeys(queue) {
    const nextIds = queue.ids.slice(queue.index + 1, queue.index + 1 + PREFETCH_COUNT);
    const nextViews = nextIds.map((id) => candidates.has(id) && this.#frame(candidates.get(id)));
    return [this.view, ...nextViews].map((view) =>
      (view ? view.listTiles() : []).map(({ key }) => key),
    );
  }

  /** Draw the candidate `current`, and return whether its imagery is complete. */
  draw(current, tileCache, { isBright, showsMarkers }) {
    const context = drawing.resetCanvas(this.#canvas);
    const overviewContext = drawing.resetCanvas(this.#overviewCanvas);
    const view = this.view;
    if (!view || !current) return true;
    Object.assign(view, drawing.getSize(this.#canvas));
    const isComplete = drawing.drawImagery(context, view, tileCache, isBright);
    if (showsMarkers) {
      drawing.drawSpans(context, view, this.#spans, [6, 6]);
      for (const candidate of this.#listVisible(view)) {
        if (candidate.id !== current.id) this.#drawNeighbor(context, candidate);
      }
      const box = boxes.get(current.id);
      if (box) drawing.drawRectangle(context, view, box, drawing.getColor(current));
      drawing.drawCrosshair(context, view, current, 14);
    }
    drawing.drawScaleBar(context, view);
    this.#drawOverview(overviewContext, current);
    return isComplete;
  }

  #drawNeighbor(context, candidate) {
    const [left, top] = this.view.toScreen(candidate.state);
    const text = isSuggestion(candidate) ? candidate.reason : (candidate.state.class_name ?? "");
    drawing.drawMarker(context, this.view, candidate, 8);
    drawing.drawLabel(context, text, left + 14, top + 4, drawing.getColor(candidate));
  }

  #drawOverview(context, current) {
    const overview = this.#getOverview();
    drawing.drawRectangle(context, overview, this.view.bounds);
    drawing.drawSpans(context, overview, this.#spans);
    drawing.drawDots(context, overview, this.#listVisible(overview));
    drawing.drawCrosshair(context, overview, current, 7);
    drawing.drawScaleBar(context, overview);
  }

  /** Return the view of the overview map, which always contains the main view. */
  #getOverview() {
    const { scene, center, zoom, width, height } = this.view;
    const size = drawing.getSize(this.#overviewCanvas);
    const fittingZoom = 0.8 * zoom * Math.min(size.width / width, size.height / height);
    return new View(scene, center, Math.min(size.width / OVERVIEW_SIDE_PX, fittingZoom), size);
  }

  #frame(candidate) {
    const scene = scenes.get(candidate.scene);
    if (!scene || scene.error) return null;
    const minSidePx = isSuggestion(candidate) ? MIN_SUGGESTION_SIDE_PX : MIN_SIDE_PX;
    return View.frame(scene, candidate, drawing.getSize(this.#canvas), minSidePx, this.zoomFactor);
  }

  #listVisible({ bounds, scene }) {
    // Images without a georeference share no coordinate system.
    const isInFrame = (candidate) => candidate.lonlat || candidate.scene === scene.index;
    return [
      ...candidates.values().filter((item) => isInBounds(item.state, bounds) && isInFrame(item)),
    ];
  }
}
