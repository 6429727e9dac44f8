// @ts-check
// What the reader has chosen. It is kept after the `#` of the address, so that a reload or a link shows the same.

/**
 * @typedef {object} View
 * @property {number | null} functionId
 * @property {string | null} group The `checksum` of a group's key, which keeps queries out of the browser's history.
 * @property {number} sortedBy A column of the table of functions.
 * @property {boolean} isReversed
 * @property {string} filter
 * @property {Span | "typical" | "tail" | null} calls Kept as latencies or by name, since a live histogram's bars move.
 * @property {string[]} focus The names down to the frame that fills the flame graph's width.
 * @property {string | null} weight With `null`, the trace decides.
 * @property {string} search
 * @property {boolean} showsCallers
 * @property {boolean} showsKernel
 * @property {boolean} showsIdle
 * @property {string | null} listing The title of the function whose lines are shown.
 */

/** @type {View} */
const FIRST_VIEW = {
  functionId: null,
  group: null,
  sortedBy: FIGURES.length,
  isReversed: false,
  filter: "",
  calls: null,
  focus: [],
  weight: null,
  search: "",
  showsCallers: false,
  showsKernel: false,
  showsIdle: false,
  listing: null,
};

/** FNV-1a. @param {string} text */
function checksum(text) {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return (hash >>> 0).toString(36);
}

/** @param {View} view */
function saveView(view) {
  const flag = (/** @type {boolean} */ isSet) => (isSet ? "1" : null);
  const calls = Array.isArray(view.calls) ? view.calls.map((ns) => (ns === Infinity ? "" : ns)).join("..") : view.calls;
  const fields = {
    function: view.functionId, group: view.group, sort: view.sortedBy === FIRST_VIEW.sortedBy ? null : view.sortedBy,
    reversed: flag(view.isReversed), filter: view.filter, calls, weight: view.weight, search: view.search,
    callers: flag(view.showsCallers), kernel: flag(view.showsKernel), idle: flag(view.showsIdle), lines: view.listing,
  };
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(fields)) if (value !== null && value !== "") query.set(name, String(value));
  for (const name of view.focus) query.append("zoom", name);
  const hash = query.size ? `#${query}` : "";
  if (hash !== location.hash) history.replaceState(null, "", location.pathname + location.search + hash);
}

/** Anyone can edit an address, so a value that makes no sense is ignored. @returns {View} */
function loadView() {
  const query = new URLSearchParams(location.hash.slice(1));
  const number = (/** @type {string} */ name) => (/^\d+$/.test(query.get(name) ?? "") ? Number(query.get(name)) : null);
  const [calls, weight] = [query.get("calls") ?? "", query.get("weight") ?? ""];
  const [, low, high] = /^(\d+)\.\.(\d*)$/.exec(calls) ?? [];
  /** @type {Span} */
  const span = [Number(low), high ? Number(high) : Infinity];
  return {
    functionId: number("function"),
    group: query.get("group"),
    sortedBy: number("sort") ?? FIRST_VIEW.sortedBy,
    isReversed: query.has("reversed"),
    filter: query.get("filter") ?? "",
    calls: calls === "typical" || calls === "tail" ? calls : span[0] <= span[1] ? span : null,
    focus: query.getAll("zoom"),
    weight: ["wall", "cpu", "off-cpu"].includes(weight) ? weight : null,
    search: query.get("search") ?? "",
    showsCallers: query.has("callers"),
    showsKernel: query.has("kernel"),
    showsIdle: query.has("idle"),
    listing: query.get("lines"),
  };
}
