// The client's copy of the candidates that it has loaded. The GeoPackage is the source of truth.

import { getJson, postJson } from "./api.js";

/** Candidates by id. A negative id is a suggestion: a gap or a missing register entry. */
export const candidates = new Map();
/** The bounds of each tower's box, by candidate id. */
export const boxes = new Map();
/** The tile grid of each scene by index, or `{ error }` if it cannot be opened. */
export const scenes = new Map([[null, { error: "This scene is missing. Pass it with --scenes." }]]);

/** Emits `relocate`, with a candidate's id, when its cached point changes or ceases to exist. */
export const storeEvents = new EventTarget();

const sceneRequests = new Map();
// A response must not overwrite an edit that was saved after its request was sent.
const revisionById = new Map();
let revision = 0;

export const isSuggestion = (candidate) => candidate.id < 0;

export function isInBounds({ x, y }, [minX, minY, maxX, maxY]) {
  return x >= minX && x <= maxX && y >= minY && y <= maxY;
}

/** Reload the candidates with `ids` and their scenes, and forget those that no longer exist. */
export async function loadCandidates(ids) {
  if (!ids.length) return;
  const requestRevision = revision;
  const loaded = await getJson("candidates", { ids });
  mergeCandidates(ids, loaded, requestRevision);
  await Promise.all(loaded.map(({ scene }) => loadScene(scene)));
}

/** Reload the candidates within `bounds`, and return the spans there. */
export async function loadSurroundings(bounds) {
  const requestRevision = revision;
  const response = await getJson("surroundings", { bounds });
  const absent = response.is_complete
    ? candidates.values().filter(({ state }) => isInBounds(state, bounds))
    : [];
  mergeCandidates([...absent.map(({ id }) => id)], response.candidates, requestRevision);
  for (const [id, box] of Object.entries(response.boxes)) boxes.set(Number(id), box);
  return response.spans;
}

/** Store `edits` in the GeoPackage, and return the resulting towers. `ids` are the edited ones. */
export async function saveEdits(edits, ids) {
  const towers = await postJson("edits", edits);
  const existing = towers.filter(Boolean);
  mergeCandidates(ids, existing, revision);
  revision += 1;
  for (const id of [...ids, ...existing.map((tower) => tower.id)]) revisionById.set(id, revision);
  return towers;
}

function mergeCandidates(requestedIds, loaded, requestRevision) {
  const isCurrent = (id) => (revisionById.get(id) ?? 0) <= requestRevision;
  const loadedById = new Map(loaded.map((candidate) => [candidate.id, candidate]));
  for (const id of [...new Set([...requestedIds, ...loadedById.keys()])].filter(isCurrent)) {
    const [previous, candidate] = [candidates.get(id)?.state, loadedById.get(id)];
    if (candidate) candidates.set(id, candidate);
    else candidates.delete(id);
    if (previous && (previous.x !== candidate?.state.x || previous.y !== candidate.state.y)) {
      storeEvents.dispatchEvent(new CustomEvent("relocate", { detail: id }));
    }
  }
}

function loadScene(index) {
  if (!scenes.has(index) && !sceneRequests.has(index)) {
    const request = getJson(`scenes/${index}`).catch((error) => ({ error: error.message }));
    sceneRequests.set(
      index,
      request.then((scene) => scenes.set(index, scene)),
    );
  }
  return sceneRequests.get(index);
}
