// Puts the page together. The address alone says what is shown: #cell=...&search=...&show=...

// Without autocomplete, the browser restores no control by itself after Back.
const control = (tag, name, attributes) => html(tag, { "aria-label": name, autocomplete: "off", ...attributes });
const controls = {
  cell: control("select", "Cell"),
  search: control("input", "Search", { type: "search", placeholder: "Search for words, kinds or an id" }),
  show: control("select", "Show"),
};
const option = (value, text) => html("option", { value }, text);
const cellFigures = html("div", {}), answers = html("div", { id: "answers" });
const questions = panel("Dev answers", controls.search, controls.show,
  note(`A question counts as missed when ${data.missed}.`), answers);
let drawn;

function addressWith(name, value) {
  const state = new URLSearchParams(location.hash.slice(1));
  value ? state.set(name, value) : state.delete(name);
  return `#${state}`;
}

// Typing replaces the entry in the history, and any other change adds one.
function change(name, value) {
  history[name === "search" ? "replaceState" : "pushState"](null, "", addressWith(name, value));
  draw();
}

// It keeps the cell, and nothing else of the present view.
function link(state, content, name) {
  const href = `#${new URLSearchParams({ cell: drawn.path, ...state })}`;
  const node = html("a", { href, ...name && { "aria-label": name } }, content);
  node.onclick = () => { if (location.hash === href) questions.scrollIntoView(); };  // no hashchange follows
  return node;
}

// An address that asks for some questions leads to them.
function arrive() {
  draw();
  if (controls.search.value || controls.show.value) questions.scrollIntoView();
}

function draw() {
  const state = new URLSearchParams(location.hash.slice(1));
  const cell = data.cells.find(one => one.path === state.get("cell")) ?? data.cells[0];
  const search = state.get("search") ?? "", show = state.get("show") ?? "";
  if (cell !== drawn) fill(cellFigures, {}, figures(drawn = cell, link));
  controls.cell.value = cell.path;
  controls.show.value = show;
  if (controls.show.value !== show) controls.show.value = "";  // no cell has that cause
  if (controls.search.value !== search) controls.search.value = search;
  fill(answers, {}, answerList(cell, search, controls.show.value, link));
}

const classes = [...new Set(data.cells.flatMap(linkedClasses))];
fill(controls.cell, {}, data.cells.map(cell => option(cell.path, cell.name)));
fill(controls.show, {}, [
  option("", "all questions"), option("missed", "only missed"),
  [...new Set(data.cells.flatMap(cell => Object.keys(cell.misses)))].map(cause => option(cause, `missed: ${cause}`)),
  classes.map(right => classes.map(answered => confused(right, answered)).map(pair => option(pair, pair))),
]);
document.title = `${data.title} · mrc-dist`;
document.body.append(html("main", {},
  html("h1", {}, data.title, " ", html("small", {}, data.task)), overview(),
  data.cells.length > 1 && panel("Cell", controls.cell), data.cells.length > 0 && [cellFigures, questions]));
if (data.cells.length) {
  for (const [name, one] of Object.entries(controls))
    one.addEventListener(name === "search" ? "input" : "change", () => change(name, one.value));
  addEventListener("hashchange", arrive);
  arrive();
}
