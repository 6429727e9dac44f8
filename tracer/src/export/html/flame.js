// @ts-check
// The flame graph, which hangs from its root so that it stays next to the histogram.

/**
 * @typedef {object} Branch
 * @property {string} name
 * @property {boolean} isKernel
 * @property {number[]} split The branch's time on a CPU, in the run queue, and blocked.
 * @property {number} time
 * @property {Map<number, Branch>} branches By frame.
 */

const ROW_PIXELS = 20;
const LETTER_PIXELS = 7.3;
/** A box with a smaller share of the graph's width is not drawn. */
const NARROWEST = 0.002;

/** @param {string} name @param {boolean} isKernel @returns {Branch} */
const newBranch = (name, isKernel) => ({ name, isKernel, split: [0, 0, 0], time: 0, branches: new Map() });

/** Each node's parent and frame, by trace. @type {WeakMap<PageData, {parents: number[], frames: number[]}>} */
const unpackedTrees = new WeakMap();

/** @param {PageData} trace */
function unpackTree(trace) {
  const [parents, frames] = [[0], [0]];
  for (const [parent, ...chain] of trace.chains) {
    chain.forEach((frame, at) => {
      parents.push(at ? frames.length - 1 : parent);
      frames.push(frame);
    });
  }
  unpackedTrees.set(trace, { parents, frames });
  return { parents, frames };
}

/** A sample's frames, from the root. @param {PageData} trace @param {number} leaves @param {boolean} showsKernel */
function stackOf(trace, leaves, showsKernel) {
  const { parents, frames } = unpackedTrees.get(trace) ?? unpackTree(trace);
  const stack = [];
  for (let node = trace.leaves[leaves][Number(showsKernel)]; node; node = parents[node]) stack.push(frames[node]);
  return stack.reverse();
}

/**
 * Adds the chosen samples up along their paths in the call tree, and returns the root.
 * @param {PageData} trace @param {Sample[]} samples @param {View} view
 */
function weighTree(trace, samples, { showsCallers, showsKernel }) {
  const root = newBranch("all", false);
  for (const [leaves, state, , , weight, callers] of samples) {
    const path = [root];
    for (const frame of stackOf(trace, leaves, showsKernel).slice(showsCallers ? 0 : callers)) {
      const { branches } = path[path.length - 1];
      const branch = branches.get(frame) ?? newBranch(...trace.frames[frame]);
      branches.set(frame, branch);
      path.push(branch);
    }
    for (const branch of path) {
      branch.time += weight;
      branch.split[state === "cpu" ? 0 : state === "runqueue" ? 1 : 2] += weight;
    }
  }
  return root;
}

/** Counts the frames that match, drawn or not. Time below several matches counts once. @param {Branch} root @param {(name: string) => boolean} matches */
function searchTree(root, matches) {
  const found = { frames: 0, time: 0 };
  const waiting = [...root.branches.values()].map((branch) => ({ branch, isCounted: false }));
  for (let next; (next = waiting.pop()); ) {
    const isMatch = matches(next.branch.name);
    found.frames += Number(isMatch);
    if (isMatch && !next.isCounted) found.time += next.branch.time;
    for (const branch of next.branch.branches.values()) waiting.push({ branch, isCounted: next.isCounted || isMatch });
  }
  return found;
}

/**
 * Shortens a name for its box: a function drops its outer scopes, and a wait takes its short name.
 * @param {PageData} trace @param {string} name @param {number} pixels
 */
function fitted(trace, name, pixels) {
  const fits = (/** @type {string} */ text) => (text.length + 1) * LETTER_PIXELS <= pixels;
  const short = trace.shortNames.find(([long]) => long === name)?.[1];
  const scopes = short && !fits(name) ? [short] : name.split(/(?<=::|\/)/);
  while (scopes.length > 1 && !fits(scopes.join(""))) scopes.shift();
  return pixels < 4 * LETTER_PIXELS ? "" : scopes.join("");
}

/** The colours of the time split, mixed by their shares. @param {Branch} branch */
function fill({ split, time }) {
  const [cpu, runnable] = [(100 * split[0]) / time, (100 * (split[0] + split[1])) / time];
  const mix = `color-mix(in oklab, var(--cpu) ${runnable ? (100 * cpu) / runnable : 0}%, var(--runqueue))`;
  return `color-mix(in oklab, ${mix} ${runnable}%, var(--blocked))`;
}

/** @typedef {{branch: Branch, path: string[], left: number, width: number, parent: number, isAbove?: boolean}} Box */

/** The boxes that are wide enough to draw, each after its parent. @param {Branch} root @param {string[]} focus */
function layOut(root, focus) {
  /** @type {Box[]} */
  const boxes = root.time ? [{ branch: root, path: [], left: 0, width: 1, parent: 0 }] : [];
  for (const [parent, box] of boxes.entries()) {
    const { branch, path, width } = box;
    const children = [...branch.branches.values()].sort((a, b) => b.time - a.time);
    const focused = path.every((name, at) => name === focus[at]) && children.find(({ name }) => name === focus[path.length]);
    box.isAbove = Boolean(focused);
    let { left } = box;
    for (const child of focused ? [focused] : children) {
      const share = focused ? width : (width * child.time) / branch.time;
      if (share >= NARROWEST) boxes.push({ branch: child, path: [...path, child.name], left, width: share, parent });
      left += share;
    }
  }
  return boxes;
}

/** The box that an arrow key leads to. Boxes are in order of row, and then from the left. @param {Box[]} boxes @param {number} at @param {string} key */
function neighbour(boxes, at, key) {
  const inRow = (/** @type {number} */ other) => (boxes[other]?.path.length === boxes[at].path.length ? other : at);
  const child = boxes.findIndex((box, other) => other > at && box.parent === at);
  return { ArrowLeft: inRow(at - 1), ArrowRight: inRow(at + 1), ArrowUp: boxes[at].parent, ArrowDown: Math.max(at, child), Home: 0 }[key];
}

/** @param {PageData} trace @param {Sample[]} samples @param {View} view @param {(focus: string[]) => void} zoom */
function drawFlame(trace, samples, view, zoom) {
  const wanted = view.search.trim().toLowerCase();
  const matches = (/** @type {string} */ name) => wanted !== "" && name.toLowerCase().includes(wanted);
  const root = weighTree(trace, samples, view);
  const boxes = layOut(root, view.focus);
  const amount = trace.profile?.isBytes ? size : duration;
  const pixels = byId("flame").clientWidth;
  // Tab stops at one box: the one that has the focus, so that the next Tab leaves the graph, or else the root.
  const takeTabStop = (/** @type {Element} */ drawn) => {
    byId("flame").querySelector("[tabindex='0']")?.setAttribute("tabindex", "-1");
    drawn.setAttribute("tabindex", "0");
  };
  const keys = boxes.map(({ path, branch }) => [Number(branch.isKernel), ...path].join("\n"));
  const tabStop = Math.max(0, keys.indexOf(document.activeElement?.getAttribute("data-key") ?? ""));
  const drawn = boxes.map(({ branch, path, left, width, isAbove }, at) => {
    const figures = `${amount(branch.time)}, ${percent(branch.time, root.time)}`;
    const describe = () => show("frame", [`${branch.name}: ${figures}`]);
    const text = fitted(trace, branch.name, width * pixels);
    const box = element("div", { title: `${branch.name}\n${figures}`, role: "button", tabIndex: at === tabStop ? 0 : -1 }, text);
    box.ariaLabel = `${branch.name}, ${figures}`;
    box.onclick = () => zoom(path);
    box.onpointerenter = describe;
    box.onfocus = ({ target }) => (takeTabStop(/** @type {Element} */ (target)), describe());
    box.onkeydown = (event) => {
      const next = event.altKey ? undefined : neighbour(boxes, at, event.key);
      if (next !== undefined) /** @type {HTMLElement} */ (byId("flame").children[next]).focus();
      else if (event.key === "Enter" || event.key === " ") zoom(path);
      else return;
      event.preventDefault();
    };
    box.classList.toggle("kernel", branch.isKernel);
    box.classList.toggle("above", isAbove);
    box.classList.toggle("found", at > 0 && matches(branch.name));
    Object.assign(box.style, { left: `${100 * left}%`, width: `${100 * width}%`, top: `${path.length * ROW_PIXELS}px`, background: fill(branch) });
    return keyed(keys[at], box);
  });
  const advice = trace.offCpu ? "Select more calls, or trace for longer." : "Trace for longer, or with --off-cpu.";
  const absence = trace.profile ? "Nothing was sampled here." : `No sample fell in these calls. ${advice}`;
  show("flame", boxes.length ? drawn : [note(absence)]);
  byId("flame").style.height = boxes.length ? `${(boxes[boxes.length - 1].path.length + 1) * ROW_PIXELS}px` : "";
  // The figures of the last frame that was pointed at are out of date now.
  const current = byId("flame").querySelector(":focus, :hover");
  show("frame", [current instanceof HTMLElement ? current.title.replace("\n", ": ") : ""]);
  const taken = plural(sum(samples, (sample) => sample[3]), "sample");
  const hint = boxes[0]?.isAbove ? "Click the top frame to zoom out." : "Click a frame to zoom.";
  show("sampled", [boxes.length ? `${amount(root.time)} in ${taken}. ${hint}` : ""]);
  const found = searchTree(root, matches);
  const result = `${plural(found.frames, "frame")}: ${amount(found.time)}, ${percent(found.time, root.time)}`;
  show("found", [!wanted ? "" : found.frames ? result : "No match"]);
}

/**
 * Says how much of the calls' time the flame graph shows, unless that is most of it.
 * @param {PageData} trace @param {Sample[]} samples @param {Bin[]} bins The selected ones. @param {string} weight
 */
function drawCoverage(trace, samples, bins, weight) {
  const sampled = sum(samples, ([, , bin, , time]) => (bin === null ? 0 : time));
  const total = sum(bins, (bin) => bin[3]);
  const rest = !trace.offCpu
    ? "The rest was off the CPU, or fell between samples. Trace with --off-cpu to see where the calls wait."
    : weight === "wall"
      ? "No sample fell in the rest."
      : "Choose wall time to see all of it.";
  const isPartial = samples.length && sampled < 0.75 * total;
  show("coverage", isPartial ? [`This graph shows ${percent(sampled, total)} of these calls' time. ${rest}`] : []);
}
