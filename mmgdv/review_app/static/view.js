// The mapping between map coordinates, a scene's tiles and the CSS pixels of a canvas.

const MAX_ZOOM = 16;
const BOX_SIDES_PER_VIEW = 3;
const DEFAULT_SIZE_PX = 70;

export class View {
  /** `zoom` is the number of CSS pixels per pixel of the scene. */
  constructor(scene, center, zoom, { width, height }) {
    Object.assign(this, { scene, center, zoom, width, height });
  }

  /** Return a view of `candidate` whose shorter side spans at least `minSidePx` scene pixels. */
  static frame(scene, candidate, size, minSidePx, zoomFactor) {
    const sizePx =
      candidate.size_m && scene.gsd_m ? candidate.size_m / scene.gsd_m : DEFAULT_SIZE_PX;
    const sidePx = Math.max(minSidePx, BOX_SIDES_PER_VIEW * sizePx);
    const zoom = (zoomFactor * Math.min(size.width, size.height)) / sidePx;
    const view = new View(scene, candidate.state, zoom, size);
    view.zoom = view.clampZoom(zoom);
    return view;
  }

  clampZoom(zoom) {
    return Math.min(MAX_ZOOM, Math.max(2 ** -this.scene.max_level, zoom));
  }

  toScreen({ x, y }) {
    const [stepX, stepY] = this.scene.step;
    return [
      this.width / 2 + ((x - this.center.x) / stepX) * this.zoom,
      this.height / 2 + ((y - this.center.y) / stepY) * this.zoom,
    ];
  }

  toMap(left, top) {
    const [stepX, stepY] = this.scene.step;
    return {
      x: this.center.x + ((left - this.width / 2) / this.zoom) * stepX,
      y: this.center.y + ((top - this.height / 2) / this.zoom) * stepY,
    };
  }

  /** The visible rectangle in map coordinates, as `[minX, minY, maxX, maxY]`. */
  get bounds() {
    const [a, b] = [this.toMap(0, 0), this.toMap(this.width, this.height)];
    return [Math.min(a.x, b.x), Math.min(a.y, b.y), Math.max(a.x, b.x), Math.max(a.y, b.y)];
  }

  /** The coarsest tile level that is magnified by at most 1.4. */
  get level() {
    return Math.min(this.scene.max_level, Math.max(0, Math.round(-Math.log2(this.zoom))));
  }

  pan(deltaLeft, deltaTop) {
    this.center = this.toMap(this.width / 2 + deltaLeft, this.height / 2 + deltaTop);
  }

  /** Multiply the zoom by `factor`, keeping the map point at (`left`, `top`) fixed. */
  zoomAt(factor, left, top) {
    const anchor = this.toMap(left, top);
    this.zoom = this.clampZoom(this.zoom * factor);
    const [newLeft, newTop] = this.toScreen(anchor);
    this.pan(newLeft - left, newTop - top);
  }

  /** Return the visible tiles of `level` with their screen squares, the central ones first. */
  listTiles(level = this.level) {
    const [x, y] = this.scene.origin;
    const [originLeft, originTop] = this.toScreen({ x, y });
    const side = this.scene.tile_px * 2 ** level * this.zoom;
    const tiles = [];
    for (let row = Math.floor(-originTop / side); originTop + row * side < this.height; row++) {
      const firstColumn = Math.floor(-originLeft / side);
      for (let column = firstColumn; originLeft + column * side < this.width; column++) {
        const [left, top] = [originLeft + column * side, originTop + row * side];
        const distance = Math.hypot(2 * left + side - this.width, 2 * top + side - this.height);
        const key = `${this.scene.index}/${level}/${column}/${row}`;
        tiles.push({ key, left, top, side, distance });
      }
    }
    return tiles.sort((a, b) => a.distance - b.distance);
  }
}
