// The controller: it runs the user's actions one at a time, and renders the page after each.

import { BUSY, CONFLICT } from "./api.js";
import { listenForGestures } from "./gestures.js";
import { GridView } from "./grid-view.js";
import { parseKey } from "./keys.js";
import * as panels from "./panels.js";
import { Queue } from "./queue.js";
import { SingleView } from "./single-view.js";
import { candidates, isSuggestion, loadCandidates, scenes, storeEvents } from "./store.js";
import { TileCache } from "./tiles.js";

const { getElement, showError, showToast } = panels;
const ZOOM_STEP = Math.SQRT2;
const PAN_STEP_PX = 120;
const LOOKAHEAD_COUNT = 10;
const RETRY_DELAY_MS = 300;
const NEIGHBOR_DEBOUNCE_MS = 120;
const FILTER_NAMES = ["status", "class", "reason"];

const queue = new Queue();
const single = new SingleView();
const grid = new GridView((index) => enqueue(() => selectCell(index)));
const tileCache = new TileCache((key) => visibleTileKeys.includes(key) && scheduleRender());
const display = { isBright: false, showsMarkers: true };

let isGrid = false;
let isAdding = false;
/** The id of a neighbor that is selected instead of the queue's candidate, or null. */
let neighborId = null;
/** Incremented whenever other candidates come on screen. */
let screenRevision = 0;
let visibleTileKeys = [];
let actionChain = Promise.resolve();
/** Whether to refresh the candidates once the imagery, which has priority, is complete. */
let needsRefresh = false;
let isSaving = false;
let animationFrame = 0;
let neighborTimer;

const getCurrent = () => candidates.get(neighborId ?? queue.ids[queue.index]);
const getActiveView = () => (isGrid ? grid : single);
const getPageCandidates = () => grid.getPageIds(queue).flatMap((id) => candidates.get(id) ?? []);

// Rendering

function scheduleRender() {
  animationFrame ||= requestAnimationFrame(render);
}

function render() {
  animationFrame = 0;
  if (!queue.summary) return;
  const current = getCurrent();
  const tileKeys = getActiveView().listTileKeys(queue);
  visibleTileKeys = tileKeys[0];
  tileCache.request(tileKeys.flat());
  const isComplete = getActiveView().draw(isGrid ? queue : current, tileCache, display);
  panels.renderProgress(queue);
  if (current) panels.renderDetails(current);

  const tileError = visibleTileKeys
    .map((key) => tileCache.get(key))
    .find((tile) => tile instanceof Error);
  const imageryError = scenes.get(current?.scene)?.error ?? tileError?.message;
  const instruction = imageryError ?? (current && panels.getInstruction(current, isAdding));
  Object.assign(getElement("instruction"), { textContent: instruction, hidden: !instruction });
  const suffix = isGrid && grid.selectedIds.size ? ` ${grid.selectedIds.size}` : "";
  getElement("accept-label").textContent = `Accept${suffix}`;
  getElement("reject-label").textContent = `Reject${suffix}`;
  getElement("add-button").ariaPressed = isAdding;
  getElement("grid-button").ariaPressed = isGrid;
  getElement("brightness-button").ariaPressed = display.isBright;
  getElement("markers-button").ariaPressed = !display.showsMarkers;
  document.body.dataset.candidate = current?.id ?? "";
  document.querySelector("main").ariaBusy = !isComplete;
  if (isComplete && needsRefresh) {
    needsRefresh = false;
    refreshCandidates();
  }
}

/** Show the queue's candidate or page. */
async function showQueuePosition() {
  [neighborId, isAdding] = [null, false];
  screenRevision += 1;
  tileCache.clearErrors();
  if (isGrid) {
    const start = grid.getPageStart(queue);
    await queue.loadRange(start, start + grid.pageSize);
    const pageIds = grid.getPageIds(queue);
    grid.selectedIds = grid.selectedIds.intersection(new Set(pageIds));
  } else {
    single.centerOn(getCurrent());
  }
  needsRefresh = true;
  scheduleRender();
}

function refreshCandidates() {
  const ids = isGrid
    ? [...grid.getPageIds(queue), ...grid.getPageIds(queue, 1)]
    : queue.ids.slice(queue.index, queue.index + LOOKAHEAD_COUNT);
  runInBackground(Promise.all([loadCandidates(ids), !isGrid && single.loadNeighbors()]));
}

/** Follow the current candidate if another program has moved, deleted or renumbered it. */
function handleRelocation(id) {
  if (isSaving || id !== (neighborId ?? queue.ids[queue.index])) return;
  screenRevision += 1;
  enqueue(showStoredCandidate);
}

async function showStoredCandidate() {
  if (!candidates.has(queue.ids[queue.index])) await queue.advance(queue.index);
  await showQueuePosition();
}

/** A failure is ignored, because the next action reports the same error. */
function runInBackground(promise) {
  promise.then(scheduleRender, () => {});
}

function changeView(change) {
  change();
  scheduleRender();
  clearTimeout(neighborTimer);
  neighborTimer = setTimeout(refreshCandidates, NEIGHBOR_DEBOUNCE_MS);
}

// Actions

/** Run `action` after the earlier ones have finished. */
function enqueue(action) {
  actionChain = actionChain
    .then(action)
    .catch((error) => showError(error.message))
    .then(scheduleRender);
}

/** Enqueue an edit, and drop it if the screen changes first: the user has not seen its target. */
function enqueueEdit(action) {
  const revision = screenRevision;
  enqueue(() => revision === screenRevision && getCurrent() && save(action));
}

/** Run `action`, which writes to the file, and repeat it while another program has a lock. */
async function save(action, onConflict) {
  isSaving = true;
  try {
    await action();
    showError("");
  } catch (error) {
    if (error.status === BUSY) {
      showError(`Waiting to save. ${error.message}`);
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
      return await save(action, onConflict);
    }
    if (error.status !== CONFLICT) throw new Error(`Not saved. ${error.message}`);
    onConflict?.();
    await reloadAfterConflict();
    showError(`Not saved. ${error.message} The page now shows the stored state.`);
  } finally {
    isSaving = false;
  }
}

async function reloadAfterConflict() {
  await loadCandidates(isGrid ? grid.getPageIds(queue) : [getCurrent()?.id ?? 0]);
  await queue.refreshSummary();
  await showStoredCandidate();
}

/** Give `targets` a status, by default the current candidate or the selected cells, and go on. */
async function decide(changes, targets) {
  const selected = isGrid ? getPageCandidates().filter(({ id }) => grid.selectedIds.has(id)) : [];
  targets ??= selected.length ? selected : [getCurrent()];
  await queue.edit(targets, changes);
  const verb = changes.stored_status === "accepted" ? "Accepted" : "Rejected";
  const subject =
    targets.length === 1 ? describeCandidate(targets[0]) : `${targets.length} candidates`;
  showToast(`${verb} ${subject}${changes.class_name ? ` as ${changes.class_name}` : ""}`);
  for (const { id } of targets) grid.selectedIds.delete(id);
  const previousIds = queue.ids;
  if (isGrid) await advanceInGrid();
  else if (neighborId === null) await queue.advance(queue.index + 1);
  if (queue.ids !== previousIds && queue.ids.length)
    showToast("Saved. Back at the start of the queue.");
  await showQueuePosition();
}

function describeCandidate(candidate) {
  if (isSuggestion(candidate)) return candidate.reason === "gap" ? "the gap" : "the register entry";
  return `tower ${candidate.tower_id ?? candidate.id}`;
}

/** Focus the next cell that matches the status filter, or else go to the next page. */
async function advanceInGrid() {
  const start = grid.getPageStart(queue);
  const indices = grid.getPageIds(queue).map((_, offset) => start + offset);
  const pending = indices.filter((index) => queue.matchesStatus(queue.ids[index]));
  if (pending.length) queue.index = pending.find((index) => index > queue.index) ?? pending[0];
  else await queue.advance(start + grid.pageSize);
}

/** Decide the unreviewed cells of the page, except the selected ones. */
function decideRest(status) {
  const targets = getPageCandidates().filter(
    ({ id, status }) => !status && !grid.selectedIds.has(id),
  );
  return targets.length && decide({ stored_status: status }, targets);
}

async function moveInQueue(offset) {
  await queue.move(offset);
  await showQueuePosition();
}

function selectCell(offset) {
  queue.index = grid.getPageStart(queue) + offset;
  const id = queue.ids[queue.index];
  if (!grid.selectedIds.delete(id)) grid.selectedIds.add(id);
}

/** Add a tower, select a neighbor, or move the current point. */
function handleTap(left, top, { shiftKey }) {
  if (!single.view) return;
  const point = single.view.toMap(left, top);
  const neighbor = display.showsMarkers ? single.findCandidateAt(left, top) : undefined;
  enqueueEdit(async () => {
    const current = getCurrent();
    if (isAdding || shiftKey) {
      const class_name = current.state.class_name ?? queue.summary.classes[0] ?? null;
      await queue.add({ ...point, class_name, stored_status: "accepted" }, current);
      isAdding = false;
      showToast(`Added ${class_name ?? "a tower"}. Click it to change its class.`);
    } else if (neighbor && neighbor.id !== current.id) {
      await loadCandidates([neighbor.id]);
      neighborId = neighbor.id === queue.ids[queue.index] ? null : neighbor.id;
    } else {
      const status = isSuggestion(current) ? { stored_status: "accepted" } : {};
      const [tower] = await queue.edit([current], { ...point, ...status });
      if (tower && neighborId !== null) neighborId = tower.id;
      showToast(isSuggestion(current) ? "Added the tower" : "Moved the point");
    }
  });
}

async function setMode(useGrid) {
  isGrid = useGrid;
  document.body.dataset.mode = isGrid ? "grid" : "single";
  if (isGrid) grid.layOut();
  await showQueuePosition();
}

async function loadQueue(filters) {
  await queue.load(filters);
  panels.renderControls(queue.summary, filters);
  history.replaceState(null, "", `#${new URLSearchParams({ status: "*", ...filters })}`);
  showError("");
  await showQueuePosition();
}

/** Return the filters that `getValue` provides by name. The empty status means unreviewed. */
function readFilters(getValue) {
  const entries = FILTER_NAMES.map((name) => [name, getValue(name) ?? ""]);
  return Object.fromEntries(
    entries.filter(([name, value]) => value !== (name === "status" ? "*" : "")),
  );
}

const ACTIONS = {
  accept: () => enqueueEdit(() => decide({ stored_status: "accepted" })),
  reject: () => enqueueEdit(() => decide({ stored_status: "rejected" })),
  acceptAs(index) {
    const class_name = queue.summary?.classes[index];
    if (class_name) enqueueEdit(() => decide({ stored_status: "accepted", class_name }));
  },
  acceptRest: () => (isGrid ? enqueueEdit(() => decideRest("accepted")) : ACTIONS.accept()),
  rejectRest: () => (isGrid ? enqueueEdit(() => decideRest("rejected")) : ACTIONS.reject()),
  undo() {
    const revert = async () => {
      if (!queue.canUndo) return showToast("Nothing to undo");
      const editCount = await queue.undo();
      showToast(editCount === 1 ? "Undone" : `Undid ${editCount} decisions`);
      await showQueuePosition();
    };
    enqueue(() => save(revert, () => queue.dropLastAction()));
  },
  step: (dx, dy) => enqueue(() => moveInQueue(dx + dy * (isGrid ? grid.columnCount : 1))),
  previousPage: () => enqueue(() => moveInQueue(isGrid ? -grid.pageSize : -1)),
  nextPage: () => enqueue(() => moveInQueue(isGrid ? grid.pageSize : 1)),
  selectOrSkip: () =>
    enqueue(() => (isGrid ? selectCell(queue.index % grid.pageSize) : moveInQueue(1))),
  openCell: () => enqueue(() => isGrid && setMode(false)),
  toggleGrid: () => enqueue(() => setMode(!isGrid)),
  toggleAdding: () => enqueue(() => (isAdding = !isAdding && !isGrid)),
  cancel: () =>
    enqueue(() => {
      [neighborId, isAdding] = [null, false];
      grid.selectedIds.clear();
      showError("");
    }),
  pan: (dx, dy) => changeView(() => single.view?.pan(dx * PAN_STEP_PX, dy * PAN_STEP_PX)),
  zoomIn: () => changeView(() => getActiveView().zoom(ZOOM_STEP)),
  zoomOut: () => changeView(() => getActiveView().zoom(1 / ZOOM_STEP)),
  resetView: () =>
    changeView(() => {
      getActiveView().zoomFactor = 1;
      if (!isGrid) single.centerOn(getCurrent());
    }),
  toggleMarkers: () => changeView(() => (display.showsMarkers = !display.showsMarkers)),
  toggleBrightness: () => changeView(() => (display.isBright = !display.isBright)),
  showHelp: () => getElement("help").showModal(),
};

// Events

document.addEventListener("keydown", (event) => {
  const [name, ...parameters] = parseKey(event) ?? [];
  if (!name) return;
  event.preventDefault();
  ACTIONS[name](...parameters);
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-action]");
  if (!button) return;
  if (event.detail) button.blur(); // After a click, Space and Enter must not press it again.
  ACTIONS[button.dataset.action](button.dataset.argument);
});

document.querySelector(".controls").addEventListener("change", (event) => {
  event.target.blur();
  const filters = readFilters((name) => getElement(`${name}-filter`).value);
  enqueue(() => loadQueue(filters));
});

listenForGestures(getElement("viewer"), {
  onTap: handleTap,
  onPan: (deltaLeft, deltaTop) => changeView(() => single.view?.pan(deltaLeft, deltaTop)),
  onZoom: (factor, left, top) => changeView(() => single.zoom(factor, left, top)),
});

new ResizeObserver(() => (isGrid ? enqueue(() => setMode(isGrid)) : scheduleRender())).observe(
  document.querySelector("main"),
);

storeEvents.addEventListener("relocate", (event) => handleRelocation(event.detail));

// The user may return from another tab or from QGIS.
addEventListener("focus", () => {
  refreshCandidates();
  runInBackground(queue.refreshSummary());
});

addEventListener("beforeunload", (event) => isSaving && event.preventDefault());

const parameters = new URLSearchParams(location.hash.slice(1));
enqueue(() => loadQueue(readFilters((name) => parameters.get(name))));
