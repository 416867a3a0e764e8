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
    panel(`${data.metric} by examples, mean ± std ${key}`, chart(some, "examples", { warp: Math.log }))));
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

function confusion({ classes, confusion }) {
  const names = Object.keys(classes);
  return panel("Confusion matrix",
    table(["right ↓ answered →", ...names], confusion.map((row, n) => [names[n], ...row.map(counted)])),
    note("Each row is the right class, and each column is the class that was answered."));
}

// `link` makes a cause into a control that lists its questions.
function causes(misses, link) {
  const rows = Object.entries(misses).map(([cause, count]) =>
    [[link(cause), html("small", {}, data.causes[cause])], counted(count)]);
  return panel("Why answers were missed", table(["cause", "questions"], rows));
}

function pointsLost(lost) {
  const rows = Object.entries(lost).map(([cause, points]) => [[cause, html("small", {}, data.causes[cause])], fixed(points)]);
  return panel("Where the score goes", table(["cause", "points"], rows),
    note(`Together they are what ${data.metric} lacks of 100, on all dev questions.`));
}

function confidence(fitted) {
  if (!fitted) return note(`These answers carry no confidence, which takes ${data.fewest} dev questions. mrc calibrate fits one.`);
  return html("div", { class: "panels wide" },
    panel("Precision against coverage", fitted.series[0].points.length
      ? chart(fitted.series, "% of questions answered") : note("No answer was given.")),
    panel("What --precision gives", table(...fitted.table, 0), fitted.notes.map(text => note(text))));
}

function figures(cell, link) {
  const { ensemble, runs } = cell;
  const curves = key => runs.map(run => ({ name: `seed ${run.seed}`, points: run[key] }));
  return [
    html("div", { class: "panels" },
      members(cell),
      panel("Training loss", chart(curves("loss"), "step", { leastRange: .1 })),
      runs[0].dev.length > 1 && panel(`Dev ${data.metric}`, chart(curves("dev"), "step")),
      runs.length > 1 && panel("The ensemble as members are added",
        chart([{ points: cell.growth.map((score, n) => [n + 1, score]) }], "members")),
      Object.keys(cell.lost ?? {}).length > 0 && pointsLost(cell.lost),
      Object.keys(cell.misses).length > 0 && causes(cell.misses, link),
      ensemble.classes && confusion(ensemble),
      Object.entries(ensemble.by ?? {}).map(byKind)),
    confidence(cell.confidence),
  ];
}
