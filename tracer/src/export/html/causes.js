// @ts-check
// The causes of the selected calls. The page has no server to ask, so this divides their samples as `analysis/causes.rs`
// divides those of the slow calls.

/** @typedef {{names: string[], state: string, waker: number | null, selected: number, typical: number, count: number}} Path */

const NEARLY_ALL = 0.9;
/** As shares of the mean selected call. */
const [SMALLEST_CAUSE, SMALLEST_WAIT, LARGE_BRANCH] = [0.05, 0.01, 0.12];
const MOST_CAUSES = 6;
/** A long stack keeps this many frames at its start, and this many at its end. */
const STACK_ENDS = [4, 6];

/** @param {Path[]} paths */
const selectedTime = (paths) => sum(paths, (path) => path.selected);

/** Groups paths by their frame at `depth`, the heaviest group first. @param {Path[]} paths @param {number} depth */
function branchesAt(paths, depth) {
  const byName = Map.groupBy(paths.filter((path) => depth < path.names.length), (path) => path.names[depth]);
  return [...byName.values()].map((paths) => ({ paths, time: selectedTime(paths) })).sort((a, b) => b.time - a.time);
}

/** @param {PageData} trace @param {FunctionDetail} detail @param {Bars} selected @param {Bars} typical @returns {Causes} */
function causesOf(trace, detail, selected, typical) {
  const [calls, typicalCalls] = [selected, typical].map((bars) => sum(barsOf(detail.bins, bars), (bin) => bin[2]));
  const callTime = sum(barsOf(detail.bins, selected), (bin) => bin[3]) / calls;
  /** @type {Path[]} */
  const paths = [];
  for (const [leaves, state, bin, count, weight, callers, waker] of detail.samples) {
    const [isSelected, isTypical] = [holds(selected, bin), holds(typical, bin)];
    if (!isSelected && !isTypical) continue;
    const names = stackOf(trace, leaves, false).slice(callers).map((frame) => trace.frames[frame][0]);
    // The last frame of a wait only repeats its state.
    if (state !== "cpu") names.pop();
    const times = { selected: isSelected ? weight / calls : 0, typical: isTypical ? weight / typicalCalls : 0 };
    paths.push({ names, state, waker, count: isSelected ? count : 0, ...times });
  }
  const isSuspended = (/** @type {Path} */ { waker }) => waker !== null && trace.suspensions.includes(waker);
  const byState = Map.groupBy(paths.filter((path) => !isSuspended(path)), (path) => path.state);
  const rows = [...byState.values()].flatMap((paths) => divide(trace, paths, 0, callTime));
  for (const [place, own] of Map.groupBy(paths.filter(isSuspended), (path) => trace.wakers[path.waker ?? 0])) {
    const [time, typicalTime] = [selectedTime(own), sum(own, (path) => path.typical)];
    if (time >= SMALLEST_WAIT * callTime) rows.push(["suspended", place, Math.min(1, time / callTime), time, typicalTime]);
  }
  rows.sort((a, b) => b[3] - a[3]);
  return { calls, samples: sum(paths, (path) => path.count), rows: rows.slice(0, MOST_CAUSES) };
}

/**
 * Finds the causes in paths of one state that share their first `depth` frames.
 * @param {PageData} trace @param {Path[]} paths @param {number} depth @param {number} callTime @returns {Cause[]}
 */
function divide(trace, paths, depth, callTime) {
  const [time, { state }] = [selectedTime(paths), paths[0]];
  if (!time || time < (state === "cpu" || state === "runqueue" ? SMALLEST_CAUSE : SMALLEST_WAIT) * callTime) return [];
  let branches = branchesAt(paths, depth);
  while (branches[0]?.time >= NEARLY_ALL * time) branches = branchesAt(branches[0].paths, ++depth);
  const large = branches.filter((branch) => branch.time >= LARGE_BRANCH * callTime);
  // A busy machine preempts a thread wherever it is. And the traced function alone explains nothing, so right below it
  // one large branch is enough.
  if (state === "runqueue" || large.length < (depth <= 1 ? 1 : 2)) return [cause(trace, paths, callTime, null)];
  const claimed = new Set(large.flatMap((branch) => branch.paths));
  const rest = paths.filter((path) => !claimed.has(path));
  const causes = large.flatMap((branch) => divide(trace, branch.paths, depth + 1, callTime));
  return selectedTime(rest) >= SMALLEST_CAUSE * callTime ? [...causes, cause(trace, rest, callTime, depth)] : causes;
}

/**
 * @param {PageData} trace @param {Path[]} paths @param {number} callTime
 * @param {number | null} dividedAt The depth at which larger causes were split off. @returns {Cause}
 */
function cause(trace, paths, callTime, dividedAt) {
  const time = selectedTime(paths);
  const links = [];
  let shownShare = 1;
  for (let branch = branchesAt(paths, 0)[0]; branch?.time >= time / 2; branch = branchesAt(branch.paths, links.length)[0]) {
    const name = branch.paths[0].names[links.length].split("::").slice(-2).join("::");
    const hasDropped = branch.time / time < NEARLY_ALL * shownShare;
    if (hasDropped) shownShare = branch.time / time;
    links.push(hasDropped ? `${name} (${percent(branch.time, time)})` : name);
  }
  const lead = dividedAt !== null && links.length <= dividedAt ? "elsewhere in " : "";
  const [start, end] = STACK_ENDS;
  if (links.length > start + end + 1) links.splice(start, links.length - start - end, "…");
  const lines = [links.length ? lead + links.join(" > ") : "in many different stacks"];
  const byWaker = Map.groupBy(paths.filter((path) => path.waker !== null && path.selected), (path) => path.waker ?? 0);
  const [woken] = [...byWaker].map(([waker, paths]) => ({ waker, time: selectedTime(paths) })).sort((a, b) => b.time - a.time);
  if (woken) lines.push(trace.wakers[woken.waker] + (woken.time < NEARLY_ALL * time ? ` (${percent(woken.time, time)} of the wait)` : ""));
  return [trace.states[paths[0].state], lines.join("\n"), Math.min(1, time / callTime), time, sum(paths, (path) => path.typical)];
}
