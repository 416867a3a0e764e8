// Line charts. A series is {name, points: [[x, y, half of an error band]]}.

const COLOURS = 8;
const colour = n => `var(--series-${n % COLOURS})`;

// The y axis spans at least `leastRange`, so that a tiny difference looks tiny.
function chart(series, xName, { leastRange = 2, warp = x => x } = {}) {
  const points = series.flatMap(one => one.points);
  if (!points.length) return note("Nothing was logged.");
  const xs = [...new Set(points.map(p => p[0]))].sort((a, b) => a - b);
  const ys = points.flatMap(([, y, band = 0]) => [y - band, y + band]);
  const least = Math.min(...ys), most = Math.max(...ys), range = Math.max(most - least, leastRange);
  let low = Math.max((least + most - range) / 2, Math.min(least, 0));
  if (most <= 100) low = Math.min(low, 100 - range);  // scores end there
  const x = v => 46 + 280 * (warp(v) - warp(xs[0])) / (warp(xs.at(-1)) - warp(xs[0]) || 1);
  const y = v => 160 - 150 * (v - low) / range;
  const path = (some, side) => some.map(([a, b, band = 0]) => `${x(a)},${y(b + side * band)}`).join(" ");
  const lines = series.map(({ points }, n) => svg("g", { fill: "currentColor", style: `color: ${colour(n)}` },
    svg("polygon", { points: `${path(points, 1)} ${path([...points].reverse(), -1)}`, opacity: .15 }),
    svg("polyline", { points: path(points, 0), stroke: "currentColor", fill: "none", "stroke-width": 1.5 }),
    points.length < 12 && points.map(([a, b]) =>
      svg("circle", { cx: x(a), cy: y(b), r: 2.5 }, svg("title", {}, fixed(b))))));
  const levels = [0, .5, 1].map(share => low + share * range).map(v => [
    svg("line", { x1: 46, x2: 326, y1: y(v), y2: y(v) }),
    svg("text", { x: 40, y: y(v) + 4, "text-anchor": "end" }, fixed(v)),
  ]);
  const ticks = xs.reduce((kept, v) => x(v) - x(kept.at(-1)) >= 36 ? [...kept, v] : kept, [xs[0]])
    .map(v => svg("text", { x: x(v), y: 176, "text-anchor": "middle" }, v));
  return [
    svg("svg", { viewBox: "0 0 344 196", role: "img" }, levels, ticks, lines,
      svg("text", { x: 186, y: 192, "text-anchor": "middle" }, xName)),
    series.length > 1 && html("div", {}, series.map((one, n) =>
      html("span", { class: "key", style: `color: ${colour(n)}` }, `● ${one.name}`))),
  ];
}
