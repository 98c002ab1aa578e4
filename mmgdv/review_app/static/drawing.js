// Drawing of imagery, markers and annotations on a canvas.

import { isSuggestion } from "./store.js";

const styles = getComputedStyle(document.documentElement);
const COLORS = Object.fromEntries(
  ["unreviewed", "accepted", "rejected", "suggestion", "text", "muted"].map((name) => [
    name,
    styles.getPropertyValue(`--${name}`),
  ]),
);
const SHADOW_COLOR = "#000b";
const DIRECTIONS = [
  [1, 0],
  [0, 1],
  [-1, 0],
  [0, -1],
];
const MAX_SCALE_BAR_PX = 110;

export const getSize = (canvas) => ({ width: canvas.clientWidth, height: canvas.clientHeight });

/** Clear `canvas`, and return its context with CSS pixels as the unit. */
export function resetCanvas(canvas) {
  const { width, height } = getSize(canvas);
  const [columns, rows] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== columns || canvas.height !== rows) {
    Object.assign(canvas, { width: columns, height: rows });
  }
  const context = canvas.getContext("2d");
  context.resetTransform();
  context.clearRect(0, 0, columns, rows);
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "13px system-ui, sans-serif";
  context.lineJoin = "round";
  return context;
}

/** Draw the loaded tiles, and return whether none is pending. Other levels fill in meanwhile. */
export function drawImagery(context, view, tileCache, isBright) {
  const tiles = view.listTiles();
  const isComplete = tiles.every(({ key }) => tileCache.get(key));
  const otherLevels = isComplete ? [] : [view.level + 1, view.level - 1].filter((n) => n >= 0);
  // Tile edges are rounded to device pixels, because fractional edges show as seams.
  const snap = (value) => Math.round(value * devicePixelRatio) / devicePixelRatio;
  for (const { key, left, top, side } of [
    ...otherLevels.flatMap((n) => view.listTiles(n)),
    ...tiles,
  ]) {
    const tile = tileCache.get(key);
    if (tile instanceof ImageBitmap) {
      const [x, y] = [snap(left), snap(top)];
      context.drawImage(tile, x, y, snap(left + side) - x, snap(top + side) - y);
    }
  }
  if (isBright) {
    context.save();
    context.globalCompositeOperation = "screen";
    context.drawImage(context.canvas, 0, 0, view.width, view.height);
    context.restore();
  }
  return isComplete;
}

export function drawSpans(context, view, spans, dashPattern = []) {
  const path = new Path2D();
  for (const vertices of spans) {
    const points = vertices.map(([x, y]) => view.toScreen({ x, y }));
    // Dashes are slow to compute, even outside the canvas.
    const isOutside = [view.width, view.height].some(
      (size, axis) => points.every((p) => p[axis] < 0) || points.every((p) => p[axis] > size),
    );
    if (!isOutside) points.forEach((point, index) => path[index ? "lineTo" : "moveTo"](...point));
  }
  context.save();
  context.setLineDash(dashPattern);
  Object.assign(context, { strokeStyle: COLORS.text, globalAlpha: 0.5, lineWidth: 1 });
  context.stroke(path);
  context.restore();
}

/** Draw a small square for each of `candidates`, which is much faster than their markers. */
export function drawDots(context, view, candidates) {
  for (const candidate of candidates) {
    const [left, top] = view.toScreen(candidate.state);
    context.fillStyle = getColor(candidate);
    context.fillRect(Math.round(left) - 2, Math.round(top) - 2, 4, 4);
  }
}

/** Draw the outline of `bounds`, which is `[minX, minY, maxX, maxY]` in map coordinates. */
export function drawRectangle(context, view, [minX, minY, maxX, maxY], color = COLORS.muted) {
  const [left, top] = view.toScreen({ x: minX, y: minY });
  const [right, bottom] = view.toScreen({ x: maxX, y: maxY });
  Object.assign(context, { strokeStyle: color, lineWidth: 1 });
  context.strokeRect(left, top, right - left, bottom - top);
}

export function getColor(candidate) {
  return isSuggestion(candidate) ? COLORS.suggestion : COLORS[candidate.status || "unreviewed"];
}

/** Draw a crosshair whose center is open, so that it does not hide a pole. */
export function drawCrosshair(context, view, candidate, radius) {
  const [left, top] = view.toScreen(candidate.state);
  const path = new Path2D();
  for (const [dx, dy] of DIRECTIONS) {
    path.moveTo(left + dx * radius, top + dy * radius);
    path.lineTo(left + dx * radius * 1.8, top + dy * radius * 1.8);
  }
  strokeWithShadow(context, path, getColor(candidate));
}

/** Draw a neighbor. Its shape shows its status too, for readers who cannot tell the colors apart. */
export function drawMarker(context, view, candidate, radius) {
  const [left, top] = view.toScreen(candidate.state);
  const path = new Path2D();
  if (isSuggestion(candidate)) {
    for (const [dx, dy] of DIRECTIONS) {
      path.lineTo(left + dx * radius * 1.3, top + dy * radius * 1.3);
    }
    path.closePath();
  } else if (candidate.status === "rejected") {
    for (const dy of [radius, -radius]) {
      path.moveTo(left - radius, top - dy);
      path.lineTo(left + radius, top + dy);
    }
  } else if (candidate.status === "accepted") {
    path.rect(left - radius, top - radius, 2 * radius, 2 * radius);
  } else {
    path.arc(left, top, radius, 0, 2 * Math.PI);
  }
  strokeWithShadow(context, path, getColor(candidate));
}

export function drawLabel(context, text, left, top, color = COLORS.text) {
  Object.assign(context, { strokeStyle: SHADOW_COLOR, fillStyle: color, lineWidth: 3 });
  context.strokeText(text, left, top);
  context.fillText(text, left, top);
}

export function drawScaleBar(context, view) {
  const unitsPerPx = (view.scene.gsd_m ?? 1) / view.zoom;
  const magnitude = 10 ** Math.floor(Math.log10(MAX_SCALE_BAR_PX * unitsPerPx));
  const length = [5, 2, 1]
    .map((n) => n * magnitude)
    .find((n) => n <= MAX_SCALE_BAR_PX * unitsPerPx);
  const top = view.height - 12;
  strokeWithShadow(context, new Path2D(`M12 ${top - 5}v5h${length / unitsPerPx}v-5`), COLORS.text);
  drawLabel(
    context,
    `${length.toLocaleString("en")} ${view.scene.gsd_m ? "m" : "px"}`,
    18,
    top - 6,
  );
}

function strokeWithShadow(context, path, color) {
  for (const [strokeStyle, lineWidth] of [
    [SHADOW_COLOR, 4],
    [color, 2],
  ]) {
    Object.assign(context, { strokeStyle, lineWidth });
    context.stroke(path);
  }
}
