// @ts-check
// The table of functions, and the tables around one function's charts.

const FIGURES = ["calls", "p50", "p90", "p99", "p99.9", "max", "total"];
/** The columns of `FIGURES` that a narrow window leaves out, after a column of names. */
const FIGURE_CLASSES = { 0: "wide", 3: "minor", 5: "minor", 6: "minor", 8: "minor" };
/** With fewer samples, a share can be off by twenty points. */
const ENOUGH_SAMPLES = 30;

/** @param {Figures} figures */
const figureCells = ([calls, ...times]) => [count(calls ?? 0), ...times.map(duration)];

/** @param {string} text */
const note = (text) => element("p", { className: "dim" }, text);

/** @param {string[]} headings @param {string[][]} rows @param {Record<number, string>} classes By column. */
function table(headings, rows, classes = { 0: "wide" }) {
  /** @param {"th" | "td"} tag @param {string} text @param {number} column */
  const cell = (tag, text, column) => {
    const made = element(tag, { className: classes[column] ?? "" }, text);
    // A narrow window shows a row of a `cards` table as a block, in which each cell needs its heading.
    made.dataset.heading = headings[column];
    return made;
  };
  const row = (/** @type {"th" | "td"} */ tag, /** @type {string[]} */ cells) => element("tr", {}, ...cells.map((it, at) => cell(tag, it, at)));
  const body = element("tbody", {}, ...rows.map((cells) => row("td", cells)));
  return element("table", {}, element("thead", {}, row("th", headings)), body);
}

/** A titled table, or nothing if it has no rows. @param {string} key @param {string} title @param {HTMLTableElement} drawn @param {string[]} notes */
function section(key, title, drawn, ...notes) {
  const body = element("div", { className: "scroll" }, drawn);
  const parts = [element("h3", {}, title), body, ...notes.filter(Boolean).map(note)];
  return drawn.tBodies[0].rows.length ? [keyed(key, element("div", {}, ...parts))] : [];
}

/** @param {HTMLTableElement} drawn */
const asCards = (drawn) => Object.assign(drawn, { className: "cards" });

/**
 * Lets a click, Enter or Space choose a row. Tab stops at one row of a table, and the arrow keys move from there.
 * @param {HTMLTableRowElement} row @param {boolean} isChosen @param {boolean} isTabStop @param {() => void} choose
 */
function makeChoosable(row, isChosen, isTabStop, choose) {
  row.className = isChosen ? "choosable chosen" : "choosable";
  // Dragging over a row's text, to copy it, ends in a click too.
  const onclick = (/** @type {Event} */ event) => isSelected(/** @type {Node} */ (event.target)) || choose();
  Object.assign(row, { tabIndex: isTabStop ? 0 : -1, ariaCurrent: String(isChosen), onclick });
  row.onkeydown = (event) => {
    const own = /** @type {HTMLElement} */ (event.currentTarget);
    const rows = /** @type {HTMLElement[]} */ ([...(own.parentElement?.querySelectorAll(".choosable") ?? [])]);
    const at = rows.indexOf(own);
    const next = { ArrowUp: Math.max(0, at - 1), ArrowDown: Math.min(rows.length - 1, at + 1), Home: 0, End: rows.length - 1 }[event.key];
    if (next !== undefined) rows[next].focus();
    else if (event.key === "Enter" || event.key === " ") choose();
    else return;
    event.preventDefault();
  };
}

/**
 * @param {PageData} trace @param {PageFunction | undefined} chosen @param {View} view
 * @param {(id: number) => void} choose @param {(column: number) => void} sort
 */
function drawFunctions(trace, chosen, { filter, sortedBy, isReversed }, choose, sort) {
  const shown = trace.functions.filter((it) => it.fullName.toLowerCase().includes(filter.trim().toLowerCase()));
  const running = (/** @type {PageFunction} */ it) => it.untimed["still running"];
  const hasRunning = trace.functions.some(running);
  const key = (/** @type {PageFunction} */ it) => [...it.figures, it.rate, running(it)][sortedBy - 1] ?? -1;
  shown.sort((a, b) => (sortedBy ? key(b) - key(a) : a.name.localeCompare(b.name)) * (isReversed ? -1 : 1));
  const rate = (/** @type {PageFunction} */ { rate }) => (rate === null ? "-" : rate < 100 ? threeDigits(rate) : count(rate));
  const rows = shown.map((it) => [it.name + (it.nearFloor ? " ~" : ""), ...figureCells(it.figures), rate(it), ...(hasRunning ? [count(running(it))] : [])]);
  const drawn = table([trace.noun, ...FIGURES, "calls/s", ...(hasRunning ? ["running"] : [])], rows, FIGURE_CLASSES);
  drawn.querySelectorAll("th").forEach((heading, column) => {
    // Names sort upwards at first, and figures downwards.
    if (column === sortedBy) heading.ariaSort = (column === 0) === isReversed ? "descending" : "ascending";
    heading.replaceChildren(element("button", { onclick: () => sort(column) }, heading.textContent ?? ""));
  });
  const tabStop = shown.find((it) => it === chosen) ?? shown[0];
  shown.forEach((it, at) => {
    const row = keyed(it.id, Object.assign(drawn.tBodies[0].rows[at], { title: it.fullName }));
    makeChoosable(row, it === chosen, it === tabStop, () => choose(it.id));
  });
  show("functions", trace.functions.length ? [drawn] : []);
  const footnotes = [
    trace.functions.length ? "" : trace.live ? "No calls yet." : "No calls.",
    trace.functions.length && !shown.length ? "No function matches the filter." : "",
    trace.neverCalled ? `Never called: ${plural(trace.neverCalled, "function")}.` : "",
    shown.some((it) => it.nearFloor) ? "~ A third or more of the median call is the probes' own time." : "",
  ];
  show("footnote", [footnotes.filter(Boolean).join(" ")]);
}

/**
 * The table of a function's groups. Choosing one narrows everything below it. With `bars`, it counts only those calls,
 * and keeps every row, so that the histogram does not move under the pointer.
 * @param {PageData} trace @param {FunctionDetail | null} detail @param {Group | undefined} chosen @param {Bars | null} bars
 * @param {(key: string | null) => void} choose
 */
function drawGroups(trace, detail, chosen, bars, choose) {
  if (!detail?.groups.length) return show("groups", []);
  const { groupCount, bins } = detail;
  const within = (/** @type {Group} */ group) => {
    const own = group.bins.filter(([bin]) => !bars || holds(bars, bin));
    return { group, calls: sum(own, (bin) => bin[1]), time: sum(own, (bin) => bin[2]) };
  };
  const groups = detail.groups.map(within).sort((a, b) => b.time - a.time);
  const selected = bars ? barsOf(bins, bars) : bins;
  const all = { calls: sum(selected, (bin) => bin[2]), time: sum(selected, (bin) => bin[3]) };
  const cells = (/** @type {{calls: number, time: number}} */ { calls, time }) => [
    count(calls), percent(calls, all.calls), calls ? duration(time / calls) : "-", duration(time), percent(time, all.time),
  ];
  const rows = groups.map((it) => [it.group.key, ...(bars ? cells(it) : figureCells(it.group.figures))]);
  if (groupCount > groups.length) {
    const rest = { calls: all.calls - sum(groups, (it) => it.calls), time: Math.max(0, all.time - sum(groups, (it) => it.time)) };
    const figures = bars ? cells(rest) : figureCells([rest.calls, null, null, null, null, null, rest.time]);
    rows.push([`and ${plural(groupCount - groups.length, "more group")}`, ...figures]);
  }
  const headings = bars ? ["calls", "of calls", "mean", "total", "of time"] : FIGURES;
  const drawn = table(["key", ...headings], rows, bars ? { 0: "wide", 2: "minor" } : FIGURE_CLASSES);
  const tabStop = chosen ?? groups.find((it) => it.group.detail)?.group;
  groups.forEach(({ group }, at) => {
    const row = keyed(group.key, drawn.tBodies[0].rows[at]);
    if (group.detail) makeChoosable(row, group === chosen, group === tabStop, () => choose(group === chosen ? null : group.key));
    else row.title = "Only the groups with the most time have charts. To see this one's, use funclat report --group.";
  });
  if (groupCount > groups.length) drawn.createTFoot().append(drawn.tBodies[0].rows[groups.length]);
  const charted = groups.filter((it) => it.group.detail).length;
  const hint = [
    groupCount > groups.length ? `These are the ${count(groups.length)} with the most time, of ${count(groupCount)}.` : "",
    charted === groups.length ? "Click one to see only its calls." : charted ? `Click one of the heaviest ${charted} to see only its calls.` : "",
  ];
  const notes = chosen ? chosen.notes : groups.flatMap(({ group }) => group.notes.filter((note) => note.startsWith(group.key)));
  const title = element("h3", {}, `${bars ? "Selected" : "All"} calls by ${trace.by}`);
  show("groups", [
    element("figcaption", {}, title, element("span", { className: "dim" }, hint.join(" "))),
    element("div", { className: "scroll" }, drawn),
    ...(chosen ? [element("h2", {}, chosen.key, element("button", { onclick: () => choose(null) }, "All groups"))] : []),
    ...notes.map(note),
  ]);
}

/** Running calls are in no chart, and a stuck one is often the finding. @param {PageData} trace @param {PageFunction} chosen @param {FunctionDetail | null} detail */
function drawRunning(trace, chosen, detail) {
  const calls = detail?.running ?? [];
  const rows = calls.map(([age, thread, values, stack]) => [duration(age), thread, values, stack ?? "not blocked"]);
  const headings = ["age", "thread", trace.showsValues ? "values" : "arguments", "blocked in"];
  const drawn = asCards(table(headings, rows, { 1: "left", 2: "wide half", 3: "wide half" }));
  const all = chosen.untimed["still running"];
  const more = detail === chosen.detail && all > rows.length ? `These are the oldest ${count(rows.length)} of ${count(all)}.` : "";
  const sections = section("running", trace.live ? "Running now" : "Still running at the end", drawn, more);
  // Young calls come and go with each refresh, so they stay at the bottom, where they move nothing.
  const isStuck = calls.some(([age]) => age > Math.max(chosen.figures[5] ?? 0, trace.live ? 1e9 : 0));
  show("stuck", isStuck ? sections : []);
  show("running", isStuck ? [] : sections);
}

/** @param {Causes | null} causes @param {boolean} isSelection Otherwise they are those of the slow calls. */
function drawCauses(causes, isSelection) {
  if (!causes) return show("causes", []);
  const rows = causes.rows.map(([state, stack, share, own, typical]) => [
    state, percent(share, 1), duration(own), typical ? duration(typical) : "none seen", stack,
  ]);
  const kind = isSelection ? "selected call" : "slow call";
  const drawn = asCards(table(["state", "share", `in a ${kind}`, "in a typical one", "stack"], rows, { 0: "left lead", 4: "wide" }));
  const which = plural(causes.calls, kind) + (causes.from === undefined ? "" : `, of ${duration(causes.from)} or more,`);
  const caveat = causes.samples < ENOUGH_SAMPLES ? `This rests on ${plural(causes.samples, "sample")}, too few to trust.` : "";
  show("causes", section("causes", `What the ${which} spent time on`, drawn, caveat));
}

/** @param {Awaits} awaits @param {string} ofAll */
function awaitsSection({ rows, more, isInRange, longPolls }, ofAll) {
  const cells = rows.map(([place, times, total, ...means]) => [
    place, times === null ? "-" : count(times), duration(total), ...means.map((ns) => (ns ? duration(ns) : "-")),
  ]);
  const headings = ["in polls, or suspended at", "times", "total", "in a typical call", isInRange ? "in a call in range" : "in a slow call"];
  const rest = more ? `And ${plural(more, "more await")}; the JSON report lists every one.` : "";
  return section("awaits", "Awaits", table(headings, cells), rest, longPolls ?? "", ofAll);
}

/** @param {CalleeTree} tree @param {string} ofAll */
function whySection({ from, headings, rows }, ofAll) {
  const drawn = table(["callee", ...headings], rows.map(({ label, figures }) => [label, ...figures]));
  rows.forEach(({ depth, found }, at) => {
    const cell = drawn.tBodies[0].rows[at].cells[0];
    cell.style.paddingLeft = `${depth}ch`;
    cell.append(...found.map((sentence) => element("div", { className: "dim" }, sentence)));
  });
  return section("why", `The path to the cause, in calls of ${duration(from)} or more`, drawn, ofAll);
}

/** The tables of one function that follow its flame graph and causes. @param {PageData} trace @param {FunctionDetail} detail @param {Bars | null} bars */
function drawTables(trace, { why, awaits, counters, callees, slowest, bins }, bars) {
  const ofAll = bars ? "These figures do not follow the selection." : "";
  const total = sum(bins, (bin) => bin[3]);
  const calleeRows = callees.map(([name, calls, ns]) => [name, count(calls), duration(ns / calls), duration(ns), percent(ns, total)]);

  const waits = trace.offCpu ? ["blocked", "run queue"] : [];
  const calls = slowest.filter(({ latency }) => !bars || holds(bars, barAtLatency(bins, latency)));
  const callRows = calls.map((it) => [
    ...[it.latency, it.blocked, it.runqueue].slice(0, 1 + waits.length).map(duration), it.began, it.thread, it.values,
  ]);
  const callHeadings = ["latency", ...waits, "began", "thread", trace.showsValues ? "values" : "arguments and result"];
  const callClasses = { 0: "lead", [waits.length + 2]: "left", [waits.length + 3]: "wide" };
  show("tables", [
    ...(why ? whySection(why, ofAll) : []),
    ...(awaits ? awaitsSection(awaits, ofAll) : []),
    ...(counters ? section("counters", "Counters", table(counters.headings, counters.rows), counters.note ?? "", ofAll) : []),
    ...section("callees", "Callees", table(["callee", "calls", "mean", "total", "share"], calleeRows), ofAll),
    ...section("slowest", "Slowest calls", asCards(table(callHeadings, callRows, callClasses))),
  ]);
}

/**
 * One function's source lines, and a menu of the others.
 * @param {Listing[]} listings @param {string | null} wanted @param {(title: string) => void} choose
 */
function drawLines(listings, wanted, choose) {
  const chosen = listings.find(({ title }) => title === wanted) ?? listings[0];
  if (!chosen) return show("lines", []);
  const { title, headings, rows, notes } = chosen;
  const cells = rows.map(({ figures, place, text }) => [...figures, place, text]);
  const drawn = table([...headings, "line", ""], cells, { [headings.length]: "dim", [headings.length + 1]: "source" });
  rows.forEach(({ share }, at) => drawn.tBodies[0].rows[at].style.setProperty("--share", `${100 * share}%`));
  const options = listings.map((it) => element("option", { selected: it === chosen }, it.title));
  const onchange = (/** @type {Event} */ { target }) => choose(listings[/** @type {HTMLSelectElement} */ (target).selectedIndex].title);
  const menu = Object.assign(document.createElement("select"), { ariaLabel: "Whose lines", onchange });
  menu.append(...options);
  const heading = element("h3", {}, listings.length > 1 ? menu : title);
  show("lines", [heading, element("div", { className: "scroll" }, drawn), note(notes.join(" "))]);
}

/** @param {PageData} trace @param {Bin[]} all @param {Bars | null} bars */
function drawSelection(trace, all, bars) {
  const chosen = bars ? barsOf(all, bars) : all;
  const [calls, time] = [sum(chosen, (bin) => bin[2]), sum(chosen, (bin) => bin[3])];
  const allCalls = sum(all, (bin) => bin[2]);
  const shares = `${percent(calls, allCalls)} of the calls, ${percent(time, sum(all, (bin) => bin[3]))} of the time`;
  const span = `${duration(chosen[0][0])} ${chosen.at(-1) === all.at(-1) ? "or more" : `to ${duration(chosen[chosen.length - 1][1])}`}`;
  const which = chosen.length === all.length ? `All ${plural(calls, "call")}` : `${plural(calls, "call")} of ${span}: ${shares}`;
  show("selection", [!allCalls ? "No call has returned." : calls ? `${which}. Mean ${duration(time / calls)}.` : `${which}.`]);

  const parts = [["cpu", "on CPU"], ["runqueue", "run queue"], ["blocked", "blocked"], ["unknown", "unknown"]];
  const bar = element("div", { className: "bar" });
  const keys = parts.flatMap(([color, label], at) => {
    const ns = sum(chosen, (bin) => bin[4][at]);
    const [piece, swatch] = [element("span", {}), element("i", {})];
    piece.style.background = swatch.style.background = `var(--${color})`;
    piece.style.flex = String(ns / time);
    bar.append(piece);
    const text = `${label} ${percent(ns, time)}, ${duration(ns / calls)} a call`;
    return ns || at < 3 ? [element("span", { className: "key" }, swatch, text)] : [];
  });
  show("split", trace.offCpu && calls ? [bar, ...keys] : []);
}
