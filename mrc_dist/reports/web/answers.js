// A cell's sample of dev questions: a card for each question.

const verdict = sample => sample.right ? "right" : "missed";
const kinds = ({ missed, groups }) => [missed, ...Object.values(groups)].filter(Boolean);
const idOf = sample => `id ${sample.id}`;
const labelsOf = ({ labels }) => [labels?.answer, ...labels?.references ?? []].filter(Boolean);

// A cell of the confusion matrix, as the filter names it.
const confused = (right, answered) => `${right}, answered ${answered}`;

function choiceTable({ choices, choices_in_all: all }, search) {
  const rows = choices.map(({ rank, probability, right, text }) => [
    rank, percent(probability),
    [html(right ? "mark" : "span", { class: right ? "reference" : "" }, marked({ text, marks: [] }, search)),
      right && html("small", {}, " ✓ right")],
  ]);
  return html("div", { class: "choices" },
    table(["rank", "probability", all === undefined ? "option" : `candidate, of ${counted(all)}`], rows, 0));
}

// The passages with a mark, a match or the strongest shade are open, and the others are one click away.
function passageList(passages, search) {
  const peak = passages.flatMap(one => one.shades).reduce((most, shade) => Math.max(most, shade[2]), 0);
  const paragraph = one => html("p", { class: "passage" },
    one.title && html("small", {}, one.title), marked(one, search, peak));
  const matters = one => passages.length === 1 || !one.marks
    || one.marks.some(mark => mark[2] !== "cut") || search.matchesIn(one.text).length > 0
    || one.shades.some(shade => shade[2] === peak);
  const others = passages.filter(one => !matters(one));
  const more = html("details", {}, html("summary", {}, `${others.length} more that the model read`));
  more.addEventListener("toggle", () => more.append(...others.map(paragraph)), { once: true });
  return [
    passages.filter(matters).map(paragraph), others.length > 0 && more,
    peak > 0 && note(`The strongest shade is ${percent(peak)}.`),
  ];
}

function card(sample, search, link) {
  const { question, answer, references, right, score, choices, labels, passages = [] } = sample;
  const badge = (text, isWrong) =>
    !!text && [html("span", { class: isWrong ? "label wrong" : "label" }, marked({ text }, search)), " "];
  const wanted = labels?.references.filter(Boolean) ?? [];
  const given = badge(labels?.answer, wanted.length && !wanted.includes(labels.answer));
  const line = (name, label, text) => html("p", {}, html("small", {}, `${name} `), label,
    text ? marked({ text, marks: [] }, search) : html("i", {}, "none"));
  return html("article", { class: right ? "" : "missed" },
    html("p", {}, html("b", {}, marked({ text: question }, search))),
    note(html("span", { class: "verdict" }, verdict(sample)), ` · ${data.metric} ${fixed(score)} · `,
      kinds(sample).map(text => [marked({ text }, search), " · "]),
      link({ search: idOf(sample) }, marked({ text: idOf(sample) }, search))),
    choices ? choiceTable(sample, search) : line("answer", given, answer),
    !!(choices && labels) && note("right ", badge(wanted[0]), "answered ", given),
    !choices?.some(choice => choice.right)
      && (references.length ? references : [""]).map((text, n) => line("reference", badge(labels?.references[n]), text)),
    passageList(passages, search));
}

function legend(samples) {
  const passages = samples.flatMap(sample => sample.passages ?? []);
  const has = kind => passages.some(one => one.marks?.some(([, , its]) => its === kind));
  const swatch = (share, text) => html("span", { class: "shade", style: `--share: ${share}` }, text);
  return note(
    has("answer") && ["The model's answer is ", html("span", { class: "answer" }, "outlined"), ". "],
    has("reference") && ["The reference, or a span that is much like it, is ", html("mark", { class: "reference" }, "underlined"), ". "],
    passages.some(one => one.shades.length) && ["Shading goes from ", swatch(.2, "unlikely"), " to ", swatch(1, "likeliest"),
      ": it is a word's probability of lying in the answer, scaled for each question."]);
}

// `show` is "", "missed", a cause, or a cell of the confusion matrix.
function isShown({ right, missed, labels }, show) {
  return ["", !right && "missed", missed, labels && confused(labels.references[0], labels.answer)].includes(show);
}

function answerList(cell, query, show, link) {
  const search = new Search(query), { samples, path, ensemble } = cell;
  const found = search.among(samples).filter(one => isShown(one, show));
  const isSample = samples.length < ensemble.questions - (ensemble.skipped ?? 0);
  return [
    note(`Showing ${found.length} of ${samples.length} questions.`, isSample
      && ` They are a random sample of the ${counted(ensemble.questions)} that the figures above count.`
      + ` ${path}/analysis/dev.jsonl has the answer and the score of each.`),
    legend(samples),
    found.map(sample => card(sample, search, link)),
  ];
}
