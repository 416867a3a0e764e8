// A cell's sample of dev questions: the search, and a card for each question.

// A question is found if it holds every word, in any letter case.
class Search {
  constructor(query) {
    const words = query.split(/\s+/).filter(Boolean).sort((a, b) => b.length - a.length);
    const sources = words.map(word => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
    this.words = sources.map(source => new RegExp(source, "iu"));
    this.any = new RegExp(sources.join("|") || "(?!)", "giu");
  }

  matchesIn(text) {
    return [...text.matchAll(this.any)].map(match => [match.index, match.index + match[0].length]);
  }

  // Those with the most words in the question come first, then in the answers and kinds.
  among(samples) {
    const hits = texts => this.words.filter(word => texts.some(text => word.test(text))).length;
    return samples.map(sample => {
      const { question, answer, references, passages = [], choices = [] } = sample;
      const heading = [question, answer, ...references, verdict(sample), ...kinds(sample), `${sample.id}`];
      const all = [...heading, ...[...passages, ...choices].map(one => one.text)];
      return { sample, question: hits([question]), heading: hits(heading), all: hits(all) };
    }).filter(one => one.all === this.words.length)
      .sort((a, b) => b.question - a.question || b.heading - a.heading)
      .map(one => one.sample);
  }
}

const verdict = sample => sample.right ? "right" : "missed";
const kinds = ({ missed, groups }) => [missed, ...Object.values(groups)].filter(Boolean);

function choiceTable({ choices, choices_in_all: all }, search) {
  const rows = choices.map(({ rank, probability, right, text }) => [
    rank, percent(probability),
    [html(right ? "mark" : "span", { class: right ? "reference" : "" }, marked({ text, marks: [] }, search)),
      right && html("small", {}, " ✓ right")],
  ]);
  return html("div", { class: "choices" },
    table(["rank", "probability", all === undefined ? "option" : `candidate, of ${counted(all)}`], rows, 0));
}

// The passages with a mark, a match or the darkest shade are open, and the others are one click away.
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
    peak > 0 && note(`The darkest shade is ${percent(peak)}.`),
  ];
}

function card(sample, search) {
  const { question, answer, references, right, score, choices, passages = [] } = sample;
  const line = (name, text) =>
    html("p", {}, html("small", {}, `${name} `), text ? marked({ text, marks: [] }, search) : html("i", {}, "none"));
  return html("article", { class: right ? "" : "missed" },
    html("p", {}, html("b", {}, marked({ text: question }, search))),
    note(html("span", { class: "verdict" }, verdict(sample)), ` · ${data.metric} ${fixed(score)} · `,
      marked({ text: [...kinds(sample), `id ${sample.id}`].join(" · ") }, search)),
    choices ? choiceTable(sample, search) : line("answer", answer),
    !choices?.some(choice => choice.right)
      && (references.length ? references : [""]).map(text => line("reference", text)),
    passageList(passages, search));
}

function legend(samples) {
  const passages = samples.flatMap(sample => sample.passages ?? []);
  const has = kind => passages.some(one => one.marks?.some(([, , its]) => its === kind));
  return note(
    has("answer") && ["The model's answer is ", html("span", { class: "answer" }, "outlined"), ". "],
    has("reference") && ["The reference, or the span nearest to it, is ", html("mark", { class: "reference" }, "underlined"), ". "],
    passages.some(one => one.shades.length) && [html("span", { class: "shade", style: "--share: 1" }, "Shading"),
      " is a word's probability of lying in the answer, scaled for each question."]);
}

// `show` is "", "missed", or a cause.
function answerList(cell, query, show) {
  const search = new Search(query), { samples, path, ensemble } = cell;
  const found = search.among(samples.filter(one => !show || (show === "missed" ? !one.right : one.missed === show)));
  const isSample = samples.length < ensemble.questions - (ensemble.skipped ?? 0);
  return [
    note(`Showing ${found.length} of ${samples.length} questions.`, isSample
      && ` They are a random sample of the ${counted(ensemble.questions)} that the figures above count.`
      + ` ${path}/analysis/dev.jsonl has the answer and the score of each.`),
    legend(samples),
    found.map(sample => card(sample, search)),
  ];
}
