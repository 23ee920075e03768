// Asks for one class for the whole image, or for the class at each of its points.
const $ = (id) => document.getElementById(id);

export function ask(work, desk) {
  const labels = work.draft ?? work.labels?.slice(0, -1) ?? [];
  const earlier = [...(work.labels ?? [])]; // for each point, the answer that the labeller has gone back from
  const prelabel = () => work.prelabels?.[labels.length] ?? null;

  function show() {
    const point = work.points[labels.length];
    desk.title(point ? `What is at point ${labels.length + 1} of ${work.points.length}?` : "What does it show?");
    $("lens").hidden = !point;
    draw(work.image, point);
    desk.offer(labels.length in earlier ? earlier[labels.length] : prelabel(), prelabel());
    $("skip").ariaPressed = earlier[labels.length] === null;
    desk.showsNew();
    matchMedia("(pointer: coarse)").matches ? $("search").blur() : $("search").focus(); // a phone's keyboard covers the picture
  }

  function step() {
    desk.keep(labels);
    show();
  }

  function choose(label) {
    if (!desk.takesAnswer()) return;
    const action = label === null ? "skip" : prelabel() === null ? "label" : label === prelabel() ? "accept" : "relabel";
    desk.record(action, labels.length, label);
    labels.push(label);
    labels.length < work.points.length ? step() : desk.send(labels);
  }

  function back() {
    if (!labels.length) return desk.reopen();
    earlier[labels.length - 1] = labels.pop();
    desk.record("back", labels.length);
    step();
  }

  function key({ key, repeat }) {
    if (key === "ArrowLeft") repeat || back();
    return key === "ArrowLeft";
  }

  if (work.labels) desk.record("back", labels.length);
  show();
  return { choose, back, key, skip: () => choose(null) };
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
export function mark(context, x, y, size = 1) {
  const [arm, gap] = [26 * size, 8 * size];
  const cross = new Path2D(`M${x - arm - gap} ${y} h${arm} m${2 * gap} 0 h${arm} M${x} ${y - arm - gap} v${arm} m0 ${2 * gap} v${arm}`);
  for (const [strokeStyle, width] of [["#000", 8], ["#ffe600", 4]]) {
    Object.assign(context, { strokeStyle, lineWidth: width * size, lineCap: "round" }).stroke(cross);
  }
}
