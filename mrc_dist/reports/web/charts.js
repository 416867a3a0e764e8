// Line charts. A series is {name, points: [[x, y, half of an error band]]}.

const COLOURS = 8;
const colour = n => `var(--series-${n % COLOURS})`;

// Round numbers that enclose the range, in steps of 1, 2 or 5 times a power of ten.
function roundTicks(low, high, leastStep = 0) {
  const least = Math.max((high - low) / 5, leastStep) * (1 - 1e-9), power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map(times => times * power).find(one => one >= least);
  const first = Math.floor(low / step + 1e-6), last = Math.ceil(high / step - 1e-6);
  return Array.from({ length: last - first + 1 }, (_, n) => +((first + n) * step).toPrecision(12));
}

// What a screen reader says in place of the chart.
function described(title, series, xName) {
  const at = ([x, y]) => `${fixed(y)} at ${x}`;
  const lines = series.filter(one => one.points.length).map(({ name, points }) =>
    `${name ? `${name}: ` : ""}from ${at(points[0])} to ${at(points.at(-1))}`);
  return [title, `The x axis is ${xName}`, ...lines].join(". ");
}

// The y axis spans at least `leastRange`, so that a tiny difference looks tiny.
// A `logarithmic` x axis has its ticks at the points.
function chart(title, series, xName, { leastRange = 2, logarithmic = false } = {}) {
  const points = series.flatMap(one => one.points);
  if (!points.length) return note("Nothing was logged.");
  const xs = [...new Set(points.map(p => p[0]))].sort((a, b) => a - b);
  const ys = points.flatMap(([, y, band = 0]) => [y - band, y + band]);
  const least = Math.min(...ys), most = Math.max(...ys), range = Math.max(most - least, leastRange);
  let low = Math.max((least + most - range) / 2, Math.min(least, 0));
  if (most <= 100) low = Math.min(low, 100 - range);  // scores end there
  const xTicks = logarithmic ? xs : roundTicks(xs[0], xs.at(-1), 1), yTicks = roundTicks(low, low + range);
  const along = (ticks, v, warp = same => same) =>
    (warp(v) - warp(ticks[0])) / (warp(ticks.at(-1)) - warp(ticks[0]) || 1);
  const x = v => 46 + 280 * along(xTicks, v, logarithmic ? Math.log : undefined);
  const y = v => 160 - 150 * along(yTicks, v);
  const path = (some, side) => some.map(([a, b, band = 0]) => `${x(a)},${y(b + side * band)}`).join(" ");
  const lines = series.map(({ points }, n) => svg("g", { fill: "currentColor", style: `color: ${colour(n)}` },
    svg("polygon", { points: `${path(points, 1)} ${path([...points].reverse(), -1)}`, opacity: .15 }),
    svg("polyline", { points: path(points, 0), stroke: "currentColor", fill: "none", "stroke-width": 1.5 }),
    points.length < 12 && points.map(([a, b]) =>
      svg("circle", { cx: x(a), cy: y(b), r: 2.5 }, svg("title", {}, fixed(b))))));
  const levels = yTicks.map(v => [
    svg("line", { x1: 46, x2: 326, y1: y(v), y2: y(v) }),
    svg("text", { x: 40, y: y(v) + 4, "text-anchor": "end" }, v),
  ]);
  const ticks = xTicks.reduce((kept, v) => x(v) - x(kept.at(-1)) >= 36 ? [...kept, v] : kept, [xTicks[0]])
    .map(v => svg("text", { x: x(v), y: 176, "text-anchor": "middle" }, v));
  return [
    svg("svg", { viewBox: "0 0 344 196", role: "img", "aria-label": described(title, series, xName) }, levels, ticks, lines,
      svg("text", { x: 186, y: 192, "text-anchor": "middle" }, xName)),
    series.length > 1 && html("div", {}, series.map((one, n) =>
      html("span", { class: "key", style: `color: ${colour(n)}` }, `● ${one.name}`))),
  ];
}

const chartPanel = (title, ...rest) => panel(title, chart(title, ...rest));
