// The text of the page: progress, filters, details and messages. No value is parsed as HTML.

import { isSuggestion } from "./store.js";

const TOAST_DURATION_MS = 2500;
const MAX_CLASS_KEYS = 9;
/** The filter label and the explanation of each reason for which a candidate is in the queue. */
const REASONS = {
  uncertain: ["Low score", "Its score is among the lowest."],
  unconnected: ["On no line", "It is on no traced line."],
  gap: ["Gap in a line", "The spacing of its line suggests an undetected tower here."],
  missing: ["Only in register", "The register has a tower here, but none was detected."],
  confident: ["High score", "It has a high score."],
  added: ["Added", "It was added in a review."],
};

let toastTimer;

export const getElement = (id) => document.getElementById(id);
export const formatCount = (count) => count.toLocaleString("en");

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function formatScore(candidate) {
  return candidate.score?.toFixed(2) ?? candidate.reason;
}

/** Show `message` until it is replaced. An empty one hides the banner. */
export function showError(message) {
  Object.assign(getElement("error"), { textContent: message, hidden: !message });
}

export function showToast(message) {
  const toast = Object.assign(getElement("toast"), { textContent: message, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), TOAST_DURATION_MS);
}

/** Fill the controls that depend on the file, and select the options of `filters`. */
export function renderControls({ title, classes, reason_counts }, filters) {
  document.title = `${title} · mmgdv review`;
  getElement("title").textContent = title;
  const reasons = Object.keys(REASONS).filter(
    (name) => reason_counts[name] || name === filters.reason,
  );
  getElement("reason-filter").replaceChildren(
    new Option("Any reason", ""),
    ...reasons.map((name) => new Option(REASONS[name][0], name, false, name === filters.reason)),
  );
  getElement("class-filter").replaceChildren(
    new Option("Any class", ""),
    ...classes.map((name) => new Option(name, name, false, name === filters.class)),
  );
  getElement("status-filter").value = filters.status ?? "*";
  getElement("class-buttons").replaceChildren(
    ...classes.map((name, index) => {
      const key = index < MAX_CLASS_KEYS ? [" ", createElement("kbd", {}, index + 1)] : [];
      const button = createElement("button", { title: `Accept as ${name}` }, name, ...key);
      Object.assign(button.dataset, { action: "acceptAs", argument: index });
      return button;
    }),
  );
}

export function renderProgress(queue) {
  const { accepted, rejected, "": unreviewed } = queue.summary.counts;
  const total = accepted + rejected + unreviewed;
  const counts = `${formatCount(accepted)} accepted · ${formatCount(rejected)} rejected`;
  getElement("progress").textContent = `${counts} · ${formatCount(unreviewed)} left`;
  getElement("accepted-bar").style.width = `${(100 * accepted) / (total || 1)}%`;
  getElement("rejected-bar").style.width = `${(100 * rejected) / (total || 1)}%`;
  const [position, length] = [Math.min(queue.index + 1, queue.ids.length), queue.ids.length];
  getElement("position").textContent = `${formatCount(position)} of ${formatCount(length)}`;
  getElement("undo-button").disabled = !queue.canUndo;
  getElement("finished").hidden = length > 0;
  const isDone = total > 0 && !unreviewed;
  getElement("finished-heading").textContent = isDone ? "All reviewed" : "No candidates";
  getElement("finished-text").textContent = isDone
    ? `${counts}, saved in ${queue.summary.title}. Change the status filter to check them again.`
    : "Nothing in the file matches these filters.";
}

export function renderDetails(candidate) {
  const { state, status, lonlat, tower_id, register_id, size_m, source } = candidate;
  getElement("class").textContent = state.class_name ?? "No class";
  getElement("score").textContent = formatScore(candidate);
  getElement("status").textContent = status || "unreviewed";
  getElement("status").dataset.status = status;
  getElement("reason").textContent = REASONS[candidate.reason][1];
  const properties = {
    Tower: tower_id,
    "Register ID": register_id,
    Box: size_m && `${size_m.toFixed(1)} m`,
    "Lat, lon": lonlat && `${lonlat[1].toFixed(6)}, ${lonlat[0].toFixed(6)}`,
    Scene: source,
  };
  const rows = Object.entries(properties).filter(([, value]) => value != null);
  const list = getElement("properties");
  if (list.textContent !== rows.flat().join("")) {
    // Replacing the rows would end a text selection.
    list.replaceChildren(
      ...rows.flatMap(([name, value]) => [
        createElement("dt", {}, name),
        createElement("dd", {}, value),
      ]),
    );
  }
}

export function getInstruction(candidate, isAdding) {
  if (isAdding) return "Click the base of the missed tower. Esc cancels.";
  if (isSuggestion(candidate)) return "Click the tower's base, or reject if there is no tower.";
  return "";
}
