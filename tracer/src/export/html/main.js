// @ts-check
// The page's state, and the events that change it. Drawing only reads the state.

const state = {
  /** @type {PageData} */
  trace: JSON.parse(byId("data").textContent ?? ""),
  view: loadView(),
  /** The bar at which a drag began. @type {{from: number, clears: boolean} | null} */
  drag: null,
  /** The bar that Shift and an arrow key extend the selection from. @type {number | null} */
  anchor: null,
  isPaused: false,
  /** How it stands with the server. A file has none. @type {"none" | "live" | "unreachable" | "ended"} */
  server: "none",
  /** When the figures came. */
  receivedAt: new Date(),
  /** The final figures, if they came while the page was paused. @type {PageData | null} */
  final: null,
};

const chosenFunction = () => state.trace.functions.find(({ id }) => id === state.view.functionId) ?? state.trace.functions[0];
const chosenGroup = () =>
  state.view.group === null ? undefined : chosenFunction()?.detail?.groups.find(({ key, detail }) => detail && checksum(key) === state.view.group);
/** The calls that the charts show: a group's, or all of a function's. */
const chosenCalls = () => chosenGroup() ?? chosenFunction();
const chosenBins = () => chosenCalls()?.detail?.bins ?? [];

/** The selected bars of the histogram, or `null` for all calls. @returns {Bars | null} */
function chosenBars() {
  const [{ calls }, bins] = [state.view, chosenBins()];
  if (calls === "typical") return typicalBars(bins);
  if (calls === "tail") return [barAtShare(bins, 0.99), bins.length - 1];
  return calls && [barAtLatency(bins, calls[0]), barAtLatency(bins, calls[1])];
}

/** @param {Partial<View>} changes */
function change(changes) {
  Object.assign(state.view, changes);
  draw();
  if (!state.drag) saveView(state.view);
}

/** A selection that reaches an end of the histogram stays open there, so that it takes in calls that come later. @param {number} from @param {number} to */
function selectBars(from, to) {
  const [bins, first, last] = [chosenBins(), Math.min(from, to), Math.max(from, to)];
  const isTail = last === bins.length - 1 || (first < last && bins.slice(last + 1).every((bin) => !bin[2]));
  /** @type {Span} */
  const calls = [first ? bins[first][0] : 0, isTail ? Infinity : bins[last][1]];
  if (String(calls) !== String(state.view.calls)) change({ calls, focus: [] });
}

function draw() {
  const { trace, view } = state;
  document.title = `funclat: ${trace.title}`;
  for (const id of /** @type {const} */ (["title", "subtitle", "verdict", "text"])) show(id, [trace[id]]);
  show("warnings", trace.warnings.map((warning) => element("li", {}, warning)));
  drawStatus();
  drawControls();
  if (trace.profile) return drawProfile(trace.profile);
  const chosen = chosenFunction();
  const choose = (/** @type {number} */ functionId) => change({ functionId, group: null, calls: null, focus: [] });
  const sort = (/** @type {number} */ sortedBy) => change({ sortedBy, isReversed: sortedBy === view.sortedBy && !view.isReversed });
  drawFunctions(trace, chosen, view, choose, sort);
  byId("function").hidden = !chosen;
  if (!chosen) return;
  // The first row can change in a live trace, and the page must not jump to another function.
  view.functionId = chosen.id;
  drawFacts(chosen);
  const [group, bars] = [chosenGroup(), chosenBars()];
  drawGroups(trace, chosen.detail, group, group ? null : bars, (key) => change({ group: key === null ? null : checksum(key), calls: null, focus: [] }));
  const { detail, figures } = chosenCalls();
  drawRunning(trace, chosen, detail);
  byId("detail").hidden = !detail;
  if (detail) drawDetail(detail, figures, bars);
}

function drawStatus() {
  const { server, isPaused, final } = state;
  const time = state.receivedAt.toLocaleTimeString("en-GB");
  const status = {
    none: "",
    live: isPaused ? `Paused at ${time}. The trace goes on.` : "Live",
    unreachable: `funclat does not answer, so these figures are from ${time}. The page keeps trying.`,
    ended: final ? `The trace has ended since these figures of ${time}.` : "The trace has ended. These are its final figures.",
  };
  show("status", [status[server]]);
  byId("status").className = server;
  byId("live").hidden = server !== "live" && !isPaused;
  show("live", [final ? "Show the final figures" : isPaused ? "Resume" : "Pause"]);
}

/** The kind of time that the flame graph shows. */
const chosenWeight = () => (state.trace.offCpu && !state.trace.profile ? state.view.weight : null) ?? state.trace.weight;

function drawControls() {
  const { trace, view } = state;
  for (const [id, value] of Object.entries({ filter: view.filter, search: view.search, weight: chosenWeight() })) {
    if (field(id).value !== value) field(id).value = value;
  }
  for (const [id, key] of CHECK_BOXES) field(id).checked = view[key];
  byId("filter").hidden = trace.functions.length <= 10 && !view.filter;
  byId("weight").hidden = !trace.offCpu;
  byId("idle-label").hidden = !trace.profile?.idle;
  /** @type {[string, View["calls"]][]} */
  const presets = [["All", null], ["Typical", "typical"], ["Slowest 1%", "tail"]];
  const button = (/** @type {typeof presets[0]} */ [name, calls]) =>
    element("button", { ariaPressed: String(calls === view.calls), onclick: () => change({ calls, focus: [] }) }, name);
  show("presets", presets.map(button));
}

/** @param {PageFunction} chosen */
function drawFacts(chosen) {
  const untimed = Object.entries(chosen.untimed).flatMap(([fate, calls]) => (calls ? [`${count(calls)} ${fate}`] : []));
  const facts = [
    `${{ span: "A span in", inlined: "Inlined in", async: "An async function in" }[chosen.kind] ?? "In"} ${chosen.object}. Latencies include the probes' floor of ${duration(chosen.floor)}.`,
    chosen.kind === "async" ? "A call lasts from its first poll to its last, suspensions included." : "",
    chosen.instances ? `It ${chosen.instances}.` : "",
    untimed.length ? `Not timed: ${untimed.join(", ")}.` : "",
    chosen.cancelled ? `Of the unwound calls, these were cancelled: ${chosen.cancelled}.` : "",
    chosen.filtered ? `Left out by --where: ${count(chosen.filtered)}.` : "",
    chosen.truncated ? `Timed only up to a tail jump: ${count(chosen.truncated)}.` : "",
    chosen.detail ? "" : "Only the functions with the most time have charts. To see this one's, name it in funclat report.",
  ];
  show("name", [chosen.fullName]);
  show("facts", [facts.filter(Boolean).join(" ")]);
}

/** @param {Profile} profile */
function drawProfile({ title, samples, idle, lines }) {
  const { trace, view } = state;
  show("flame-title", [title]);
  show("coverage", idle && !view.showsIdle ? [`This leaves out ${idle.phrase}.`] : []);
  drawFlame(trace, idle && view.showsIdle ? samples.concat(idle.samples) : samples, view, (focus) => change({ focus }));
  drawLines(lines, view.listing, (listing) => change({ listing }));
}

/** @param {FunctionDetail} detail @param {Figures} figures @param {Bars | null} bars */
function drawDetail(detail, figures, bars) {
  const [{ trace, view }, { bins }, weight] = [state, detail, chosenWeight()];
  /** @type {Bars} */
  const shown = bars ?? [0, bins.length - 1];
  byId("charts").hidden = !figures[0];
  if (figures[0]) drawHistogram(bins, figures, shown);
  if (figures[0]) drawHeatMap(trace, detail, shown);
  drawSelection(trace, bins, bars);
  const ofCalls = detail.samples.filter(([, , bin]) => !bars || holds(bars, bin));
  const samples = ofCalls.filter(([, state]) => weight === "wall" || (weight === "cpu") === (state === "cpu"));
  show("flame-title", [{ cpu: "Where their CPU time goes", "off-cpu": "Where they wait" }[weight] ?? "Where their time goes"]);
  drawCoverage(trace, samples, barsOf(bins, shown), weight);
  drawFlame(trace, samples, view, (focus) => change({ focus }));
  drawCauses(bars ? causesOf(trace, detail, bars, typicalBars(bins)) : detail.causes, Boolean(bars));
  drawLines(detail.lines, view.listing, (listing) => change({ listing }));
  drawTables(trace, detail, bars);
}

/** @param {number} clientX */
function dragTo(clientX) {
  if (!state.drag) return;
  const to = barUnder(chosenBins(), clientX);
  state.drag.clears &&= state.drag.from === to;
  selectBars(state.drag.from, to);
}

/** Arrows, Home and End go to a bar that has calls. With Shift, they extend the selection to it. @param {KeyboardEvent} event */
function moveSelection(event) {
  const [bins, bars] = [chosenBins(), chosenBars()];
  const used = bins.flatMap((bin, at) => (bin[2] ? [at] : []));
  const goesRight = event.key === "ArrowRight" || event.key === "End";
  // The end that moves is the one away from the anchor.
  const anchor = bars && (holds(bars, state.anchor) ? state.anchor : bars[goesRight ? 0 : 1]);
  const from = bars && (anchor === bars[0] ? bars[1] : bars[0]);
  const to = {
    ArrowLeft: from === null ? used.at(-1) : (used.findLast((at) => at < from) ?? from),
    ArrowRight: from === null ? used[0] : (used.find((at) => at > from) ?? from),
    Home: event.shiftKey ? 0 : used[0],
    End: event.shiftKey ? bins.length - 1 : used.at(-1),
  }[event.key];
  if (to === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  state.anchor = event.shiftKey ? (anchor ?? to) : to;
  selectBars(state.anchor, to);
}

/** Escape undoes one choice: the text in the field that has the focus, then the zoom, then the selection. @param {KeyboardEvent} event */
function undo(event) {
  if (event.key !== "Escape") return;
  if (event.target === byId("search")) change({ search: "" });
  else if (event.target === byId("filter")) change({ filter: "" });
  else change(state.view.focus.length ? { focus: [] } : { calls: null });
}

const CHECK_BOXES = /** @type {const} */ ([["callers", "showsCallers"], ["kernel", "showsKernel"], ["idle", "showsIdle"]]);

function listen() {
  const histogram = byId("histogram");
  histogram.onpointerdown = ({ clientX, pointerId, button }) => {
    if (button) return;
    histogram.setPointerCapture(pointerId);
    const from = barUnder(chosenBins(), clientX);
    // A click on an empty place selects every call again.
    Object.assign(state, { drag: { from, clears: chosenBins()[from][2] === 0 }, anchor: null });
    dragTo(clientX);
  };
  histogram.onpointermove = ({ clientX }) => dragTo(clientX);
  histogram.onpointerup = histogram.onpointercancel = () => {
    const clears = state.drag?.clears;
    state.drag = null;
    change(clears ? { calls: null } : {});
  };
  histogram.onkeydown = moveSelection;
  document.onkeydown = undo;
  for (const id of ["weight", "search", "filter"]) byId(id).oninput = () => change({ [id]: field(id).value });
  for (const [id, key] of CHECK_BOXES) byId(id).oninput = () => change({ [key]: field(id).checked, focus: [] });
  byId("live").onclick = () => {
    Object.assign(state, { isPaused: !state.isPaused, trace: state.final ?? state.trace, final: null });
    draw();
  };
  window.onresize = draw;
  window.onhashchange = () => change(loadView());
}

/** @param {PageData | null} trace */
function receive(trace) {
  state.server = !trace ? "unreachable" : trace.live ? "live" : "ended";
  if (state.server === "ended" && state.isPaused) state.final = trace;
  if (!trace || state.isPaused || (state.drag && trace.live)) return drawStatus();
  Object.assign(state, { trace, receivedAt: new Date(), drag: null });
  patching.keepsSelection = trace.live;
  draw();
  patching.keepsSelection = false;
}

document.body.classList.toggle("profile", Boolean(state.trace.profile));
byId("report").toggleAttribute("open", Boolean(state.trace.profile));
if (state.trace.live) {
  state.server = "live";
  followTrace(() => !state.isPaused && !document.hidden, receive);
}
listen();
draw();
