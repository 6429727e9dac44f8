// @ts-check
// The histogram and the heat map. Both have the same logarithmic axis of latency.

const PLOT = { left: 52, right: 20, top: 16, bottom: 170 };
/** The narrowest column of a heat map, apart from the last. */
const TICK_NS = 250e6;

/** @param {string} id */
const plotWidth = (id) => byId(id).getBoundingClientRect().width - PLOT.left - PLOT.right;

/** @param {Bin[]} bins @param {Bars} bars */
const barsOf = (bins, [first, last]) => bins.slice(first, last + 1);

/** @param {Bars} bars @param {number | null} bar */
const holds = ([first, last], bar) => bar !== null && first <= bar && bar <= last;

/** @param {Bin[]} bins @param {number} ns */
const barAtLatency = (bins, ns) => Math.max(0, bins.findLastIndex(([low]) => low <= ns));

/** The first bar that reaches past a share of the calls. @param {Bin[]} bins @param {number} share */
function barAtShare(bins, share) {
  let left = share * sum(bins, (bin) => bin[2]);
  return Math.max(0, bins.findIndex((bin) => (left -= bin[2]) < 0));
}

/** The middle half of the calls. @param {Bin[]} bins @returns {Bars} */
const typicalBars = (bins) => [barAtShare(bins, 0.25), barAtShare(bins, 0.75)];

/** Where a latency lies on the axis, from 0 to 1. @param {Bin[]} bins @param {number} ns */
function position(bins, ns) {
  const at = barAtLatency(bins, ns);
  const [low, high] = bins[at];
  return (at + Math.min(1, (ns - low) / (high + 1 - low))) / bins.length;
}

/** The round latencies to label on the axis: at most `most`, if any scale allows. @param {Bin[]} bins @param {number} most */
function latencyTicks(bins, most) {
  const [low, high] = [bins[0][0], bins[bins.length - 1][1]];
  const scales = [[1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8], [1, 2, 5], [1, 3], [1]].map((steps) =>
    Array.from({ length: 19 }, (_, power) => steps.map((step) => step * 10 ** power))
      .flat()
      .filter((ns) => low <= ns && ns <= high),
  );
  return scales.find((ticks) => ticks.length <= most) ?? scales[3];
}

/** The bar under the pointer. @param {Bin[]} bins @param {number} clientX */
function barUnder(bins, clientX) {
  const share = (clientX - byId("histogram").getBoundingClientRect().left - PLOT.left) / plotWidth("histogram");
  return Math.min(bins.length - 1, Math.max(0, Math.floor(share * bins.length)));
}

/** @param {number} x @param {number} y @param {string} anchor @param {string} text */
const label = (x, y, anchor, text) => shape("text", { x, y, "text-anchor": anchor }, text);

/** @param {Bin[]} bins @param {Figures} figures @param {Bars} selected */
function drawHistogram(bins, figures, [first, last]) {
  const { left, top, bottom } = PLOT;
  const width = plotWidth("histogram");
  const step = width / bins.length;
  const [most, longest] = [Math.max(1, ...bins.map((bin) => bin[2])), Math.max(1, ...bins.map((bin) => bin[3]))];
  const shapes = [
    label(left - 6, top + 8, "end", most.toLocaleString("en-US", { notation: "compact" })),
    label(left - 6, bottom, "end", "0"),
    shape("line", { x1: left, x2: left + width, y1: bottom, y2: bottom }),
  ];
  if (last - first + 1 < bins.length) {
    shapes.push(shape("rect", { class: "band", x: left + first * step, width: (last - first + 1) * step, y: top, height: bottom - top }));
  }
  for (const ns of latencyTicks(bins, width / 55)) {
    const x = left + position(bins, ns) * width;
    shapes.push(shape("line", { x1: x, x2: x, y1: bottom, y2: bottom + 4 }), label(x, bottom + 15, "middle", roundDuration(ns)));
  }
  let free = 0;
  for (const at of [1, 3, 5]) {
    const x = left + position(bins, figures[at] ?? 0) * width;
    if (figures[at] === null || x < free) continue;
    free = x + 28;
    shapes.push(shape("line", { class: "mark", x1: x, x2: x, y1: top - 2, y2: bottom }), label(x, top - 5, "middle", FIGURES[at]));
  }
  bins.forEach(([low, high, calls, time], at) => {
    // Rare slow calls matter most, so a minimum height keeps a bar of one call visible beside one of millions.
    const height = Math.max(3, (calls / most) * (bottom - top));
    const bar = { x: left + at * step, width: Math.max(1, step - 1), y: bottom - height, height };
    const tip = shape("title", {}, `${plural(calls, "call")} of ${duration(low)} to ${duration(high)}, ${duration(time)} in all`);
    if (calls) shapes.push(shape("rect", { ...bar, class: first <= at && at <= last ? "" : "outside" }, tip));
  });
  const steps = bins.map((bin, at) => `V${bottom - (bin[3] / longest) * (bottom - top)}H${left + (at + 1) * step}`);
  show("histogram", [...shapes, shape("path", { d: `M${left} ${bottom}${steps.join("")}` })]);
}

/** @param {PageData} trace @param {FunctionDetail} detail @param {Bars} selected */
function drawHeatMap({ start, end, columns, clock }, { bins, heat }, selected) {
  const { left, top, bottom } = PLOT;
  const [width, height] = [plotWidth("heatmap"), bottom - top];
  const up = height / bins.length;
  const x = (/** @type {number} */ ns) => left + (width * (ns - start)) / Math.max(1, end - start);
  // Older columns are wider, so the colour goes by the rate. The floor keeps a trace's last sliver from setting the scale.
  const ticks = columns.map(([from, to]) => Math.max(to - from, TICK_NS / 2) / TICK_NS);
  const most = heat.reduce((most, cells, at) => Math.max(most, ...cells.map(([, calls]) => calls / ticks[at])), 1e-3);
  const shapes = latencyTicks(bins, 8).flatMap((ns) => {
    const y = bottom - position(bins, ns) * height;
    return [shape("line", { x1: left, x2: left + width, y1: y, y2: y }), label(left - 6, y + 4, "end", roundDuration(ns))];
  });
  ["start", "middle", "end"].forEach((anchor, at) => shapes.push(label(left + (width * at) / 2, bottom + 15, anchor, clock[at])));
  heat.forEach((cells, column) => {
    const [from, to, time] = columns[column];
    for (const [bin, calls] of cells) {
      const cell = { x: x(from), width: Math.max(1, x(to) - x(from)), y: bottom - (bin + 1) * up, height: Math.max(2, up) };
      const strength = Math.log1p(calls / ticks[column]) / Math.log1p(most);
      const look = { "fill-opacity": (0.25 + 0.75 * strength).toFixed(2), class: holds(selected, bin) ? "" : "outside" };
      const when = `ended in the ${duration(to - from)} from ${time}, ${from ? `${duration(from)} into` : "the start of"} the trace`;
      const tip = `${plural(calls, "call")} of ${duration(bins[bin][0])} to ${duration(bins[bin][1])}\n${when}`;
      shapes.push(shape("rect", { ...cell, ...look }, shape("title", {}, tip)));
    }
  });
  show("heatmap", shapes);
}
