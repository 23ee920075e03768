// The labelling page. The token stays in the address's fragment, which browsers send to no server.
import { ask as askBoxes } from "./label-boxes.js";
import { ask as askClasses } from "./label-classes.js";
import { drafts, unsent } from "./label-drafts.js";

const MAX_SHOWN = 50;
const MAX_ACTIONS = 100;
const RETRY_MILLISECONDS = 3000;
const GLANCE_MILLISECONDS = 250;
const DOUBLE_CLICK_MILLISECONDS = 500;
const $ = (id) => document.getElementById(id);
const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

// For each kind of question, the script that draws it and takes its answer. It gets the task and `desk`.
const QUESTIONS = { image: askClasses, points: askClasses, boxes: askBoxes };

let work = null; // the task on show, with its image and actions, and its stored labels if the labeller has gone back to it
let question = null; // what its script does with a class, a key, and the two buttons
let tagged = null;
let marked = null;
let choices = [];
let selected = -1;
let recent = [];
let isBusy = false;
let advancing = null;
let retry = 0;
let [shownAt, answeredAt] = [-Infinity, -Infinity];
const done = new Set();

async function ask(path, options) {
  const response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${location.hash.slice(1)}` } });
  if (response.ok) return response;
  const isRefusal = [401, 404, 409, 413, 422].includes(response.status);
  throw Object.assign(new Error((await response.json()).detail), { status: response.status, isRefusal });
}

function say(text) {
  $("status").textContent = text;
  [$("message").hidden, $("desk").hidden] = [!text, Boolean(text)];
}

function count() {
  $("count").textContent = `${done.size - done.has(work?.id)} done`;
}

// An answer is kept, through reloads too, until the collector has taken or refused it.
async function sendAnswers() {
  for (const { id, ...answer } of unsent.all()) {
    try {
      await ask(`tasks/${id}`, { method: "PUT", body: JSON.stringify(answer) });
      done.add(id);
    } catch (error) {
      if (!error.isRefusal || error.status === 401) throw error;
      $("notice").textContent = `Your last answer was not taken. ${error.message}`;
    }
    unsent.drop(id);
    count();
  }
}

async function withImage(task) {
  const file = await (await ask(`tasks/${task.id}/image`)).blob();
  return { ...task, image: await createImageBitmap(file).catch(() => null) };
}

// Sends what has been answered, and shows the next task.
const advance = () => (advancing = showNext());

async function showNext() {
  work?.listening.abort();
  work = null;
  $("desk").ariaBusy = isBusy = true;
  try {
    await sendAnswers();
    const { labeller, job, task } = await (await ask("tasks", { method: "POST" })).json();
    $("who").textContent = `${labeller} · ${job === "audit" ? "blind audit" : "labelling for training"}`;
    if (task) return begin(await withImage(task));
    say("No frames are waiting for you. New ones will appear here.");
  } catch (error) {
    say(error.isRefusal ? error.message : "The collector does not answer. Your answers are kept. Trying again.");
    if (error.status === 401) return;
  } finally {
    isBusy = false;
  }
  retry = setTimeout(advance, RETRY_MILLISECONDS);
}

// Goes back by one answered task.
async function reopen() {
  await advancing; // a slip is noticed while its answer is still on its way
  if (isBusy || unsent.all().length) return;
  clearTimeout(retry);
  $("desk").ariaBusy = isBusy = true;
  $("notice").textContent = "";
  try {
    begin(await withImage(await (await ask(`tasks/${work?.labels ? work.id : "next"}/previous`)).json()));
    count();
  } catch (error) {
    $("notice").textContent = error.isRefusal ? error.message : "The collector does not answer.";
    if (!work) retry = setTimeout(advance, RETRY_MILLISECONDS);
  }
  $("desk").ariaBusy = isBusy = false;
}

function begin(task) {
  work?.listening.abort();
  const { labels: draft, actions = [] } = drafts.get(task.id) ?? {};
  const shown = performance.now() - 1000 * (actions.at(-1)?.seconds ?? 0);
  work = { ...task, draft, actions, shown, names: task.classes.map(plain), listening: new AbortController() };
  work.damaged = !task.image;
  work.image ??= new OffscreenCanvas(1, 1).getContext("2d").canvas;
  // Digits pick a class only where they cannot be the start of a name.
  work.hotkeys = task.classes.length <= 10 && !work.names.some((name) => /^\d/.test(name));
  Object.assign($("desk"), { ariaBusy: false, className: work.question });
  $("panel").classList.toggle("many", task.classes.length > 10);
  say("");
  desk.showsNew();
  question = QUESTIONS[work.question](work, { ...desk, signal: work.listening.signal });
}

const desk = {
  title(text) {
    $("question").textContent = work.damaged ? "The image is damaged: press ?" : text;
  },
  // Lists the classes, with one selected, and one tagged as the model's.
  offer(selection, prelabel = null) {
    [marked, tagged, $("search").value] = [selection, prelabel, ""];
    filter();
  },
  record(action, point, label = null) {
    work.actions.push({ action, point, label, seconds: Math.round(performance.now() - work.shown) / 1000 });
  },
  showsNew() {
    shownAt = performance.now();
  },
  // Whether an answer may be given now. One that comes sooner is the rest of a double click, or was meant for the last picture.
  takesAnswer() {
    const now = performance.now();
    if (isBusy || now < shownAt + GLANCE_MILLISECONDS || now < answeredAt + DOUBLE_CLICK_MILLISECONDS) return false;
    answeredAt = now;
    $("notice").textContent = "";
    return true;
  },
  keep(labels) {
    drafts.put({ id: work.id, labels, actions: work.actions.slice(-MAX_ACTIONS) });
  },
  send(labels) {
    unsent.put({ id: work.id, labels, actions: work.actions.slice(-MAX_ACTIONS), replaces: Boolean(work.labels) });
    drafts.drop(work.id);
    advance();
  },
  reopen,
};

function filter() {
  const query = plain($("search").value);
  const rank = (index) => {
    const name = work.names[index];
    if (query) return [name === query, name.startsWith(query), name.includes(` ${query}`), true].indexOf(true);
    if (work.names.length <= 20) return 0;
    return index === marked ? -2 * MAX_SHOWN : -1 - recent.indexOf(name);
  };
  const found = [...work.names.keys()].filter((index) => query.split(" ").every((word) => work.names[index].includes(word)));
  choices = found.sort((a, b) => rank(a) - rank(b)).slice(0, MAX_SHOWN);
  $("choices").replaceChildren(...choices.map(option));
  if (found.length !== choices.length || !found.length) {
    const text = found.length ? `Type to find the other ${found.length - choices.length}` : "No class has that in its name";
    $("choices").append(Object.assign(document.createElement("small"), { textContent: text }));
  }
  select(query ? 0 : choices.indexOf(marked));
}

function option(index) {
  const item = Object.assign(document.createElement("li"), { role: "option", onclick: () => work && choose(index) });
  const part = (tag, textContent, className = "") => item.append(Object.assign(document.createElement(tag), { textContent, className }));
  if (work.hotkeys) part("kbd", (index + 1) % 10);
  part("bdi", work.classes[index]);
  if (index === tagged) part("span", "model", "tag");
  return item;
}

function select(place) {
  selected = Math.min(place, choices.length - 1);
  $("choices").querySelectorAll("li").forEach((item, index) => (item.ariaSelected = index === selected));
  $("choices").children[Math.max(selected, 0)].scrollIntoView({ block: "nearest" });
}

function choose(label) {
  recent = [...recent.filter((name) => name !== work.names[label]), work.names[label]].slice(-10);
  question.choose(label);
}

document.addEventListener("keydown", (event) => {
  const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z";
  const pressesButton = event.target.matches("button") && ["Enter", " "].includes(event.key);
  if (((event.ctrlKey !== event.altKey || event.metaKey) && !isUndo) || event.isComposing || pressesButton) return;
  if (!work && ["ArrowLeft", "PageUp"].includes(event.key) && !event.repeat) reopen();
  if (!work) return event.key.length === 1 && event.preventDefault();
  const { repeat, shiftKey } = event;
  const key = isUndo ? "Undo" : event.key;
  const empty = !$("search").value;
  const hotkey = work.hotkeys && empty && /^\d$/.test(key) ? (Number(key) + 9) % 10 : Infinity;
  if (empty && question.key({ key, repeat, shiftKey })) void 0;
  else if (key === "ArrowDown" || key === "ArrowUp") select(Math.max(0, selected + (key === "ArrowDown" ? 1 : -1)));
  else if (repeat && empty) void 0; // a held key must not answer frame after frame
  else if (key === "Enter") selected >= 0 && choose(choices[selected]);
  else if (hotkey < work.classes.length) choose(hotkey);
  else if (key === "?" && empty) question.skip();
  else if (key === "Escape") desk.offer(marked, tagged);
  else return key.length === 1 && $("search").focus();
  event.preventDefault();
});
$("search").addEventListener("input", () => work && filter());
$("skip").addEventListener("click", () => work && question.skip());
$("back").addEventListener("click", () => work && question.back());
$("reopen").addEventListener("click", reopen);
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur()); // or it would take Enter
addEventListener("hashchange", () => location.reload());
advance();
