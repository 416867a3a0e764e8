// Text with marks. All that is far from a mark is folded, so every mark is in view at once.
// A range is [start, end, anything], in the offsets of JavaScript's strings.

const AROUND = 90, UNMARKED = 200, SHORTEST_FOLD = 60, LONGEST_WORD = 20, UNFOLDED_MATCHES = 5;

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

// The nearest place from `at` on that splits no word. Where there are no spaces, no character.
function boundary(text, at) {
  const toSpace = text.slice(at, at + LONGEST_WORD).search(/\s/);
  return at + (toSpace >= 0 ? toSpace : +/[\udc00-\udfff]/.test(text.charAt(at)));
}

// The ranges to hide, so that each anchor keeps some text around it.
function folds(text, anchors) {
  const shown = anchors.map(([start, end]) => [start - AROUND, end + AROUND]).sort(byStart), hidden = [];
  let done = 0;
  for (const [start, end] of [...shown, [text.length, text.length]]) {
    if (start - done >= SHORTEST_FOLD) hidden.push([done && boundary(text, done), boundary(text, start)]);
    done = Math.max(done, end);
  }
  return hidden;
}

const byStart = (a, b) => a[0] - b[0];
const wrapIn = (tag, name) => content => html(tag, { class: name }, content());

// `peak` is the probability that is shaded most strongly. Stored offsets count code points.
// Without `marks`, nothing tells what matters, so nothing is folded.
function marked({ text, shades = [], marks }, search, peak) {
  const offsets = [0];
  for (const character of text) offsets.push(offsets.at(-1) + character.length);
  const converted = ranges => ranges.map(([start, end, more]) => [offsets[start], offsets[end], more]).sort(byStart);
  const all = kind => converted((marks ?? []).filter(([, , its]) => its === kind));
  const matches = search.matchesIn(text), shaded = converted(shades), cuts = all("cut");
  const answers = [...all("answer"), ...all("reference")];
  const strongest = shaded.filter(([, , share]) => share === peak).slice(0, 1);
  const anchors = [
    ...answers.length ? answers : [[0, UNMARKED]],
    ...strongest.map(([start]) => [start, start]),
    ...cuts.map(([start]) => [start, start]),
    ...matches.slice(0, UNFOLDED_MATCHES),
  ];
  const shade = (content, share) =>
    html("span", { class: "shade", style: `--share: ${share / peak}`, title: percent(share) }, content());
  return layered(text, 0, text.length, [
    [all("left out"), wrapIn("span", "left-out")],
    [cuts, wrapIn("span", "cut")],
    [marks ? folds(text, anchors) : [], fold],
    [all("answer"), wrapIn("span", "answer")],
    [all("reference"), wrapIn("mark", "reference")],
    [shaded, shade],
    [matches, wrapIn("mark", "match")],
  ]);
}
