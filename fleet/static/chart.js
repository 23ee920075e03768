// Plots a device's history: its figures, and under them a lane for each state, so that none hides another.
const [TIME, STATES, CAUSE, MODEL, BASELINE, FLOOR, FIGURES] = [0, 1, 2, 3, 4, 5, 6]; // a point's fields
const INKS = ["accent", "healthy", "blind", "shifted", "text"];
const LANE_INKS = { alarm: "alarm", blind: "blind", view: "blind", collapsed: "alarm", gap: "stale", shifted: "shifted" };
const [LANE_HEIGHT, NARROWEST_MARK, PLOT_HEIGHT] = [16, 3, 320];
let [plot, past, layout] = [null, null, null];
let chosenTime = null; // of the point that the keys have chosen

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const percent = (value) => `${(value * 100).toFixed(1)}%`;
const pixels = (size) => size * devicePixelRatio;
const xOf = (u, time) => Math.round(u.valToPos(Math.max(time, past.start), "x", true));
const indexAt = (time) => Math.max(0, past.points.findLastIndex((point) => point[TIME] <= time));

// The stretches of time over which `valueOf` a point stays the same and is known, as [left, right, value].
function stretches(u, valueOf) {
  const found = [];
  past.points.forEach((point, i) => {
    const [value, right] = [valueOf(point) ?? null, xOf(u, past.points[i + 1]?.[TIME] ?? past.end)];
    if (found.at(-1)?.[2] === value) found.at(-1)[1] = right;
    else found.push([xOf(u, point[TIME]), right, value]);
  });
  return found.filter(([, right, value]) => value !== null && right >= u.bbox.left);
}

// A mark is as high as the state's share of the reports, and never too small to see.
function drawLane(u, state, row) {
  const { ctx, bbox } = u;
  const [bottom, ink] = [bbox.top + bbox.height + pixels(LANE_HEIGHT * (row + 1)), colour(LANE_INKS[state])];
  for (const [left, right, share] of stretches(u, (point) => point[STATES][state])) {
    const [width, height] = [Math.max(right - left, pixels(NARROWEST_MARK)), pixels(5 + (LANE_HEIGHT - 9) * share)];
    ctx.fillStyle = ink;
    ctx.fillRect(Math.min(left, bbox.left + bbox.width - width), bottom - height, width, height);
    ctx.fillStyle = ink + "1c";
    if (state !== "shifted") ctx.fillRect(left, bbox.top, right - left, bbox.height);
  }
  Object.assign(ctx, { fillStyle: ink, textAlign: "right" });
  ctx.fillText(past.words[state], bbox.left - pixels(5), bottom - pixels(1));
}

function stroke({ ctx }, path, ink, dashes) {
  Object.assign(ctx, { strokeStyle: colour(ink), lineWidth: pixels(1) });
  ctx.setLineDash(dashes.map(pixels));
  ctx.stroke(new Path2D(path));
}

function drawLevel(u, field, dashes) {
  const lines = stretches(u, (point) => point[field]).map(([left, right, level]) => `M${left} ${Math.round(u.valToPos(level, "y", true))}H${right}`);
  stroke(u, lines.join(""), "quiet", dashes);
}

function drawModelChanges(u) {
  const { ctx, bbox } = u;
  let [running, freeFrom] = [null, 0];
  Object.assign(ctx, { fillStyle: colour("text"), textAlign: "left" });
  for (const [left, , model] of stretches(u, (point) => point[MODEL])) {
    if (running !== null && model !== running) {
      stroke(u, `M${left} ${bbox.top - pixels(4)}V${bbox.top + bbox.height}`, "text", []);
      const width = Math.min(ctx.measureText(model).width, bbox.width);
      const start = Math.min(left, bbox.left + bbox.width - width);
      if (start >= freeFrom) ctx.fillText(model, start, bbox.top - pixels(8), width);
      freeFrom = start + width;
    }
    running = model;
  }
}

// The corrected accuracy is one figure for all the time from which its frames were drawn.
function drawAudits(u, [start, end, figure]) {
  const [left, right] = [xOf(u, start), Math.max(xOf(u, end), xOf(u, start) + pixels(NARROWEST_MARK))];
  const [middle, bottom, top] = figure.map((value) => u.valToPos(value, "y", true));
  u.ctx.fillStyle = colour("silent") + "38";
  u.ctx.fillRect(left, top, right - left, bottom - top);
  stroke(u, `M${left} ${middle}H${right}`, "silent", []);
  Object.assign(u.ctx, { fillStyle: colour("silent"), textAlign: "right" });
  u.ctx.fillText("audited", right, bottom + pixels(12));
}

function drawBackground(u, lanes) {
  u.ctx.save();
  Object.assign(u.ctx, { font: `${pixels(12)}px system-ui`, textBaseline: "alphabetic" });
  lanes.forEach((state, row) => drawLane(u, state, row));
  drawLevel(u, BASELINE, [6, 4]);
  drawLevel(u, FLOOR, [1, 3]);
  drawModelChanges(u);
  if (past.audits) drawAudits(u, past.audits);
  u.ctx.restore();
}

function describe(point) {
  const states = Object.entries(point[STATES]).map(([state, share]) => past.words[state] + (share < 1 ? ` in ${Math.ceil(100 * share)}% of the hour's reports` : ""));
  const figures = past.figures.map((name, i) => {
    const [estimate, low, high] = point[FIGURES][name] ?? [null];
    return estimate === null ? null : `${past.titles[i]} ${percent(estimate)} (${percent(low)} to ${percent(high)})`;
  });
  const levels = Object.entries({ baseline: point[BASELINE], floor: point[FLOOR] }).map(([name, level]) => level !== null && `${name} ${percent(level)}`);
  const lines = [[new Date(point[TIME] * 1000).toLocaleString(), ...states, point[CAUSE], point[MODEL]], [...figures, ...levels]];
  return lines.map((parts) => parts.filter(Boolean).join(" · ")).join("\n");
}

function showReading(u) {
  const time = chosenTime ?? (u.cursor.left >= 0 ? u.posToVal(u.cursor.left, "x") : null);
  const [reading, text] = [document.getElementById("reading"), time === null ? "" : describe(past.points[indexAt(time)])];
  if (reading.textContent !== text) reading.textContent = text; // or a screen reader repeats it at each renewal
}

function choose(time) {
  chosenTime = time;
  plot.setCursor({ left: plot.valToPos(Math.max(time, past.start), "x"), top: 0 });
}

function zoom(from, to) {
  const query = new URLSearchParams(location.search);
  query.set("end", Math.ceil(to));
  query.set("span", Math.ceil(to - from));
  location.assign(`?${query}#chart`);
}

function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const { points, start, end } = past;
  let index = indexAt(chosenTime ?? end);
  const kind = (i) => JSON.stringify([Object.keys(points[i][STATES]), points[i][MODEL], points[i][FLOOR]]);
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step) {
    do index += step;
    while (event.shiftKey && points[index] && points[index - 1] && kind(index) === kind(index - 1));
  } else if (event.key === "Home" || event.key === "End") index = event.key === "Home" ? 0 : points.length;
  else if (event.key === "Enter") zoom(...[-1, 1].map((side) => points[index][TIME] + (side * (end - start)) / 8));
  else return;
  event.preventDefault();
  choose(points[Math.min(Math.max(index, 0), points.length - 1)][TIME]);
}

// A line, and the two hidden ones between which its band lies.
function figureSeries(label, stroke) {
  const alone = (values) => values.flatMap((value, i) => (value !== null && (values[i - 1] ?? values[i + 1] ?? null) === null ? [i] : []));
  const bound = { class: "bound", stroke: "transparent", points: { show: false } };
  return [{ label, stroke, width: 2, points: { show: false, fill: stroke, filter: (u, series) => alone(u.data[series]) } }, { ...bound }, { ...bound }];
}

function options(width, lanes) {
  const ink = (index) => colour(INKS[index % INKS.length]);
  const axis = { stroke: colour("quiet"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
  const lanesHeight = LANE_HEIGHT * lanes.length;
  const onSelect = (u) => u.select.width >= 4 && zoom(...[0, u.select.width].map((offset) => u.posToVal(u.select.left + offset, "x")));
  return {
    width,
    height: PLOT_HEIGHT + lanesHeight,
    padding: [22, 12, 0, 0],
    scales: { x: { range: () => [past.start, past.end] }, y: { range: [0, 1] } },
    axes: [
      { ...axis, gap: 6 + lanesHeight, size: 40 + lanesHeight, space: 70 },
      { ...axis, size: lanes.length ? 74 : 44, values: (u, values) => values.map((value) => (value || !lanes.length ? `${Math.round(value * 100)}%` : "")) },
    ],
    series: [{}, ...past.titles.flatMap((title, i) => figureSeries(title, ink(i)))],
    // More than two bands would hide each other, and the shades behind them.
    bands: past.figures.slice(0, past.figures.length > 2 ? 1 : 2).map((_, i) => ({ series: [3 * i + 3, 3 * i + 2], fill: ink(i) + "38" })),
    legend: { live: false },
    cursor: { y: false, points: { show: false }, drag: { setScale: false } },
    hooks: { drawAxes: [(u) => drawBackground(u, lanes)], draw: [showReading], setCursor: [showReading], setSelect: [onSelect] },
  };
}

// A renewal only gives the plot new data where it can, so that the pointer keeps its place and a drag goes on.
function draw() {
  const box = document.getElementById("chart");
  if (!box) return;
  past = JSON.parse(document.getElementById("history").textContent);
  const columns = (name) => [0, 1, 2].map((part) => past.points.map((point) => point[FIGURES][name]?.[part] ?? null));
  const data = [past.points.map((point) => point[TIME]), ...past.figures.flatMap(columns)];
  const lanes = Object.keys(LANE_INKS).filter((state) => past.points.some((point) => point[STATES][state]));
  const wanted = JSON.stringify([box.clientWidth, past.titles, lanes, colour("text")]);
  const pointer = plot && { left: plot.cursor.left, top: plot.cursor.top };
  if (wanted === layout && plot.root.isConnected) plot.setData(data);
  else {
    plot?.destroy();
    [plot, layout] = [new uPlot(options(box.clientWidth, lanes), data, box), wanted];
    Object.assign(box, { onkeydown: onKey, onpointermove: () => (chosenTime = null), onpointerdown: () => (chosenTime = null) });
  }
  queueMicrotask(() => (chosenTime === null ? pointer && plot.setCursor(pointer) : choose(chosenTime))); // once uPlot has laid out
}

draw();
document.addEventListener("refreshed", draw);
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
