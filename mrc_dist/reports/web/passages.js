// Text with marks. All that is far from a mark is folded, so every mark is in view at once.
// A range is [start, end, anything], in the offsets of JavaScript's strings.

const AROUND = 90, UNMARKED = 300, SHORTEST_FOLD = 60, UNFOLDED_MATCHES = 5;

// Each layer is [ranges, wrap], and its elements hold those of the layers after it.
function layered(text, start, end, [layer, ...inner]) {
  if (!layer) return text.slice(start, end);
  const [ranges, wrap] = layer, parts = [];
  for (const range of ranges) {
    const from = Math.max(range[0], start), to = Math.min(range[1], end);
    if (from >= to) continue;
    const content = () => layered(text, from, to, inner);
    parts.push(layered(text, start, from, inner), wrap(content, range[2], text.slice(from, to)));
    start = to;
  }
  return [parts, layered(text, start, end, inner)];
}

function fold(content, _, hidden) {
  const button = html("button", { class: "fold" }, `[… ${counted([...hidden].length)} characters …]`);
  button.onclick = () => button.replaceWith(html("span", {}, content()));
  return button;
}

function folds(text, anchors) {
  const whole = at => at + /[\udc00-\udfff]/.test(text.charAt(at));  // never within a character
  const shown = anchors.map(([start, end]) => [start - AROUND, end + AROUND]).sort(byStart), hidden = [];
  let done = 0;
  for (const [start, end] of [...shown, [text.length, text.length]]) {
    if (start - done >= SHORTEST_FOLD) hidden.push([whole(done), whole(start)]);
    done = Math.max(done, end);
  }
  return hidden;
}

const byStart = (a, b) => a[0] - b[0];
const wrapIn = (tag, name) => content => html(tag, { class: name }, content());

// `peak` is the probability that is shaded darkest. Stored offsets count code points.
function marked({ text, shades = [], marks = [] }, search, peak) {
  const offsets = [0];
  for (const character of text) offsets.push(offsets.at(-1) + character.length);
  const converted = ranges => ranges.map(([start, end, more]) => [offsets[start], offsets[end], more]).sort(byStart);
  const all = kind => converted(marks.filter(mark => mark[2] === kind));
  const matches = search.matchesIn(text), shaded = converted(shades), cuts = all("cut");
  const answers = [...all("answer"), ...all("reference")];
  const darkest = shaded.reduce((best, one) => one[2] > best[2] ? one : best, [0, UNMARKED - AROUND, 0]);
  const anchors = [
    ...answers.length ? answers : [[darkest[0], Math.min(darkest[1], darkest[0] + UNMARKED)]],
    ...darkest[2] === peak ? [[darkest[0], darkest[0]]] : [],
    ...cuts.map(([start]) => [start, start]),
    ...matches.slice(0, UNFOLDED_MATCHES),
  ];
  const shade = (content, share) =>
    html("span", { class: "shade", style: `--share: ${share / peak}`, title: percent(share) }, content());
  return layered(text, 0, text.length, [
    [all("left out"), wrapIn("span", "left-out")],
    [cuts, wrapIn("span", "cut")],
    [folds(text, anchors), fold],
    [all("answer"), wrapIn("span", "answer")],
    [all("reference"), wrapIn("mark", "reference")],
    [shaded, shade],
    [matches, wrapIn("mark", "match")],
  ]);
}
