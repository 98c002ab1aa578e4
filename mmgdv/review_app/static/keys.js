// The keyboard shortcuts.

const ACTION_BY_KEY = {
  a: ["accept"],
  r: ["reject"],
  A: ["acceptRest"],
  R: ["rejectRest"],
  z: ["undo"],
  u: ["undo"],
  n: ["toggleAdding"],
  g: ["toggleGrid"],
  h: ["toggleMarkers"],
  b: ["toggleBrightness"],
  "+": ["zoomIn"],
  "=": ["zoomIn"],
  "-": ["zoomOut"],
  0: ["resetView"],
  "?": ["showHelp"],
  " ": ["selectOrSkip"],
  Enter: ["openCell"],
  Escape: ["cancel"],
  PageUp: ["previousPage"],
  PageDown: ["nextPage"],
};
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const REPEATABLE_ACTIONS = new Set(["step", "pan", "zoomIn", "zoomOut"]);

/** Return `[action, ...arguments]` for a `keydown` event, or undefined to leave it to the browser. */
export function parseKey(event) {
  const isActivation = event.target.matches("button") && [" ", "Enter"].includes(event.key);
  if (isActivation || event.altKey || event.target.closest("select, dialog")) return undefined;
  const key = normalizeKey(event);
  if (event.ctrlKey || event.metaKey) return key === "z" && !event.repeat ? ["undo"] : undefined;
  let action = ACTION_BY_KEY[key];
  if (key in ARROWS) action = [event.shiftKey ? "pan" : "step", ...ARROWS[key]];
  if (/^[1-9]$/.test(key)) action = ["acceptAs", key - 1];
  // A key that is held down must not decide a series of candidates.
  return event.repeat && !REPEATABLE_ACTIONS.has(action?.[0]) ? undefined : action;
}

/** Return the key independently of Caps Lock, and by its position on a non-Latin or AZERTY layout. */
function normalizeKey({ key, code, shiftKey }) {
  const [, letter, digit] = /^Key(.)$|^Digit(.)$/.exec(code) ?? [];
  if (/^[a-z]$/i.test(key) || (letter && /^\p{L}$/u.test(key))) {
    const name = /^[a-z]$/i.test(key) ? key : letter;
    return shiftKey ? name.toUpperCase() : name.toLowerCase();
  }
  return digit && !(key in ACTION_BY_KEY) ? digit : key;
}
