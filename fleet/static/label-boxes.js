// Asks for a box around every object. A box is left, top, right and bottom as shares of the image, its class, and 1 if
// it is a crowd. Mouse, pen and fingers arrive as pointer events, and the keyboard moves a cross.
import { mark } from "./label-classes.js";

const MOST_BOXES = 200;
const MOST_ZOOM = 12;
const SLIP_PIXELS = 4;
const REACH_PIXELS = { mouse: 7, pen: 10, touch: 18 };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const $ = (id) => document.getElementById(id);
const clamp = (value, least = 0, most = 1) => Math.min(Math.max(value, least), most);
const area = (box) => (box[2] - box[0]) * (box[3] - box[1]);
const holds = (box, [x, y]) => box[0] <= x && x <= box[2] && box[1] <= y && y <= box[3];
const colour = (label) => `oklch(0.84 0.17 ${(label * 137.5 + 100) % 360})`;
const tidy = ([left, top, right, bottom, ...rest]) => {
  const corners = [Math.min(left, right), Math.min(top, bottom), Math.max(left, right), Math.max(top, bottom)];
  return [...corners.map((share) => Number(clamp(share).toFixed(4))), ...rest];
};

let lastClass = null; // by name, as the next frame may come from another model

// The image on the canvas: fitted, then zoomed around a centre.
class View {
  constructor(image) {
    Object.assign(this, { image, zoom: 1, centre: [0.5, 0.5] });
  }

  get room() {
    return [$("picture").clientWidth, $("picture").clientHeight];
  }

  get size() {
    const { width, height } = this.image;
    const scale = this.zoom * Math.min((this.room[0] - 16) / width, (this.room[1] - 16) / height);
    return [width * scale, height * scale];
  }

  toPixels(point) {
    return point.map((share, axis) => this.room[axis] / 2 + (share - this.centre[axis]) * this.size[axis]);
  }

  toShares(pixels) {
    return pixels.map((pixel, axis) => this.centre[axis] + (pixel - this.room[axis] / 2) / this.size[axis]);
  }

  // Zooms, and brings a point of the image as near to these pixels as its edges allow.
  hold(point, pixels, factor = 1) {
    this.zoom = clamp(this.zoom * factor, 1, MOST_ZOOM);
    this.centre = point.map((share, axis) => {
      const margin = Math.min(0.5, (this.room[axis] - 16) / 2 / this.size[axis]);
      return clamp(share - (pixels[axis] - this.room[axis] / 2) / this.size[axis], margin, 1 - margin);
    });
  }

  keepInSight(point, factor) {
    const pixels = this.toPixels(point).map((pixel, axis) => clamp(pixel, 40, this.room[axis] - 40));
    this.hold(point, pixels, factor);
  }
}

export function ask(work, desk) {
  const canvas = $("picture");
  const view = new View(work.image);
  const pointers = new Map();
  const history = [];
  let boxes = work.draft ?? (work.labels && !work.labels.includes(null) ? work.labels : (work.prelabels ?? []));
  let label = Math.max(0, work.classes.indexOf(lastClass));
  let selected = -1;
  let cross = null; // where the keyboard draws
  let gesture = null; // a box on its way: its index, where it began, the sides that move, and its present shape

  function show() {
    const chosen = boxes[selected];
    desk.title(work.prelabels ? "Correct and complete the boxes" : "Draw a box around every object");
    $("done").firstChild.textContent = boxes.length ? `Done (${boxes.length}) ` : "No objects ";
    $("remove").disabled = $("crowd").disabled = !chosen;
    $("crowd").ariaPressed = Boolean(chosen?.[5]);
    $("undo").disabled = !history.length;
    desk.offer(chosen?.[4] ?? label);
    paint();
  }

  function paint() {
    const [width, height] = view.room.map((side) => side * devicePixelRatio);
    const context = Object.assign(canvas, { width, height }).getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.drawImage(work.image, ...view.toPixels([0, 0]), ...view.size);
    context.font = "600 12px system-ui, sans-serif";
    const shown = [...boxes];
    if (gesture?.shape) shown[gesture.index] = gesture.shape;
    shown.forEach((box, index) => paintBox(context, box, index === selected));
    if (cross) mark(context, ...view.toPixels(cross), 0.45);
  }

  function paintBox(context, box, isSelected) {
    const [[left, top], [right, bottom]] = [box.slice(0, 2), box.slice(2, 4)].map((point) => view.toPixels(point));
    context.setLineDash(box[5] ? [6, 4] : []);
    for (const [strokeStyle, lineWidth] of [["#000a", 4], [colour(box[4]), 2]]) {
      Object.assign(context, { strokeStyle, lineWidth }).strokeRect(left, top, right - left, bottom - top);
    }
    context.setLineDash([]);
    context.fillStyle = colour(box[4]);
    for (const x of isSelected ? [left, right] : []) for (const y of [top, bottom]) context.fillRect(x - 5, y - 5, 10, 10);
    if (work.classes.length === 1 && !box[5]) return;
    const name = work.classes[box[4]].slice(0, 24) + (box[5] ? " (crowd)" : "");
    const y = top > 20 ? top - 17 : bottom + 1;
    context.fillRect(left - 1, y, context.measureText(name).width + 8, 16);
    Object.assign(context, { fillStyle: "#000" }).fillText(name, left + 3, y + 12);
  }

  // Puts a box at an index, or takes that one out. A run of key presses that does one thing is logged and undone as one.
  function change(action, index, box, isRun = false) {
    if (box && (!area(box) || index >= MOST_BOXES || String(box) === String(boxes[index]))) return show();
    const last = work.actions.at(-1);
    if (!(isRun && last?.action === action && last.point === index)) {
      history.push(boxes);
      desk.record(action, index, box?.[4] ?? null);
    }
    boxes = [...boxes.slice(0, index), ...(box ? [box] : []), ...boxes.slice(index + 1)];
    selected = box && !(action === "add" && cross) ? index : -1;
    desk.keep(boxes);
    show();
  }

  function shifted(box, sides, by) {
    if (sides.length === 4) by = by.map((step, axis) => clamp(step, -box[axis], 1 - box[axis + 2]));
    return tidy(box.map((value, side) => (sides.includes(side) ? value + by[side % 2] : value)));
  }

  function reshape(index, sides, box, isRun) {
    const resized = area(box) > area(boxes[index] ?? box) ? "enlarge" : "shrink";
    change(index === boxes.length ? "add" : sides.length === 4 ? "drag" : resized, index, box, isRun);
  }

  function begin(from, sides = []) {
    const start = sides.length ? boxes[selected] : tidy([...from, ...from, label, 0]);
    gesture = { from, start, index: sides.length ? selected : boxes.length, sides: sides.length ? sides : [2, 3] };
  }

  function extend(to) {
    gesture.shape = shifted(gesture.start, gesture.sides, to.map((share, axis) => share - gesture.from[axis]));
    paint();
  }

  function finish() {
    const { index, sides, shape } = gesture;
    gesture = null;
    shape ? reshape(index, sides, shape) : show();
  }

  // Of the selected box: the sides under a pointer, or all four within it.
  function sidesAt(pixels, pointerType) {
    const box = boxes[selected];
    if (!box) return [];
    const edges = [...view.toPixels(box.slice(0, 2)), ...view.toPixels(box.slice(2, 4))];
    const reach = REACH_PIXELS[pointerType] ?? REACH_PIXELS.mouse;
    if (!holds(edges.map((edge, side) => edge + (side < 2 ? -reach : reach)), pixels)) return [];
    const inward = (side) => (pixels[side % 2] - edges[side]) * (side < 2 ? 1 : -1);
    const near = [0, 1, 2, 3].filter((side) => inward(side) < Math.min(reach, (edges[(side % 2) + 2] - edges[side % 2]) / 3));
    return near.length ? near : [0, 1, 2, 3];
  }

  // A second click on the same place goes on to the next larger box there.
  function selectAt(point) {
    const under = [...boxes.keys()].filter((index) => holds(boxes[index], point)).sort((a, b) => area(boxes[a]) - area(boxes[b]));
    selected = under[under.indexOf(selected) + 1] ?? -1;
  }

  const pixelsOf = (event) => [event.offsetX, event.offsetY];
  const middle = () => [0, 1].map((axis) => [...pointers.values()].reduce((sum, at) => sum + at[axis], 0) / pointers.size);
  const spread = ([a, b = a] = [...pointers.values()]) => Math.max(1, Math.hypot(a[0] - b[0], a[1] - b[1]));

  const listeners = {
    pointerdown(event) {
      canvas.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, pixelsOf(event));
      gesture = cross = null;
      if (pointers.size === 1 && !event.button) {
        const sides = sidesAt(pixelsOf(event), event.pointerType);
        begin(view.toShares(pixelsOf(event)).map((share) => (sides.length ? share : clamp(share))), sides);
        gesture.pixels = pixelsOf(event);
      }
      paint();
    },
    pointermove(event) {
      const pixels = pixelsOf(event);
      if (!pointers.has(event.pointerId)) {
        const sides = sidesAt(pixels, event.pointerType).join("");
        canvas.style.cursor = { "": "", "0123": "move", 0: "ew-resize", 2: "ew-resize", 1: "ns-resize", 3: "ns-resize", "01": "nwse-resize", 23: "nwse-resize" }[sides] ?? "nesw-resize";
      } else if (gesture?.pixels) {
        pointers.set(event.pointerId, pixels);
        if (gesture.shape || spread([pixels, gesture.pixels]) > SLIP_PIXELS) extend(view.toShares(pixels));
      } else { // two fingers, or another button of the mouse, move the view
        const [held, apart] = [view.toShares(middle()), spread()];
        pointers.set(event.pointerId, pixels);
        view.hold(held, middle(), spread() / apart);
        paint();
      }
    },
    pointerup(event) {
      pointers.delete(event.pointerId);
      if (!gesture?.pixels) return;
      if (!gesture.shape) selectAt(view.toShares(gesture.pixels));
      finish();
    },
    pointercancel(event) {
      pointers.delete(event.pointerId);
      gesture = null;
      paint();
    },
    wheel(event) {
      event.preventDefault();
      view.hold(view.toShares(pixelsOf(event)), pixelsOf(event), Math.exp(-clamp(event.deltaY, -100, 100) / 300));
      paint();
    },
    touchstart: (event) => event.preventDefault(), // or a quick stroke counts as a fling, which swallows the next tap
    contextmenu: (event) => event.preventDefault(),
  };

  function nudge({ key, repeat, shiftKey }) {
    const by = ARROWS[key].map((sign) => (sign * (repeat ? 0.015 : 0.005)) / view.zoom);
    if (boxes[selected] && !gesture) {
      const sides = shiftKey ? [2, 3] : [0, 1, 2, 3];
      return reshape(selected, sides, shifted(boxes[selected], sides, by), true);
    }
    cross = (cross ?? view.centre).map((share, axis) => clamp(share + by[axis] * (shiftKey ? 10 : 1)));
    view.keepInSight(cross);
    gesture ? extend(cross) : paint();
  }

  function corner() {
    if (gesture) return finish();
    selected = -1;
    begin((cross ??= view.centre));
    show();
  }

  function step(by) {
    selected = ((selected + 1 + by + boxes.length + 1) % (boxes.length + 1)) - 1;
    if (boxes[selected]) view.keepInSight(boxes[selected].slice(0, 2));
    show();
  }

  function zoom(factor) {
    view.keepInSight(boxes[selected]?.slice(0, 2) ?? cross ?? view.centre, factor);
    paint();
  }

  function choose(index) {
    [label, lastClass] = [index, work.classes[index]];
    if (gesture) gesture.start = gesture.start.with(4, index);
    if (gesture?.shape) gesture.shape = gesture.shape.with(4, index);
    boxes[selected] ? change("relabel", selected, boxes[selected].with(4, index)) : show();
  }

  const buttons = {
    done() {
      if (gesture) return finish();
      if (!desk.takesAnswer()) return;
      if (!work.actions.length) desk.record(work.prelabels ? "accept" : "label", 0);
      desk.send(boxes);
    },
    remove: () => boxes[selected] && change("delete", selected, null),
    crowd: () => boxes[selected] && change("ignore", selected, boxes[selected].with(5, 1 - boxes[selected][5])),
    undo() {
      if (!history.length) return;
      [boxes, selected, gesture] = [history.pop(), -1, null];
      desk.record("back", 0);
      desk.keep(boxes);
      show();
    },
  };
  const keys = {
    " ": corner, ".": () => step(1), ",": () => step(-1), "+": () => zoom(1.5), "=": () => zoom(1.5), "-": () => zoom(1 / 1.5),
    "*": buttons.crowd, Enter: buttons.done, Delete: buttons.remove, Backspace: buttons.remove, Undo: buttons.undo, PageUp: desk.reopen,
    Escape() {
      [selected, gesture] = [-1, null];
      show();
    },
  };

  function key(event) {
    if (event.key in ARROWS) nudge(event);
    else if (!event.repeat) keys[event.key]?.();
    return event.key in ARROWS || event.key in keys;
  }

  function skip() {
    if (!desk.takesAnswer()) return;
    desk.record("skip", 0);
    desk.send([null]);
  }

  const { signal } = desk;
  for (const [name, listener] of Object.entries(listeners)) canvas.addEventListener(name, listener, { signal });
  for (const [id, listener] of Object.entries(buttons)) $(id).addEventListener("click", listener, { signal });
  addEventListener("resize", paint, { signal });
  if (work.labels) desk.record("back", 0);
  $("lens").hidden = true;
  $("skip").ariaPressed = work.labels?.[0] === null;
  $("search").blur(); // or a phone's keyboard would cover the picture
  show();
  return { choose, key, skip, back: desk.reopen };
}
