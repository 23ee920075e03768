// The labelling page. The token stays in the address's fragment, which browsers send to no server.
const MAX_SHOWN = 50;
const MAX_ACTIONS = 150;
const RETRY_MILLISECONDS = 3000;
const $ = (id) => document.getElementById(id);
const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

// For each kind of question: how many answers a frame needs, and what the next one asks and where it points.
const QUESTIONS = {
  image: { answers: () => 1, words: () => "What does it show?", point: () => null },
  points: {
    answers: ({ points }) => points.length,
    words: ({ points, labels }) => `What is at point ${labels.length + 1} of ${points.length}?`,
    point: ({ points, labels }) => points[labels.length],
  },
};

let work = null; // the task on show, with its image, labels and actions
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
      return begin({ ...task, image: await createImageBitmap(file).catch(() => null), labels: [] });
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
  work = { ...task, actions: [], shown: performance.now(), names: task.classes.map(plain) };
  // Digits pick a class only where they cannot be the start of a name.
  work.hotkeys = task.classes.length <= 10 && !work.names.some((name) => /^\d/.test(name));
  $("desk").ariaBusy = false;
  say("");
  show();
}

const prelabel = () => work.prelabels?.[work.labels.length] ?? null;

function show() {
  const question = QUESTIONS[work.question];
  const point = question.point(work);
  $("question").textContent = work.image ? question.words(work) : "The image is damaged: press ?";
  $("lens").hidden = !point;
  draw(work.image ?? new OffscreenCanvas(1, 1), point);
  $("search").value = "";
  $("search").focus();
  filter();
}

function draw(image, point) {
  const zoom = 1400 / Math.max(image.width, image.height);
  const [width, height] = [image.width * zoom, image.height * zoom].map(Math.ceil);
  const picture = Object.assign($("picture"), { width, height }).getContext("2d");
  picture.drawImage(image, 0, 0, width, height);
  if (!point) return;
  const [x, y, lens] = [point[0] * width, point[1] * height, $("lens").getContext("2d")];
  mark(picture, x, y);
  lens.reset();
  lens.drawImage(image, 280 - 3 * x, 160 - 3 * y, 3 * width, 3 * height);
  mark(lens, 280, 160);
}

// A cross that leaves the point itself uncovered, and shows on any colour.
function mark(context, x, y) {
  const cross = new Path2D(`M${x - 34} ${y} h26 m16 0 h26 M${x} ${y - 34} v26 m0 16 v26`);
  for (const [strokeStyle, lineWidth] of [["#000", 8], ["#ffe600", 4]]) {
    Object.assign(context, { strokeStyle, lineWidth, lineCap: "round" }).stroke(cross);
  }
}

function filter() {
  const query = plain($("search").value);
  const rank = (index) => {
    const name = work.names[index];
    if (query) return [name === query, name.startsWith(query), name.includes(` ${query}`), true].indexOf(true);
    if (work.names.length <= 20) return 0;
    return index === prelabel() ? -2 * MAX_SHOWN : -1 - recent.indexOf(name);
  };
  const found = [...work.names.keys()].filter((index) => query.split(" ").every((word) => work.names[index].includes(word)));
  choices = found.sort((a, b) => rank(a) - rank(b)).slice(0, MAX_SHOWN);
  $("choices").replaceChildren(...choices.map(option));
  if (found.length !== choices.length || !found.length) {
    const text = found.length ? `Type to find the other ${found.length - choices.length}` : "No class has that in its name";
    $("choices").append(Object.assign(document.createElement("small"), { textContent: text }));
  }
  select(query ? 0 : choices.indexOf(prelabel()));
}

function option(index) {
  const item = Object.assign(document.createElement("li"), { role: "option", onclick: () => work && choose(index) });
  const part = (tag, textContent, className = "") => item.append(Object.assign(document.createElement(tag), { textContent, className }));
  if (work.hotkeys) part("kbd", (index + 1) % 10);
  part("bdi", work.classes[index]);
  if (index === prelabel()) part("span", "model", "tag");
  return item;
}

function select(place) {
  selected = Math.min(place, choices.length - 1);
  $("choices").querySelectorAll("li").forEach((item, index) => (item.ariaSelected = index === selected));
  $("choices").children[Math.max(selected, 0)].scrollIntoView({ block: "nearest" });
}

function record(action, label = null) {
  work.actions.push({ action, point: work.labels.length, label, seconds: Math.round(performance.now() - work.shown) / 1000 });
}

function choose(label) {
  record(label === null ? "skip" : prelabel() === null ? "label" : label === prelabel() ? "accept" : "relabel", label);
  if (label !== null) recent = [...recent.filter((name) => name !== work.names[label]), work.names[label]].slice(-10);
  work.labels.push(label);
  work.labels.length < QUESTIONS[work.question].answers(work) ? show() : advance(work);
}

function back() {
  if (!work.labels.length) {
    if (!previous) return;
    begin({ ...previous, labels: previous.labels.slice(0, -1) });
    previous = null;
    $("count").textContent = `${--done} done`;
  } else {
    work.labels.pop();
    show();
  }
  record("back");
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey !== event.altKey || event.metaKey || event.isComposing) return;
  if (!work) return event.key.length === 1 && event.preventDefault();
  const { key } = event;
  const empty = !$("search").value;
  const hotkey = work.hotkeys && empty && /^\d$/.test(key) ? (Number(key) + 9) % 10 : Infinity;
  if (key === "ArrowDown" || key === "ArrowUp") select(Math.max(0, selected + (key === "ArrowDown" ? 1 : -1)));
  else if (event.repeat && empty) void 0; // a held key must not answer frame after frame
  else if (key === "Enter") selected >= 0 && choose(choices[selected]);
  else if (hotkey < work.classes.length) choose(hotkey);
  else if (key === "?" && empty) choose(null);
  else if (key === "ArrowLeft" && empty) back();
  else if (key === "Escape") show();
  else return key.length === 1 && $("search").focus();
  event.preventDefault();
});
$("search").addEventListener("input", () => work && filter());
$("skip").addEventListener("click", () => work && choose(null));
$("back").addEventListener("click", () => work && back());
addEventListener("hashchange", () => location.reload());
advance();
