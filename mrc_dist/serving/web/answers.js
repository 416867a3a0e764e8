// Makes the nodes of a result. What a person opens or picks is kept on its objects.
const MOST_LISTED = 50, SURE = 0.5;

// Children that are strings become text nodes: nothing of a document is ever read as markup.
function html(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(2).filter(Boolean));
  return node;
}
const note = (...parts) => html("p", { className: "note" }, ...parts);
const notice = (kind, title, text) =>
  html("div", { className: `notice ${kind}` }, html("h2", {}, title), text && note(text));
const folded = (title, lines) => lines.length > 0 && html("details", {}, html("summary", {}, title),
  html("ul", {}, lines.slice(0, MOST_LISTED).map(line => html("li", {}, line))));
const button = (text, onclick) => html("button", { type: "button", onclick }, text);
const actions = (...buttons) => buttons.some(Boolean) && html("div", { className: "actions" }, buttons);
const quote = ([before, span, after]) => html("blockquote", {}, before, span && html("mark", {}, span), after);
// Places count code points, whereas a string's own indexes count UTF-16 units.
const cut = (text, start, end) => [...text].slice(start, end).join("");

function sourceOf({ file, name, link, page, sheet, row, heading }) {
  const place = [name, page && say[/\.pptx$/i.test(file) ? "slide" : "page"](page), sheet, row && say.row(row), heading];
  const text = place.filter(Boolean).join(" · ");
  const href = `${urlOf(link)}${page ? `#page=${page}` : ""}`;
  return link ? html("a", { href, title: file, target: "_blank", rel: "noreferrer" }, text) : text;
}

// The text of an answer or a passage, or once it is opened, that of its neighbours too.
function withAround(one, closed, own) {
  const isOwn = passage => passage.start <= one.start && one.start < passage.end;
  return one.around?.map(passage => quote(isOwn(passage) ? own : [passage.text])) ?? quote(closed);
}

const aroundButton = one => one.file && button(one.around ? say.less : say.around, () => attempt(async () => {
  one.around = one.around ? null : await post("around", { file: one.file, start: one.start });
}));

function card(answer) {
  const kind = "confidence" in answer ? "confidence" : "probability", isDoubtful = answer[kind] < SURE;
  const percent = Math.round(100 * answer[kind]), bar = html("span", { className: "bar" });
  bar.style.setProperty("--share", `${percent}%`);
  const [before, span, after] = answer.evidence?.marked ?? answer.marked, others = answer.sources?.slice(1) ?? [];
  const isWhole = span && !before && !after;
  return html("article", { className: isDoubtful ? "doubtful" : "" },
    !isWhole && html("h2", {}, answer.answer),
    withAround(answer, isWhole ? [span] : [before, span, after], answer.marked),
    note(bar, `${say[kind]} ${percent || "<1"}%`, isDoubtful && ` · ${say.doubtful}`),
    answer.file && html("p", { className: "note source" }, sourceOf(answer)),
    folded(say.also(others.length), others.map(sourceOf)),
    actions(aroundButton(answer), isJudged() && button(say.right, () => save(answer.answer, answer))));
}

const nearCard = passage => html("section", { className: "notice" },
  withAround(passage, [passage.text], [passage.text]),
  html("p", { className: "note source" }, sourceOf(passage)), actions(aroundButton(passage)));

function shown({ answers, reason, nearest = [], caveat, files, unread = {} }) {
  const causes = Object.entries(unread).map(([file, cause]) => `${file}: ${say.whyUnread(cause)}`);
  return [
    ...answers.map(card),
    !answers.length && notice("none", say.none, reason && say.reason(reason)),
    nearest.length && note(say.nearest),
    ...nearest.map(nearCard),
    answers.length && !settings.fitted && !("confidence" in answers[0]) && note(say.uncalibrated),
    caveat && note(say.caveat(caveat)),
    files && note(say.files(files)),
    folded(say.unread(causes.length), causes),
  ];
}

// A passage in which sentences are picked. An answer is one stretch, so those between count too.
function choice(passage, number) {
  const { text, sentences, picked } = passage;
  const pick = n => {
    const isPicked = picked && picked[0] <= n && n <= picked[1];
    passage.picked = isPicked ? null : [Math.min(n, picked?.[0] ?? n), Math.max(n, picked?.[1] ?? n)];
    render();
    $(`sentence-${number}-${n}`).focus();
  };
  const nodes = sentences.map(([start, end], n) => [
    cut(text, sentences[n - 1]?.[1] ?? 0, start),
    html("span", {
      id: `sentence-${number}-${n}`, role: "checkbox", tabIndex: 0, onclick: () => pick(n),
      ariaChecked: String(Boolean(picked) && picked[0] <= n && n <= picked[1]),
      onkeydown: event => event.key === " " && (event.preventDefault(), pick(n)),
    }, cut(text, start, end)),
  ]);
  const [first, last] = picked ?? [0, sentences.length - 1];
  return sentences.length > 0 && html("section", { className: "notice" }, html("blockquote", {}, nodes),
    html("p", { className: "note source" }, sourceOf(passage)),
    actions(button(picked ? say.save : say.whole, () => save(cut(text, sentences[first][0], sentences[last][1]), passage))));
}
