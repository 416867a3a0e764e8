// The tables and charts of the experiment, and of one cell.

function fewShot() {
  const series = new Map();
  for (const cell of data.cells.filter(cell => cell.shots && cell.leads).sort((a, b) => a.shots - b.shots))
    series.set(cell.series, [...series.get(cell.series) ?? [], [cell.shots, cell.mean, cell.std]]);
  // One chart for each value of the first axis, where one would be crowded.
  const charts = new Map();
  for (const [name, points] of series) {
    const key = series.size > COLOURS ? name.split(",")[0] : "";
    charts.set(key, [...charts.get(key) ?? [], { name, points }]);
  }
  return html("div", { class: "panels" }, [...charts].map(([key, some]) =>
    chartPanel(`${data.metric} by examples, mean ± std ${key}`, some, "examples", { logarithmic: true })));
}

function overview() {
  return [
    data.tables.map(({ title, grid }) => title ? panel(title, table(...grid)) : table(...grid)),
    data.cells.some(cell => cell.runs.length > 1) && note(
      "Before ± stands the mean over seeds, and after it their standard deviation. " +
      "The ensemble averages the seeds' answer probabilities."),
    data.notes.map(text => note(text)),
    fewShot(),
  ];
}

function members({ intervals, ensemble, runs }) {
  const row = (name, score, interval) => [name, fixed(score), interval.map(fixed).join(" – ")];
  const rows = runs.map((run, n) => row(`seed ${run.seed}`, run.score, intervals.members[n]));
  if (runs.length > 1) rows.push(row("ensemble", ensemble[data.metric], intervals.ensemble));
  return panel(runs.length > 1 ? "Members and ensemble on dev" : "The score on dev",
    table(["", data.metric, "95% interval"], rows),
    note(`The interval shows how far the score could move with another ${counted(ensemble.questions)} ` +
      "questions of the same kind. It comes from a bootstrap."));
}

function byKind([kind, groups]) {
  const rows = Object.entries(groups).map(([name, found]) => [name, counted(found.questions), fixed(found[data.metric])]);
  return panel(`By ${kind} of question`, table([kind, "questions", data.metric], rows));
}

// The names of the matrix's classes. Its counts lead nowhere if no question has labels.
const linkedClasses = ({ ensemble, samples }) => samples.some(one => one.labels) ? Object.keys(ensemble.classes ?? {}) : [];

function confusion(cell, link) {
  const { classes, confusion } = cell.ensemble, names = Object.keys(classes), leads = linkedClasses(cell).length > 0;
  const entry = (count, show) => count && leads ? link({ show }, counted(count), `${show}: ${count}`) : counted(count);
  const rows = names.map((right, n) => [right, ...names.map((answered, k) => entry(confusion[n][k], confused(right, answered)))]);
  return panel("Confusion matrix",
    table(["right ↓ answered →", ...names], rows),
    note("Each row is the right class, and each column is the class that was answered.",
      leads && " Click a count to list its questions."));
}

function causes(misses, link) {
  const rows = Object.entries(misses).map(([cause, count]) =>
    [[link({ show: cause }, cause), html("small", {}, data.causes[cause])], counted(count)]);
  return panel("Why answers were missed", table(["cause", "questions"], rows));
}

function pointsLost(lost) {
  const rows = Object.entries(lost).map(([cause, points]) => [[cause, html("small", {}, data.causes[cause])], fixed(points)]);
  return panel("Where the score goes", table(["cause", "points"], rows),
    note(`Together they are what ${data.metric} lacks of 100, on all dev questions.`));
}

function confidence(fitted) {
  if (!fitted) return note(`These answers carry no confidence, which takes ${data.fewest} dev questions. mrc calibrate fits one.`);
  const title = "Precision against coverage";
  return html("div", { class: "panels wide" },
    fitted.series[0].points.length
      ? chartPanel(title, fitted.series, "% of questions answered") : panel(title, note("No answer was given.")),
    panel("What --precision gives", table(...fitted.table, 0), fitted.notes.map(text => note(text))));
}

// `link` makes a link to the questions that a search or a filter finds.
function figures(cell, link) {
  const { ensemble, runs } = cell;
  const curves = key => runs.map(run => ({ name: `seed ${run.seed}`, points: run[key] }));
  return [
    html("div", { class: "panels" },
      members(cell),
      chartPanel("Training loss", curves("loss"), "step", { leastRange: .1 }),
      runs[0].dev.length > 1 && chartPanel(`Dev ${data.metric}`, curves("dev"), "step"),
      runs.length > 1 && chartPanel("The ensemble as members are added",
        [{ points: cell.growth.map((score, n) => [n + 1, score]) }], "members"),
      Object.keys(cell.lost ?? {}).length > 0 && pointsLost(cell.lost),
      Object.keys(cell.misses).length > 0 && causes(cell.misses, link),
      ensemble.classes && confusion(cell, link),
      Object.entries(ensemble.by ?? {}).map(byKind)),
    confidence(cell.confidence),
  ];
}
