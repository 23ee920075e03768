// The labelling page. The token stays in the address's fragment, which browsers send to no server.
import { ask as askBoxes } from "./label-boxes.js";
import { ask as askClasses } from "./label-classes.js";

const MAX_SHOWN = 50;
const MAX_ACTIONS = 100;
const RETRY_MILLISECONDS = 3000;
const $ = (id) => document.getElementById(id);
const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

// For each kind of question, the script that draws it and takes its answer. It gets the task and `desk`.
const QUESTIONS = { image: askClasses, points: askClasses, boxes: askBoxes };

let work = null; // the task on show, with its image and actions, and its labels once it has been answered
let question = null; // what its script does with a class, a key, and the two buttons
let tagged = null;
let marked = null;
let previous = null;
let choices = [];
let selected = -1;
let recent = [];
let done = 0;

async function ask(path, options) {
  const response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${location.hash.slice(1)}` } });
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).detail), { status: response.status });
}

function say(text) {
  Object.assign($("message"), { textContent: text, hidden: !text });
  $("desk").hidden = Boolean(text);
}

// Sends the finished task, if any, and shows the next. An answer is kept until the collector has it.
async function advance(finished) {
  work?.listening.abort();
  work = null;
  $("desk").ariaBusy = true;
  try {
    if (finished) {
      const body = JSON.stringify({ labels: finished.labels, actions: finished.actions.slice(-MAX_ACTIONS) });
      await ask(`tasks/${finished.id}`, { method: "PUT", body });
      $("count").textContent = `${++done} done`;
      [previous, finished] = [finished, null];
    }
    const { labeller, job, task } = await (await ask("tasks", { method: "POST" })).json();
    $("who").textContent = `${labeller} · ${job === "audit" ? "blind audit" : "labelling for training"}`;
    if (task) {
      const file = await (await ask(`tasks/${task.id}/image`)).blob();
      return begin({ ...task, image: await createImageBitmap(file).catch(() => null) });
    }
    say("No frames are waiting for you. New ones will appear here.");
  } catch (error) {
    if (error.status === 401) return say(error.message);
    if (error.status === 404) finished = null;
    say("The collector does not answer. Trying again.");
  }
  setTimeout(advance, RETRY_MILLISECONDS, finished);
}

function begin(task) {
  work?.listening.abort();
  work = { ...task, actions: [], shown: performance.now(), names: task.classes.map(plain), listening: new AbortController() };
  work.damaged ??= !task.image;
  work.image ??= new OffscreenCanvas(1, 1).getContext("2d").canvas;
  // Digits pick a class only where they cannot be the start of a name.
  work.hotkeys = task.classes.length <= 10 && !work.names.some((name) => /^\d/.test(name));
  Object.assign($("desk"), { ariaBusy: false, className: work.question });
  say("");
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
  send: (labels) => advance(Object.assign(work, { labels })),
  reopen() {
    if (!previous) return;
    begin(previous);
    previous = null;
    $("count").textContent = `${--done} done`;
  },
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
$("panel").addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur()); // or it would take Enter
addEventListener("hashchange", () => location.reload());
advance();
