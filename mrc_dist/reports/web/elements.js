// Builds elements. A string always becomes a text node: nothing of the data is read as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.replaceChildren(...children.flat(Infinity).filter(child => child !== false && child != null));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const panel = (title, ...content) => html("section", {}, html("h2", {}, title), content);
const note = (...text) => html("p", { class: "note" }, text);

// The first `left` columns are aligned left.
function table(headers, rows, left = 1) {
  const row = tag => cells =>
    html("tr", {}, cells.map((cell, n) => html(tag, { class: n < left ? "left" : "" }, cell)));
  return html("div", { class: "scroll" }, html("table", {}, row("th")(headers), rows.map(row("td"))));
}

const fixed = number => number.toFixed(2);
const counted = number => number.toLocaleString("en");
const percent = share => `${+(100 * share).toPrecision(share < .1 ? 2 : 3)}%`;
