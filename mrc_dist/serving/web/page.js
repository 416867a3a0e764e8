const $ = id => document.getElementById(id);
const PATIENCE = 120_000;  // milliseconds
const urlOf = route => `${location.pathname.replace(/\/$/, "")}/${route}`;  // we may be under a prefix

// A browser may forbid storage, and the page then only forgets.
function remembered(storage, key, value) {
  try {
    return value === undefined ? window[storage].getItem(key) : window[storage].setItem(key, value);
  } catch {
    return null;
  }
}

const preferred = remembered("localStorage", "language") ?? navigator.language;
let language = preferred.startsWith("zh") ? "zh" : "en", say;
// The last question: its `result` or `error`, any `choices`, a later `fault`, and whether it `isSaved`.
let asked = null;
const isJudged = () => settings.feedback && !asked.isSaved;

function causeOf(error) {
  if (error.status === 401) return say.wrongToken;
  if (error.status) return say.refusal(error.status, error.message);
  return error.name === "TimeoutError" ? say.late : say.unreachable;
}

function resultNodes() {
  if (asked.error) return [notice("error", say.failed, causeOf(asked.error))];
  if (asked.choices) return [note(say.choosing), ...asked.choices.map(choice)];
  return asked.result ? shown(asked.result) : [note(say.reading)];
}

function feedbackNodes() {
  const choose = () => attempt(async one => { one.choices = await post("search", { question: one.question }); });
  const cancel = () => attempt(one => { one.choices = null; });
  return [
    asked.fault && notice("error", asked.isSaving ? say.unsaved : say.failed, causeOf(asked.fault)),
    asked.isSaved && note(say.saved),
    asked.result && isJudged() && actions(
      asked.choices ? button(say.cancel, cancel) : button(say.choose, choose), button(say.noneRight, () => save(null))),
  ];
}

function render() {
  say = TEXTS[language];
  document.documentElement.lang = language === "zh" ? "zh-Hans" : "en";
  document.title = $("title").textContent = settings.form ? say.titleOfPassage : say.title;
  $("language").textContent = say.other;
  for (const node of document.querySelectorAll("[data-text]")) node.textContent = say[node.dataset.text];
  $("result").replaceChildren(...(asked ? resultNodes() : []).filter(Boolean));
  $("feedback").replaceChildren(...(asked ? feedbackNodes() : []).filter(Boolean));
}

async function post(route, body) {
  // A header holds only ASCII, as every right token does.
  const token = $("token").value.trim().replace(/[^!-~]/g, "?");
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const signal = AbortSignal.timeout(PATIENCE);
  const response = await fetch(urlOf(route), { method: "POST", headers, body: JSON.stringify(body), signal });
  if (!response.ok) {
    if (response.status === 401) {
      $("token-field").hidden = false;
      $("token").select();
    }
    const { detail } = await response.json().catch(() => ({}));  // a proxy may answer in HTML
    throw Object.assign(new Error(detail ?? `HTTP ${response.status}`), { status: response.status });
  }
  $("token-field").hidden = true;
  remembered("sessionStorage", "token", token);
  return response.json();
}

// Does something with the present question, one thing at a time.
async function attempt(action) {
  const one = asked;
  if (one.isBusy) return;
  Object.assign(one, { isBusy: true, isSaving: false, fault: null });
  try {
    await action(one);
  } catch (error) {
    one.fault = error;
  }
  one.isBusy = false;
  render();
  if (one.fault) $("feedback").scrollIntoView();
}

const save = (answer, { file, start } = {}) => attempt(async one => {
  one.isSaving = true;
  await post("feedback", { question: one.question, answer, file, start });
  Object.assign(one, { isSaved: true, choices: null });
});

function markedIn(passages, { answer, start, end, document, candidate }) {
  const passage = passages[document ?? candidate ?? 0];
  if (start != null && cut(passage, start, end) === answer) return [cut(passage, 0, start), answer, cut(passage, end)];
  const at = passage.indexOf(answer);
  return at < 0 ? [passage, "", ""] : [passage.slice(0, at), answer, passage.slice(at + answer.length)];
}

async function askAboutPassage(question) {
  const [[field, empty]] = Object.entries(settings.form), text = $("passage").value.trim();
  const passages = Array.isArray(empty) ? text.split(/\n\s*\n/) : [text];
  const record = { question, [field]: Array.isArray(empty) ? passages : text };
  const [line] = await post("predict", { questions: [record], top: 3 });
  const chances = line.answers.map(one => one.confidence ?? one.probability);
  const answers = line.answers.filter((_, n) => !n || chances[n] >= Math.max(settings.plausible, chances[0] / 2));
  return { reason: line.reason, answers: answers.map(one => ({ ...one, marked: markedIn(passages, one) })) };
}

document.forms[0].addEventListener("submit", async event => {
  event.preventDefault();
  const question = $("question").value.trim();
  if (!question) return;
  const one = asked = { question };
  render();
  try {
    one.result = await (settings.form ? askAboutPassage(question) : post("ask", { question, mark: true }));
    render();
  } catch (error) {
    Object.assign(one, { error, result: null });
    render();
  }
});
$("language").addEventListener("click", () => {
  language = language === "zh" ? "en" : "zh";
  remembered("localStorage", "language", language);
  render();
});
$("token").value = remembered("sessionStorage", "token") ?? "";
for (const [id, needed] of [["token", settings.token && !$("token").value], ["passage", settings.form]]) {
  $(`${id}-field`).hidden = !needed;
  $(id).required = Boolean(needed);
}
render();
document.querySelector("#token:required, #passage:required, #question").focus();
